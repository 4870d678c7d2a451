"""The plant's values, in SI units unless named otherwise. docs/dc-filter-plant.md gives their origins."""

import dataclasses
import math

from hvdc_jax.errors import require
from hvdc_jax.plants.fields import check_fields


@dataclasses.dataclass(frozen=True)
class Converter:
    """The line-commutated converter at either end of the pole. Only the rectifier's ripple is modelled."""

    rated_voltage: float = 800e3
    rated_power: float = 5e9
    frequency: float = 50.0
    smoothing_inductance: float = 0.3
    commutation_reactance_pu: float = 0.18
    firing_angle_degrees: float = 15.0
    lowest_tap_pu: float = 0.8  # Of the rated no-load voltage. Below it the firing angle has to grow.
    control_resistance: float = 40.0  # The controller's proportional gain, in volts per ampere.
    fault_current_limit_pu: float = 0.3
    current_margin_pu: float = 0.1
    characteristic_orders: tuple[int, ...] = (12, 24, 36, 48)
    other_orders: tuple[int, ...] = (2, 6)
    other_amplitudes: tuple[float, ...] = (0.5, 0.25)  # Relative to the 12th harmonic.

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero={"control_resistance", "other_amplitudes"})
        require(
            self.firing_angle_degrees < 90
            and math.cos(math.radians(self.firing_angle_degrees)) > self.commutation_reactance_pu / 2,
            "Converter.firing_angle_degrees and commutation_reactance_pu leave no DC voltage. Lower them.",
        )
        require(
            all(order % 12 == 0 for order in self.characteristic_orders),
            f"Converter.characteristic_orders must be multiples of 12, not {self.characteristic_orders}.",
        )
        require(
            len(self.other_orders) == len(self.other_amplitudes),
            "Converter.other_amplitudes needs one value for each of other_orders.",
        )

    @property
    def orders(self) -> tuple[int, ...]:
        """Every harmonic order in the source, starting with DC."""
        return (0, *self.characteristic_orders, *self.other_orders)

    @property
    def rated_current(self) -> float:
        return self.rated_power / self.rated_voltage

    @property
    def rated_no_load_voltage(self) -> float:
        """Ud0 at the tap that gives rated voltage at rated current."""
        cosine = math.cos(math.radians(self.firing_angle_degrees))
        return self.rated_voltage / (cosine - self.commutation_reactance_pu / 2)

    @property
    def commutation_resistance(self) -> float:
        """The DC voltage lost to overlap, per ampere: 3 / pi times the bridges' summed reactance."""
        return self.commutation_reactance_pu / 2 * self.rated_no_load_voltage / self.rated_current

    @property
    def commutation_inductance(self) -> float:
        """Seen from the DC side, where two phases of each bridge conduct in series."""
        return 2 * self.commutation_resistance / (6 * self.frequency)


@dataclasses.dataclass(frozen=True)
class Line:
    """Both pole conductors, the electrode lines and the neutral buses."""

    length_km: float = 1620.0
    resistance_per_km: float = 0.003
    inductance_per_km: float = 0.85e-3
    capacitance_per_km: float = 13e-9
    sections: int = 6
    electrode_line_km: float = 45.0
    electrode_resistance: float = 0.2
    neutral_capacitance: float = 15e-6

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero={"electrode_resistance"})


@dataclasses.dataclass(frozen=True)
class Filter:
    """Double-tuned: a bank, L1, then L2 parallel to the tuning capacitor. R spans L1 and that tank."""

    bank_capacitance: float  # Of all its parallel banks together.
    l1_inductance: float
    tuning_capacitance: float
    l2_inductance: float
    resistance: float
    reactor_quality: float = 100.0  # At the 12th harmonic.
    arm_mismatch: float = 0.0005  # One arm of each bridge is larger by this fraction.
    discharge_time: float = 200.0  # Of the bank through its own resistors, which share out the DC voltage.

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero={"arm_mismatch"})


@dataclasses.dataclass(frozen=True)
class Plant:
    """One pole of the link. Filter 1 is tuned to harmonics 2 and 39, filter 2 to 12 and 24."""

    converter: Converter = Converter()
    line: Line = Line()
    filter1: Filter = Filter(0.80e-6, 11.99e-3, 1.825e-6, 964e-3, 5.7e3)
    filter2: Filter = Filter(0.35e-6, 89.35e-3, 0.810e-6, 48.86e-3, 10e3)

    def __post_init__(self) -> None:
        check_fields(self)


@dataclasses.dataclass(frozen=True)
class Sensors:
    """Standard deviations of the errors, as fractions of the reading."""

    gain_error: float = 0.002  # Drawn once per record and channel.
    noise: float = 0.002  # Drawn for every sample.

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero={"gain_error", "noise"})


@dataclasses.dataclass(frozen=True)
class Protection:
    """Thresholds in the units of the channels they watch: A, and kV for undervoltage.

    They come from the healthy plant: each overload is about twice its highest healthy current, and the
    differential a tenth of the highest current through the filters.
    """

    differential: float = 4.0
    filter1_unbalance: float = 0.1
    filter2_unbalance: float = 0.1
    l11_overload: float = 40.0
    l12_overload: float = 120.0
    r1_overload: float = 13.0
    l21_overload: float = 70.0
    l22_overload: float = 150.0
    r2_overload: float = 5.0
    undervoltage: float = 280.0
    pickup_time: float = 0.1  # A threshold must stay crossed for this long.

    def __post_init__(self) -> None:
        check_fields(self, may_be_zero={"pickup_time", "undervoltage"})
