"""What follows from an MMC's ratings, for the simulator and the nameplate alike.

Power is in VA, the DC voltage is from pole to pole, and the AC voltage is RMS from line to line.
"""

import math


def arm_current(rated_power: float, dc_voltage: float, ac_voltage: float) -> float:
    """RMS amperes at rated power: a third of the DC current and half of the AC current."""
    return rated_power * (1 / (3 * dc_voltage) ** 2 + 1 / (12 * ac_voltage**2)) ** 0.5


def modulation_index(dc_voltage: float, ac_voltage: float) -> float:
    """The peak of a phase's voltage over half the DC voltage."""
    return ac_voltage * math.sqrt(2 / 3) / (dc_voltage / 2)


def energy_per_farad(rated_power: float, dc_voltage: float, submodules: int) -> float:
    """The kJ/MVA that the six arms store for each farad of a sub-module's capacitor."""
    return 1e3 * 6 * submodules * (dc_voltage / submodules) ** 2 / 2 / rated_power
