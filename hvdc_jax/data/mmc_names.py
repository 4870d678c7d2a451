"""The names of an MMC's arms, labels and channels, which the simulator and the diagnosis share.

Arms are counted upper a, b, c, then lower a, b, c.
"""

HEALTHY = "normal"
ARM_LABELS = tuple(f"{phase}_{side}" for side in ("upper", "lower") for phase in "abc")
LABELS = (HEALTHY, *sorted(ARM_LABELS))
ARMS = tuple(f"{phase}{side}" for side in "pn" for phase in "abc")
CURRENTS = ("Ia", "Ib", "Ic", *(f"i{arm}" for arm in ARMS))
SWITCHES = ("T1", "T2")
OUTSIDE_EVENTS = ("ac_ground_fault", "dc_pole_fault", "blocking")


def capacitor_channel(arm: int, number: int) -> str:
    """Sub-modules are numbered from 1."""
    return f"v{ARMS[arm]}{number}"
