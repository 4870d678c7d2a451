"""The conditions that a station meets in service, as the ranges that each record is drawn from."""

import dataclasses

from hvdc_jax.data.mmc_names import LABELS
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.plants.fields import check_fields
from hvdc_jax.plants.mmc.open_switch import FAULT_KINDS
from hvdc_jax.plants.mmc.parameters import Circuit
from hvdc_jax.plants.mmc.recorder import LinkRecorder, LinkScenario

MODULATIONS = ("nearest_level", "phase_shifted")
VECTOR_CONTROL = "vector"
CONTROLS = (VECTOR_CONTROL, "energy", "open_loop")
_MOST_FAULTS = 6
# From 0 to 1.
_PER_UNIT = ("capacitor_tolerance", "inductor_tolerance", "gain_error", "most_power", "most_reactive_power")


@dataclasses.dataclass(frozen=True)
class FieldConditions(LinkScenario):
    """Times are in seconds, and the rest is per unit. docs/mmc-plant.md describes each field."""

    records_per_class: int = 200
    commands: bool = False  # Whether to add each sub-module's command. That needs a sample in every control period.
    arm_summaries: bool = False  # Whether to add the highest, lowest and mean voltage in service of each arm.
    outside_share: float = 0.0  # Records of events outside the arms, labelled healthy, added for each of the others.
    labels: tuple[str, ...] = LABELS
    sample_rate: float = 5000.0  # Hz. What the sensors give every `sample_interval` is filtered down to this.
    step: float = 10e-6
    settling_time: float = 0.25
    least_power: float = 0.1
    most_power: float = 1.0
    most_reactive_power: float = 0.3
    frequency_drift: float = 0.2  # Hz
    capacitor_tolerance: float = 0.05
    aged_share: float = 0.0  # The chance that a capacitor has lost some of its capacitance,
    most_ageing: float = 0.15  # up to this much.
    inductor_tolerance: float = 0.03
    modulations: tuple[str, ...] = MODULATIONS
    carrier_ratio_range: tuple[float, ...] = (3.2, 10.0)  # Of each sub-module's carrier to the AC frequency.
    controls: tuple[str, ...] = (VECTOR_CONTROL,)
    multiple_fault_share: float = 0.0  # The chance that a fault is followed by a further one.
    most_faults: int = 2  # In one record.
    fault_kinds: tuple[str, ...] = FAULT_KINDS[:1]  # Each fault is one of these.
    older_fault_share: float = 0.0  # The chance that the first fault strikes before the record begins.
    disturbed_share: float = 1 / 3  # The chance of a disturbance in each interval.
    disturbance_interval: float = 2.0
    unearthed_share: float = 0.0  # Of the outside AC faults of two phases: those that do not touch earth.
    trip_share: float = 0.0  # Of the other records: those in which the terminal blocks, and then loses its AC supply.
    gain_error: float = 0.01  # Of every sensor, at most.
    current_offset: float = 0.01  # Of the rated arm current, at most.
    current_noise: float = 0.01  # Of the rated arm current, RMS.
    voltage_noise: float = 0.001  # Of each voltage's rating, RMS.
    least_noise_share: float = 1.0  # A record's noise is log-uniform from this share of those two up to all of them.
    circuit: Circuit = dataclasses.field(default_factory=lambda: Circuit(bypass_level=1.5))

    def __post_init__(self) -> None:
        errors = ("frequency_drift", "current_offset", "current_noise", "voltage_noise")
        optional = ("outside_share", "seed", "submodules", "earliest_onset", "latest_onset", "least_power")
        shares = [name for name in vars(self) if name.endswith("_share") and name != "outside_share"]
        check_fields(self, may_be_zero={*_PER_UNIT, *shares, *errors, *optional} - {"least_noise_share"})
        for name in (*_PER_UNIT, *shares):
            require(getattr(self, name) <= 1, f"{name} is per unit, and at most 1, not {getattr(self, name)}.")
        require(self.least_power <= self.most_power, "least_power must not exceed most_power.")
        require(self.most_ageing < 1, f"most_ageing is per unit, and under 1, not {self.most_ageing}.")
        choices = {"labels": LABELS, "modulations": MODULATIONS, "controls": CONTROLS, "fault_kinds": FAULT_KINDS}
        for kind, known in choices.items():
            require(getattr(self, kind), f"{kind} is empty. Choose from: {', '.join(known)}.")
            for name in set(getattr(self, kind)) - set(known):
                raise unknown_name(kind[:-1], name, known)
        require(
            not self.outside_share or self.duration <= self.disturbance_interval,
            "A record of an outside event must not outlast disturbance_interval.",
        )
        most = min(_MOST_FAULTS, self.circuit.submodules)
        require(self.faults <= most, f"most_faults must be at most {most}, not {self.most_faults}.")
        recorder = self.recorder
        require(
            not self.commands or (recorder.periods_per_sample == 1 and self.stored_rate == recorder.sample_rate),
            "Commands change in every control period, and are never filtered. Set sample_interval to control.period"
            f" ({self.control.period:g} s) and sample_rate to {1 / self.control.period:g}, or use mmc_valve.",
        )

    @property
    def recorder(self) -> LinkRecorder:
        return LinkRecorder.of(self)._replace(commands=self.commands, arm_summaries=self.arm_summaries)

    @property
    def faults(self) -> int:
        """The most failed sub-modules that a record can have."""
        return self.most_faults if self.multiple_fault_share else 1

    @property
    def stored_rate(self) -> float:
        """The data set's sample rate."""
        return min(self.sample_rate, self.recorder.sample_rate)
