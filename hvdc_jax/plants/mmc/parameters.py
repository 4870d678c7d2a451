"""The values of the link's circuit and control, in SI units. docs/mmc-plant.md gives their origins."""

import dataclasses
import math

from hvdc_jax.errors import require
from hvdc_jax.plants.fields import check_fields


@dataclasses.dataclass(frozen=True)
class Circuit:
    """Two equal converters and the cable between them."""

    submodules: int = 9  # Half-bridges in each arm.
    capacitance: float = 1000e-6  # Of each sub-module.
    arm_inductance: float = 50e-3
    arm_resistance: float = 0.5  # The reactor and the conducting semiconductors.
    transformer_inductance: float = 34.7e-3
    transformer_resistance: float = 0.36
    frequency: float = 50.0
    rated_power: float = 800e6
    ac_voltage: float = 220e3  # RMS, line to line, on the converter side.
    dc_voltage: float = 400e3  # Pole to pole.
    cable_km: float = 200.0
    cable_resistance_per_km: float = 0.011  # Of each pole, as are the next two.
    cable_inductance_per_km: float = 2.615e-3
    cable_capacitance_per_km: float = 0.2185e-6
    cable_sections: int = 4
    bypass_level: float = 0.0  # Of its rated voltage, at which a sub-module shorts itself out for good. 0: never.

    def __post_init__(self) -> None:
        lossless = ("arm_resistance", "transformer_resistance", "cable_resistance_per_km")
        check_fields(self, may_be_zero=(*lossless, "bypass_level"))
        require(not 0 < self.bypass_level <= 1, f"bypass_level must be 0 or above 1, not {self.bypass_level}.")

    @property
    def submodule_voltage(self) -> float:
        return self.dc_voltage / self.submodules

    @property
    def rated_arm_current(self) -> float:
        """RMS, at rated power: a third of the DC current and half of the AC current."""
        return self.rated_power * math.hypot(1 / (3 * self.dc_voltage), 1 / (2 * math.sqrt(3) * self.ac_voltage))

    @property
    def peak_phase_voltage(self) -> float:
        return self.ac_voltage * math.sqrt(2 / 3)

    @property
    def ac_inductance(self) -> float:
        """What the AC current meets: the transformer, then a leg's two arms in parallel."""
        return self.transformer_inductance + self.arm_inductance / 2


@dataclasses.dataclass(frozen=True)
class Control:
    """Bandwidths are in rad/s. The gains follow from them and from the circuit."""

    period: float = 20e-6
    pll_bandwidth: float = 100.0
    current_bandwidth: float = 1000.0
    circulating_bandwidth: float = 500.0  # Zero turns circulating-current suppression off.
    power_bandwidth: float = 30.0
    dc_voltage_bandwidth: float = 60.0
    dc_voltage_filter: float = 500.0
    dc_damping_resistance: float = 25.0  # Ohms that each arm emulates against swings of the DC current.
    dc_damping_washout: float = 20.0  # Slower changes than this meet no such resistance.
    current_limit: float = 1.1  # Of the rated current, on each of the d and q axes.

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero=("circulating_bandwidth", "dc_damping_resistance"))
