"""The variables of a MAT, NumPy, TDMS or MDF file, and which of them make one recording."""

import collections
import dataclasses
import datetime
import functools
import re
from collections.abc import Collection, Sequence

import numpy as np

from hvdc_jax.data.names import fold
from hvdc_jax.errors import InputError, listed, require, unknown_name
from hvdc_jax.formats import headings
from hvdc_jax.formats.columns import rises
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.options import NO_TIME

UNLABELLED = "values"  # The name of a Simulink signal without a label.
_SHORT = 4  # An array this many times shorter than the signals holds settings.


@dataclasses.dataclass(frozen=True, eq=False)
class Variable:
    """One of a file's variables, or a field of one. With no numbers or texts, it is only named in a note.

    Attributes:
        path: The names of what holds it, and then its own.
        numbers: Or dates or durations. With `time`, they are [channel, time].
        texts: The strings of an array of text.
        time: In seconds, where the file ties a time to it.
        unit: Of its numbers.
        group: What tells it from another of its name. By default, its path does.
        start: The date and time at 0 s.
        first_number: What its first channel is numbered, if it has several.
        in_table: Whether it is a column of a MATLAB table or timetable.
    """

    path: tuple[str, ...]
    numbers: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0))
    texts: Sequence[str] = ()
    time: np.ndarray | None = None
    unit: str = ""
    group: str = ""
    start: datetime.datetime | None = None
    first_number: int = 1
    in_table: bool = False

    def __str__(self) -> str:
        return ".".join(self.path) or "the array"

    @property
    def name(self) -> str:
        """Its own."""
        return self.path[-1]

    @property
    def is_series(self) -> bool:
        """Whether it has more than one sample."""
        if self.time is not None:
            return len(self.time) > 1 and self.numbers.dtype.kind in "iufb" and self.numbers.size > 0
        return self.numbers.size > 1

    @functools.cached_property
    def is_clock(self) -> bool:
        """Whether it is a vector of times."""
        values, name = self.numbers, headings.split_heading(self.name)[0]
        if self.time is not None or values.size < 2 or values.size != max(values.shape) or values.dtype.kind == "c":
            return False
        if values.dtype.kind in "mM" or fold(name) in headings.TIME_NAMES:
            return True
        return (headings.is_time_name(name) or headings.mentions_time(name)) and rises(values.ravel(), is_expected=True)


def chosen(variables: Sequence[Variable], table: str) -> list[Variable]:
    """A variable with all that it holds and, unless that has its own, the time that lies around it."""
    picked = [v for v in variables if str(v) == table or str(v).startswith((f"{table}.", f"{table}("))]
    if not picked:
        raise unknown_name("variable", table, _choices(variables))
    if any(v.is_clock or v.time is not None or v.in_table for v in picked):
        return picked
    return picked + [v for v in variables if v.is_clock and _encloses(v, picked[0]) and fold(v.name) != "x"]


def on_each_axis(variables: Sequence[Variable], time: str | None) -> list[list[Variable]]:
    """The signals in sets that share their times: each tied to those, or arrays of one length with their clocks."""
    series = [v for v in variables if v.is_series]
    require(series, f"it holds no vector, matrix or table of real numbers, only: {listed(variables) or 'nothing'}.")
    several = InputError(f"it holds several sets of numbers: {listed(_choices(variables))}. Choose with --table.")
    if len(series) == 1 or all(v.in_table and v.path[:-1] == series[0].path[:-1] for v in series):
        return [series]
    if any(v.in_table for v in series):
        raise several
    clocks = [v for v in series if time and v.name == headings.split_heading(time)[0]]
    clocks = clocks or [v for v in series if v.is_clock and fold(time or "") != NO_TIME]
    signals = [v for v in series if v not in clocks]
    require(signals, "it has no channel beside its time.")
    if len(signals) > 1 and time is None:
        signals = [_with_own_time(v, clocks) for v in signals]
    axes: list[list[Variable]] = []
    clocked: dict[tuple[Variable, ...], list[Variable]] = collections.defaultdict(list)
    loose: list[Variable] = []
    for v in signals:
        if v.time is None:
            (clocked[own] if (own := _clocks_of(v, clocks)) else loose).append(v)
        elif same := [axis for axis in axes if np.array_equal(np.asarray(axis[0].time), v.time)]:
            same[0].append(v)
        else:
            axes.append([v])
    lengths = [axis[0].numbers.shape[1] for axis in axes]
    lengths += [own[0].numbers.size for own in clocked]
    axes += [[*own, *arrays] for own, arrays in clocked.items()]
    longest = max((max(v.numbers.shape) for v in loose), default=0)
    if not axes:
        axes, lengths = [[v for v in loose if longest in v.numbers.shape]], [longest]
        longest = _SHORT * max((max(v.numbers.shape) for v in loose if v not in axes[0]), default=0) - 1
        if len({v.path[:-1] for v in axes[0]}) > 1:
            raise several
    # A long array without a time may be the signal that the user wants.
    if longest >= max(lengths) or _repeats_a_run([v for axis in axes for v in axis if v not in clocks]):
        raise several
    places = {v.path: k for k, v in enumerate(variables)}
    return sorted(axes, key=lambda axis: places[axis[-1].path])


def stated_for(signal: Variable, variables: Sequence[Variable], names: Collection[str]) -> Variable | None:
    """The setting of one of these folded names that holds for a signal. None if there is none, or if two disagree.

    It is the nearest one around the signal, or else one in a structure of settings. Other signals keep their own.
    """
    named = [v for v in variables if fold(v.name) in names and (v.texts or v.numbers.size == 1)]
    length = max(signal.numbers.shape)
    with_signals = {v.path[:-1] for v in variables if _SHORT * v.numbers.size > length}
    around = [v for v in named if _encloses(v, signal)]
    nearest = [v for v in around if len(v.path) == max(len(other.path) for other in around)]
    found = nearest or [v for v in named if v.path[:-1] not in with_signals]
    return found[0] if len({(*v.texts, *v.numbers.flat) for v in found}) == 1 else None


def _choices(variables: Sequence[Variable]) -> list[str]:
    """What `--table` can name. A table counts as one."""
    return sorted({".".join(v.path[:-1]) if v.in_table else str(v) for v in variables if v.is_series or v.in_table})


def _encloses(outer: Variable, variable: Variable) -> bool:
    """Whether the structure that holds `outer` holds `variable` too, at any depth."""
    return outer.path[:-1] == variable.path[: len(outer.path) - 1]


def _clocks_of(variable: Variable, clocks: list[Variable]) -> tuple[Variable, ...]:
    """The nearest of its length around it, or else the only one. Of several, t2 goes with I2 and t_Ia with Ia."""
    fitting = [clock for clock in clocks if clock.numbers.size in variable.numbers.shape]
    around = [clock for clock in fitting if _encloses(clock, variable)] or (fitting if len(fitting) == 1 else [])
    nearest = max(((clock.numbers.size, len(clock.path)) for clock in around), default=None)
    around = [clock for clock in around if (clock.numbers.size, len(clock.path)) == nearest]
    certain = [clock for clock in around if headings.mentions_time(clock.name)]
    if all(np.array_equal(clock.numbers.ravel(), certain[0].numbers.ravel()) for clock in certain[1:]):
        return tuple(around)
    tags = {clock: re.sub("^(time|t)|time$", "", fold(clock.name)) for clock in certain}
    named = [clock for clock, tag in tags.items() if tag and fold(variable.name).endswith(tag)]
    require(
        named,
        f"{listed(certain)} hold different times, and nothing says which is that of {variable}. If one is the time of"
        " all channels, name it with --time. If not, save each signal as a matrix that begins with its time.",
    )
    return (max(named, key=lambda clock: len(tags[clock])),)


def _with_own_time(variable: Variable, clocks: list[Variable]) -> Variable:
    """Simulink's To File and From Workspace matrices begin with their time."""
    matrix = np.squeeze(variable.numbers)
    if variable.time is not None or matrix.ndim != 2 or matrix.dtype.kind != "f":
        return variable
    rows = matrix.T if matrix.shape[0] >= matrix.shape[1] else matrix
    time, others = rows[0], [clock.numbers.ravel() for clock in clocks if clock.numbers.size == rows.shape[1]]
    fits = not others or any(np.array_equal(time, o) or (len(rows) == 2 and time[0] == o[0]) for o in others)
    if not (fits and rises(time) and (time % 1).any() and (np.diff(time) >= 0).all()):
        return variable
    note("%s begins with its time, which is not a channel.", variable)
    return dataclasses.replace(variable, numbers=rows[1:], time=time, first_number=2)


def _repeats_a_run(signals: list[Variable]) -> bool:
    """Whether two structures hold signals of just the same names."""
    by_owner = collections.defaultdict(set)
    for variable in signals:
        if variable.name != UNLABELLED:
            by_owner[variable.path[:-1]].add(variable.name)
    return len(set(map(frozenset, by_owner.values()))) < len(by_owner)
