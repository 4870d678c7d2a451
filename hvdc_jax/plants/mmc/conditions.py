"""The conditions that a station meets in service, as the ranges that each record is drawn from."""

import dataclasses

from hvdc_jax.data.mmc_names import LABELS
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.plants.fields import check_fields
from hvdc_jax.plants.mmc.parameters import Circuit
from hvdc_jax.plants.mmc.recorder import LinkRecorder, LinkScenario

MODULATIONS = ("nearest_level", "phase_shifted")
_SHARES = ("capacitor_tolerance", "inductor_tolerance", "gain_error", "disturbed_share", "most_reactive_power")


@dataclasses.dataclass(frozen=True)
class FieldConditions(LinkScenario):
    """Times are in seconds, and the rest is per unit. docs/mmc-plant.md describes each field."""

    records_per_class: int = 200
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
    inductor_tolerance: float = 0.03
    modulations: tuple[str, ...] = MODULATIONS
    disturbed_share: float = 1 / 3  # The chance of a disturbance in each interval.
    disturbance_interval: float = 2.0
    gain_error: float = 0.01  # Of every sensor, at most.
    current_offset: float = 0.01  # Of the rated arm current, at most.
    current_noise: float = 0.01  # Of the rated arm current, RMS.
    voltage_noise: float = 0.001  # Of a sub-module's rated voltage, RMS.
    circuit: Circuit = dataclasses.field(default_factory=lambda: Circuit(bypass_level=1.5))

    def __post_init__(self) -> None:
        errors = ("frequency_drift", "current_offset", "current_noise", "voltage_noise")
        optional = ("outside_share", "seed", "submodules", "earliest_onset", "latest_onset", "least_power")
        check_fields(self, may_be_zero=(*_SHARES, *errors, *optional))
        for name in (*_SHARES, "most_power"):
            require(getattr(self, name) <= 1, f"{name} is per unit, and at most 1, not {getattr(self, name)}.")
        require(self.least_power <= self.most_power, "least_power must not exceed most_power.")
        for kind, known in ("labels", LABELS), ("modulations", MODULATIONS):
            require(getattr(self, kind), f"{kind} is empty. Choose from: {', '.join(known)}.")
            for name in set(getattr(self, kind)) - set(known):
                raise unknown_name(kind[:-1], name, known)
        require(
            not self.outside_share or self.duration <= self.disturbance_interval,
            "A record of an outside event must not outlast disturbance_interval.",
        )
        LinkRecorder.of(self)
