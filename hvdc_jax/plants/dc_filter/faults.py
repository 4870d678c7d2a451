"""Where a ground fault can strike."""

import math
from typing import NamedTuple

from hvdc_jax.errors import require


class FaultPoint(NamedTuple):
    """A place in the filters.

    Attributes:
        section: "entry", "tuning1", "tuning2", or the bank "C1" or "C3".
        node: The circuit's node that the fault joins to ground.
        position: In a bank, the fraction of the string between the pole and the fault. NaN elsewhere.
    """

    section: str
    node: str
    position: float = math.nan


def in_bank(bank: str, position: float) -> FaultPoint:
    """A point on a bank's left string."""
    require(0 < position < 1 and position != 0.5, f"position must lie inside an arm, not at {position}.")
    return FaultPoint(bank, "tap", position)


_POINTS = [
    FaultPoint("entry", "entry"),
    *(
        FaultPoint(f"tuning{number}", f"{node}{number}")
        for number in (1, 2)
        for node in ("above_l1_", "above_tank_", "below_tank_")
    ),
    *(in_bank(bank, (tenth + 0.5) / 10) for bank in ("C1", "C3") for tenth in range(10)),
]
FAULT_POINTS = {f"F{101 + index}": point for index, point in enumerate(_POINTS)}
