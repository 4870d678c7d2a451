"""The values of the link's circuit and control, in SI units. docs/mmc-plant.md gives their origins."""

import dataclasses
import math
from typing import NamedTuple

from hvdc_jax.data import mmc_ratings
from hvdc_jax.errors import require
from hvdc_jax.plants.fields import check_fields
from hvdc_jax.plants.mmc.frames import Value


class Design(NamedTuple):
    """The fields of `Circuit` that may differ between the records of one compiled program."""

    capacitance: Value
    arm_inductance: Value
    arm_resistance: Value
    transformer_inductance: Value
    transformer_resistance: Value
    ac_voltage: Value
    bypass_level: Value  # Infinite for never.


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
    # Without spares or a trip, each bypass overcharges the sound sub-modules, until the arm shorts the poles.
    sound_ones_bypass: bool = True
    spares: int = 0  # Those of the `submodules` that the DC voltage does not need. All take their turn.

    def __post_init__(self) -> None:
        lossless = ("arm_resistance", "transformer_resistance", "cable_resistance_per_km")
        check_fields(self, may_be_zero=(*lossless, "transformer_inductance", "bypass_level", "spares"))
        require(self.spares < self.submodules, f"spares must be fewer than the {self.submodules} submodules.")
        require(not 0 < self.bypass_level <= 1, f"bypass_level must be 0 or above 1, not {self.bypass_level}.")

    @property
    def submodule_voltage(self) -> float:
        return self.dc_voltage / (self.submodules - self.spares)

    @property
    def headroom(self) -> float:
        """The sum of an arm's capacitor voltages over the DC voltage."""
        return self.submodules / (self.submodules - self.spares)

    @property
    def rated_arm_current(self) -> float:
        return mmc_ratings.arm_current(self.rated_power, self.dc_voltage, self.ac_voltage)

    @property
    def peak_phase_voltage(self) -> float:
        return self.ac_voltage * math.sqrt(2 / 3)

    @property
    def ac_inductance(self) -> float:
        """What the AC current meets: the transformer, then a leg's two arms in parallel."""
        return self.transformer_inductance + self.arm_inductance / 2

    @property
    def ac_reactance(self) -> float:
        return math.tau * self.frequency * self.ac_inductance

    @property
    def ripple_reactance(self) -> float:
        """Unless the control corrects for it, the capacitors' ripple acts as a capacitor in series with the AC side."""
        return self.submodules / (12 * math.tau * self.frequency * self.capacitance)

    @property
    def ac_impedance(self) -> float:
        """The base of reactances in per unit."""
        return self.ac_voltage**2 / self.rated_power

    @property
    def arm_reactance(self) -> float:
        """In per unit."""
        return math.tau * self.frequency * self.arm_inductance / self.ac_impedance

    @property
    def modulation_index(self) -> float:
        return mmc_ratings.modulation_index(self.dc_voltage, self.ac_voltage)

    @property
    def stored_energy(self) -> float:
        """In kJ/MVA."""
        return self.capacitance * mmc_ratings.energy_per_farad(self.rated_power, self.dc_voltage, self.submodules)

    @property
    def resonant_arm_inductance(self) -> float:
        """With this reactor, a leg resonates at the second harmonic."""
        omega = math.tau * self.frequency
        return self.submodules * (3 + 2 * self.modulation_index**2) / (48 * omega**2 * self.capacitance)

    @property
    def bypass_voltage(self) -> float | None:
        return self.bypass_level * self.submodule_voltage if self.bypass_level else None

    @property
    def impedance_scale(self) -> float:
        """What an ohm on the reference circuit's DC side is on this one's."""
        return self.dc_voltage**2 / self.rated_power / (REFERENCE.dc_voltage**2 / REFERENCE.rated_power)

    @property
    def time_scale(self) -> float:
        """What a second of the reference circuit is in this one."""
        return REFERENCE.frequency / self.frequency

    def with_submodules(self, count: int) -> "Circuit":
        """The same stored energy in another count of sub-modules."""
        spares, capacitance = self.spares * count // self.submodules, self.capacitance * count / self.submodules
        return dataclasses.replace(self, submodules=count, spares=spares, capacitance=capacitance)

    def with_design(self, design: Design | None) -> "Circuit":
        """The circuit of one record, or of a batch if the design holds arrays."""
        return self if design is None else self.with_arrays(**design._asdict())

    def with_arrays(self, **fields: Value) -> "Circuit":
        """With some fields replaced by arrays that broadcast against the link's."""
        return _ArrayCircuit(**vars(self) | fields)  # type: ignore[arg-type]

    def with_scaled_losses_and_cable(self) -> "Circuit":
        """With the reference circuit's resistances and cable, in per unit of this one's ratings."""
        ohms, seconds = self.impedance_scale, self.time_scale
        return dataclasses.replace(
            self,
            arm_resistance=REFERENCE.arm_resistance * ohms,
            transformer_resistance=REFERENCE.transformer_resistance * self.ac_impedance / REFERENCE.ac_impedance,
            cable_resistance_per_km=REFERENCE.cable_resistance_per_km * ohms,
            cable_inductance_per_km=REFERENCE.cable_inductance_per_km * ohms * seconds,
            cable_capacitance_per_km=REFERENCE.cable_capacitance_per_km / ohms * seconds,
        )


class _ArrayCircuit(Circuit):
    """A circuit whose fields may be arrays inside a compiled program, where no check can run."""

    def __post_init__(self) -> None:
        pass

    @property
    def bypass_voltage(self) -> float:
        return self.bypass_level * self.submodule_voltage


REFERENCE = Circuit()  # What every value in ohms or seconds is written for.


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

    def scaled_to(self, circuit: Circuit) -> "Control":
        """The control that does for this circuit what this one does for the reference circuit, at the same period."""
        rates = [name for name in vars(self) if name.endswith(("_bandwidth", "_filter", "_washout"))]
        return dataclasses.replace(
            self,
            **{name: getattr(self, name) / circuit.time_scale for name in rates},
            dc_damping_resistance=self.dc_damping_resistance * circuit.impedance_scale,
        )
