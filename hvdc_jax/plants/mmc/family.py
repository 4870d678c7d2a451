"""The `mmc_family` scenario: converters of many designs under the field's conditions, in per unit.

In per unit a converter's ratings drop out, and its frequency matters only through the energy that it stores for
each cycle. So every record is simulated at the reference circuit's power, DC voltage and 50 Hz, and one compiled
program serves all designs with the same count of sub-modules.
"""

import dataclasses
import functools
import math

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import HEALTHY, OUTSIDE_EVENTS
from hvdc_jax.errors import require
from hvdc_jax.plants.chance import log_uniform
from hvdc_jax.plants.mmc.conditions import CONTROLS, FieldConditions
from hvdc_jax.plants.mmc.field import LinkFieldScenario, outside_events, record_drawn
from hvdc_jax.plants.mmc.parameters import REFERENCE, Circuit, Control, Design

_DESIGN_STREAM = 3  # Of a record's random numbers. The field's conditions use 1 and 2.
_MOST_MODULATION = 1.1  # That the drop over the reactances may call for at full load, before any injection.
_REACTANCE_PER_LEVEL = 0.3  # pu. With less than this over their count, a few sub-modules' steps swamp the current.
_LOSS_FACTORS = (0.5, 3.0)  # On the reference circuit's resistances.
_FEW_SUBMODULES = 9  # Fewer switch faster, up to the rate at which these change an arm's level.
_NOT_FREE = {"submodules", "spares", "rated_power", "dc_voltage", "frequency", *Design._fields} - {"bypass_level"}


@dataclasses.dataclass(frozen=True)
class FamilyScenario(FieldConditions):
    """Times are on the stretched axis, where a nominal cycle lasts 20 ms. docs/mmc-plant.md describes each field."""

    name = "mmc_family"
    title = "Open-circuit faults in a family of MMCs"

    submodules: tuple[int, ...] = (3, 5, 7, 10, 14, 20, 30, 44, 60)
    frequencies: tuple[float, ...] = (50.0, 60.0)  # Hz, before time is stretched.
    stored_energy_range: tuple[float, ...] = (20.0, 80.0)  # kJ/MVA
    arm_reactance_range: tuple[float, ...] = (0.05, 0.3)
    transformer_reactance_range: tuple[float, ...] = (0.05, 0.3)
    modulation_index_range: tuple[float, ...] = (0.7, 1.0)  # The AC system's peak over half the DC voltage.
    bypass_share: float = 0.5  # Of the converters: those whose faulty sub-modules bypass themselves on overvoltage.
    least_power: float = 0.0
    controls: tuple[str, ...] = CONTROLS
    multiple_fault_share: float = 0.2
    older_fault_share: float = 0.15
    least_noise_share: float = 0.1
    sample_interval: float = 100e-6
    step: float = 25e-6
    settling_time: float = 0.06
    circuit: Circuit = dataclasses.field(default_factory=lambda: Circuit(bypass_level=1.5, sound_ones_bypass=False))
    control: Control = dataclasses.field(default_factory=lambda: Control(period=50e-6))

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.submodules and self.frequencies, "submodules and frequencies each need a value.")
        require(min(self.submodules) >= self.faults, f"Each of submodules must be at least {self.faults}.")
        require(
            not (self.capacitor_voltages or self.commands) or len(set(self.submodules)) == 1,
            "With capacitor_voltages or commands, all records need the same channels. Give submodules one value.",
        )
        for name in sorted(_NOT_FREE):
            require(
                getattr(self.circuit, name) == getattr(REFERENCE, name),
                f"circuit.{name} has no effect in {self.name}. Set its own fields, or use mmc_field.",
            )

    def simulate(self) -> Dataset:
        """Simulates `records_per_class` records of each label, which take turns, and then the outside events.

        The counts of sub-modules take turns too, each for one round of the labels or of the kinds of event.
        """
        labels = np.tile(self.labels, self.records_per_class)
        events = outside_events(round(self.outside_share * len(labels)))
        numbers = np.r_[np.arange(len(labels)), np.arange(len(events))]
        round_length = np.repeat([len(self.labels), len(OUTSIDE_EVENTS)], [len(labels), len(events)])
        counts = np.take(self.submodules, numbers // round_length, mode="wrap")
        labels, events = np.array([*labels, *[HEALTHY] * len(events)]), np.array([*[""] * len(labels), *events])

        recorder = self._with_count(counts[0]).recorder
        signals, facts = recorder.blank(len(labels), self.stored_rate), []
        kinds = pd.DataFrame({"count": counts, "outside": events != ""})
        for (count, _), rows in kinds.groupby(["count", "outside"]).indices.items():
            conditions = self._with_count(count)
            designs, frequencies = zip(*(self._design(conditions.circuit, row) for row in rows), strict=True)
            meta = record_drawn(conditions, signals, rows, numbers[rows], labels[rows], events[rows], designs)
            circuits = [conditions.circuit.with_design(design) for design in designs]
            for row, circuit in zip(rows, circuits, strict=True):
                signals[row] /= recorder.rated_values(circuit)
            facts.append(_in_per_unit(meta, circuits, np.array(frequencies)))
        meta = pd.concat(facts).sort_index()
        return Dataset.from_arrays(
            signals, labels, self.stored_rate, list(recorder.channels), "pu", meta=meta, scenario=self.name
        )

    def _with_count(self, count: int) -> FieldConditions:
        shared = {field.name: getattr(self, field.name) for field in dataclasses.fields(FieldConditions)}
        slowest, fastest = self.carrier_ratio_range
        shared["carrier_ratio_range"] = slowest, fastest * max(1.0, _FEW_SUBMODULES / int(count))
        shared["circuit"] = self.circuit.with_submodules(int(count))
        return LinkFieldScenario(**shared)

    def _design(self, circuit: Circuit, record: int) -> tuple[Design, float]:
        """One record's converter, and its nominal frequency before time is stretched."""
        generator = np.random.default_rng([self.seed, record, _DESIGN_STREAM])
        spread = functools.partial(log_uniform, generator)
        frequency = self.frequencies[generator.integers(len(self.frequencies))]
        energy = spread(*self.stored_energy_range) * frequency / circuit.frequency
        least, most = self.arm_reactance_range
        arm = spread(min(max(least, _REACTANCE_PER_LEVEL / circuit.submodules), most), most)
        transformer = spread(*self.transformer_reactance_range)
        # A designer leaves room for the drop over the reactances.
        reactance, (lowest, highest) = transformer + arm / 2, self.modulation_index_range
        room = _MOST_MODULATION / math.hypot(1 + reactance * self.most_reactive_power, reactance * self.most_power)
        ratio = generator.uniform(lowest, max(lowest, min(highest, room))) / circuit.modulation_index
        henries = ratio**2 * circuit.ac_impedance / (math.tau * circuit.frequency)
        losses, bypasses = spread(*_LOSS_FACTORS), generator.random() < self.bypass_share
        design = Design(
            capacitance=circuit.capacitance * energy / circuit.stored_energy,
            arm_inductance=arm * henries,
            arm_resistance=circuit.arm_resistance * losses,
            transformer_inductance=transformer * henries,
            transformer_resistance=circuit.transformer_resistance * losses,
            ac_voltage=circuit.ac_voltage * ratio,
            bypass_level=circuit.bypass_level if bypasses and circuit.bypass_level else math.inf,
        )
        return design, frequency


def _in_per_unit(meta: pd.DataFrame, circuits: list[Circuit], frequencies: np.ndarray) -> pd.DataFrame:
    """The field's facts without the reference circuit's ratings, and with each record's design."""
    powers = {"power_mw": "power", "reactive_power_mvar": "reactive_power"}
    meta = meta.rename(columns=powers)
    meta[list(powers.values())] /= REFERENCE.rated_power / 1e6
    return meta.assign(
        nominal_frequency=frequencies,
        stored_energy=REFERENCE.frequency / frequencies * [one.stored_energy for one in circuits],
        arm_reactance=[one.arm_reactance for one in circuits],
        transformer_reactance=[one.ac_reactance / one.ac_impedance - one.arm_reactance / 2 for one in circuits],
        modulation_index=[one.modulation_index for one in circuits],
        has_bypass=[one.bypass_level < math.inf for one in circuits],
    )
