"""The names of an MMC's arms, labels and channels, which the simulator and the diagnosis share.

Arms are counted upper a, b, c, then lower a, b, c.
"""

HEALTHY = "normal"
ARM_LABELS = tuple(f"{phase}_{side}" for side in ("upper", "lower") for phase in "abc")
LABELS = (HEALTHY, *sorted(ARM_LABELS))
ARMS = tuple(f"{phase}{side}" for side in "pn" for phase in "abc")
CURRENTS = ("Ia", "Ib", "Ic", *(f"i{arm}" for arm in ARMS))
TERMINAL_VOLTAGES = ("Va", "Vb", "Vc", "Vdc")  # The AC system's phases, and pole to pole.
SWITCHES = ("T1", "T2")
OUTSIDE_EVENTS = ("ac_ground_fault", "dc_pole_fault", "blocking")


def capacitor_channel(arm: int, number: int) -> str:
    """Sub-modules are numbered from 1."""
    return f"v{ARMS[arm]}{number}"


def fault_column(name: str, number: int) -> str:
    """The column of `meta` for a record's fault of this number, from 1: `onset`, `onset_2`, `onset_3` ..."""
    return name if number == 1 else f"{name}_{number}"
