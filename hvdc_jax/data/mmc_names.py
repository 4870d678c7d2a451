"""The names of an MMC's arms, labels and channels, which the simulator and the diagnosis share.

Arms are counted upper a, b, c, then lower a, b, c.
"""

import re

from hvdc_jax.data.names import fold

HEALTHY = "normal"
ARM_LABELS = tuple(f"{phase}_{side}" for side in ("upper", "lower") for phase in "abc")
LABELS = (HEALTHY, *sorted(ARM_LABELS))
ARMS = tuple(f"{phase}{side}" for side in "pn" for phase in "abc")
CURRENTS = ("Ia", "Ib", "Ic", *(f"i{arm}" for arm in ARMS))
TERMINAL_VOLTAGES = ("Va", "Vb", "Vc", "Vdc")  # The AC system's phases, and pole to pole.
SWITCHES = ("T1", "T2")
SUMMARIES = ("max", "min", "mean")  # Of an arm's capacitor voltages.
OUTSIDE_EVENTS = ("ac_ground_fault", "dc_pole_fault", "blocking")
_SUBMODULE_CHANNEL = re.compile(r"([vg])([abc][pn])([1-9]\d{0,3})")


def capacitor_channel(arm: int, number: int) -> str:
    """Sub-modules are numbered from 1."""
    return f"v{ARMS[arm]}{number}"


def command_channel(arm: int, number: int) -> str:
    """It is 1 if the sub-module is commanded in from this sample to the next."""
    return f"g{ARMS[arm]}{number}"


def summary_channel(arm: int, summary: str) -> str:
    """For one of `SUMMARIES`."""
    return f"v{ARMS[arm]}_{summary}"


def submodule_of(channel: str) -> tuple[int, int] | None:
    """The arm and the number of the sub-module whose voltage or command has this name."""
    match = _SUBMODULE_CHANNEL.fullmatch(fold(channel))
    return (ARMS.index(match[2]), int(match[3])) if match else None


def is_command(channel: str) -> bool:
    """Such a channel is held from sample to sample, and never filtered."""
    return submodule_of(channel) is not None and fold(channel).startswith("g")


def fault_column(name: str, number: int) -> str:
    """The column of `meta` for a record's fault of this number, from 1: `onset`, `onset_2`, `onset_3` ..."""
    return name if number == 1 else f"{name}_{number}"
