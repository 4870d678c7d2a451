"""The `mmc_field` scenario: open switches in links of every kind, at any load, among the events of a working day."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import ARMS, CURRENTS, HEALTHY, OUTSIDE_EVENTS, fault_column
from hvdc_jax.data.resampling import resample
from hvdc_jax.plants.chance import log_uniform
from hvdc_jax.plants.mmc import draws
from hvdc_jax.plants.mmc.conditions import FieldConditions
from hvdc_jax.plants.mmc.fault_plan import fault_facts, placed
from hvdc_jax.plants.mmc.frames import TERMINALS
from hvdc_jax.plants.mmc.parameters import Circuit, Control, Design
from hvdc_jax.plants.mmc.recorder import record_all, side_by_side
from hvdc_jax.plants.protocol import Variant

_OUTCOMES = ("first_exposure", "bypass", "exposed_time", "stray_charge")  # Of each fault, from `Recorded`.
_STRESS_SUBMODULES = (9, 20, 50, 200)
_MOST_STRESS_RECORDS = 60  # A class. A large converter takes long to simulate.


@dataclasses.dataclass(frozen=True)
class LinkFieldScenario(FieldConditions):
    """One design of converter under the field's conditions. docs/mmc-plant.md describes each field."""

    name = "mmc_field"
    title = "Open-circuit faults in an MMC, in the field"

    submodules: int = 0  # In each arm, in place of the circuit's, whose stored energy is kept. 0 leaves it as it is.

    def simulate(self) -> Dataset:
        """Simulates `records_per_class` records of each label, which take turns, and then the outside events."""
        labels = np.tile(self.labels, self.records_per_class)
        return simulate_labels(self, labels, round(self.outside_share * len(labels)))

    def resized(self) -> Self:
        """With `submodules` put into the circuit."""
        circuit = self.circuit.with_submodules(self.submodules) if self.submodules else self.circuit
        return dataclasses.replace(self, circuit=circuit, submodules=0)

    def capacitances(self, record: int) -> np.ndarray:
        """[arm, sub-module] in F: the true values in the record of this number, with tolerance and ageing."""
        scenario = self.resized()
        case, facts = draws.draw(scenario, _generator(scenario, record, outside=False))
        assert case.parts is not None
        factors = np.asarray(case.parts.capacitance)[..., TERMINALS.index(str(facts["terminal"]))]
        return scenario.circuit.capacitance * factors.reshape(len(factors), -1).T

    def variants(self) -> Iterator[Variant]:
        """The same stored energy in more sub-modules, where one open switch shows less."""
        records = min(self.records_per_class, _MOST_STRESS_RECORDS)
        for count in _STRESS_SUBMODULES:
            yield Variant("submodules", count, dataclasses.replace(self, submodules=count, records_per_class=records))


@dataclasses.dataclass(frozen=True)
class ValveScenario(LinkFieldScenario):
    """A converter as its valve controller records it, with up to three failed sub-modules and some aged capacitors."""

    name = "mmc_valve"
    title = "Failed sub-modules in an MMC's valves"

    records_per_class: int = 2
    duration: float = 0.3
    earliest_onset: float = 0.03
    latest_onset: float = 0.2
    settling_time: float = 0.1
    sample_interval: float = 100e-6
    sample_rate: float = 20_000.0
    step: float = 25e-6
    capacitor_voltages: bool = True
    commands: bool = True
    arm_summaries: bool = True
    terminal_voltages: bool = True
    fault_kinds: tuple[str, ...] = ("open_switch",) * 7 + ("bypass",) * 2 + ("short",)
    multiple_fault_share: float = 0.5
    most_faults: int = 3
    aged_share: float = 0.05
    gain_error: float = 0.005
    circuit: Circuit = dataclasses.field(default_factory=lambda: Circuit(bypass_level=1.5, sound_ones_bypass=False))
    control: Control = dataclasses.field(default_factory=lambda: Control(period=100e-6))


def simulate_labels(scenario: LinkFieldScenario, labels: np.ndarray, outside: int = 0) -> Dataset:
    """Simulates a record for each label, then so many outside events. Record k depends on (seed, k) and its label."""
    scenario = scenario.resized()
    recorder, count = scenario.recorder, len(labels)
    signals = recorder.blank(count + outside, scenario.stored_rate)
    labels, events = np.array([*labels, *[HEALTHY] * outside]), np.array([*[""] * count, *outside_events(outside)])
    facts = [
        record_drawn(scenario, signals, rows, rows - rows[0], labels[rows], events[rows])
        for rows in np.split(np.arange(len(labels)), [count])
        if rows.size
    ]
    return recorder.dataset(signals, labels, pd.concat(facts), scenario.name, scenario.stored_rate)


def outside_events(count: int) -> np.ndarray:
    """So many names of outside events, whose kinds take turns."""
    return np.resize(OUTSIDE_EVENTS, count)


def record_drawn(
    conditions: FieldConditions,
    signals: np.ndarray,
    rows: np.ndarray,
    numbers: np.ndarray,
    labels: np.ndarray,
    events: np.ndarray,
    designs: Sequence[Design | None] = (),
) -> pd.DataFrame:
    """Draws and simulates some records into their `rows` of `signals`, and returns their `meta`.

    Args:
        conditions: What to draw from.
        signals: [record, time, channel], in kA and kV at the stored rate.
        rows: Where each record goes. The rest of the arguments have a value for each of them.
        numbers: With the seed, they decide the random numbers.
        labels: The arm of the first fault, or the healthy label.
        events: All names of outside events, or all empty: blocked converters need a slower program.
        designs: By default, all records have the circuit of `conditions`.
    """
    recorder, designs = conditions.recorder, designs or [None] * len(rows)
    generators = [_generator(conditions, number, bool(events[0])) for number in numbers]
    cases, facts = zip(
        *map(functools.partial(draws.draw, conditions), generators, events.tolist(), designs), strict=True
    )
    meta, case = pd.DataFrame(facts, index=rows), side_by_side(cases)
    at_grid = (meta["terminal"] == "grid").to_numpy()
    case = case._replace(faults=placed(case.faults, labels, at_grid))
    outcomes = {name: np.empty((len(case.faults), len(rows))) for name in _OUTCOMES}
    block_time = np.empty(len(rows))
    for batch in record_all(recorder, case, at_grid):
        block_time[batch.rows] = batch.block_time
        for name, values in outcomes.items():
            values[:, batch.rows] = getattr(batch, name)
        for record, generator, design in zip(batch.signals, generators[batch.rows], designs[batch.rows], strict=True):
            rated = recorder.rated_values(conditions.circuit.with_design(design))
            _add_sensor_errors(conditions, record, rated, generator)
        signals[rows[batch.rows]] = resample(batch.signals, recorder.sample_rate, conditions.stored_rate)
    for number, fault in enumerate(case.faults, 1):
        meta = meta.assign(
            **fault_facts(fault, conditions.control.period, number),
            **{fault_column(name, number): values[number - 1] for name, values in outcomes.items()},
        )
    return meta.assign(block_time=block_time)


def _generator(conditions: FieldConditions, number: int, outside: bool) -> np.random.Generator:
    return np.random.default_rng([conditions.seed, number, 1 + outside])


def _add_sensor_errors(
    conditions: FieldConditions, record: np.ndarray, rated: np.ndarray, generator: np.random.Generator
) -> None:
    """The currents draw first, so they are the same with and without voltages."""
    loudness = log_uniform(generator.spawn(1)[0], conditions.least_noise_share, 1)
    voltages_end = record.shape[1] - len(ARMS) * conditions.circuit.submodules * conditions.commands
    for channels, offset, noise in (
        (slice(len(CURRENTS)), conditions.current_offset, conditions.current_noise),
        (slice(len(CURRENTS), voltages_end), 0.0, conditions.voltage_noise),
    ):
        values = record[:, channels]
        offsets, noises = (np.float32(share * rated[channels]) for share in (offset, noise * loudness))
        gain, shift = generator.uniform(-1, 1, (2, values.shape[1])).astype(np.float32)
        values *= 1 + conditions.gain_error * gain
        values += noises * generator.standard_normal(values.shape, np.float32) + offsets * shift
