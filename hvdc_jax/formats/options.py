"""What a user may say about how to read a file."""

import dataclasses
import math
import numbers
import re
from collections.abc import Collection
from typing import TypedDict

from hvdc_jax.errors import require

NO_TIME = "none"


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions`, as keywords."""

    sample_rate: float | None
    encoding: str | None
    table: str | None
    time: str | None


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_recording` but for the path."""

    sample_rate: float | None = None
    encoding: str | None = None
    table: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        require_positive("sample_rate", self.sample_rate)
        for name in ("encoding", "table", "time"):
            value = getattr(self, name)
            require(value is None or isinstance(value, str | int), f"{name} must be text, not {type(value).__name__}.")
            object.__setattr__(self, name, None if value is None else str(value))  # Runs and columns have numbers.

    def table_and_run(self, tables: Collection[str]) -> tuple[str | None, int | None]:
        """`table` is the name of one of a file's tables, the number of a run, or both: "Sheet1:2"."""
        match = None if self.table in tables else re.fullmatch(r"(?:(.+):)?([0-9]{1,9})", self.table or "")
        return (match[1], int(match[2])) if match else (self.table, None)


def require_positive(name: str, value: object) -> None:
    """Requires None or a positive, finite number."""
    require(
        value is None or (isinstance(value, numbers.Real) and 0 < float(value) < math.inf),
        f"{name} must be a positive number, not {value!r:.60}.",
    )
