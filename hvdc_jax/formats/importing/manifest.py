"""What to import: the files and their labels, from a manifest or from a folder for each class."""

import dataclasses
import logging
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.dataset import are_measurements
from hvdc_jax.data.names import storable
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.formats.folders import find_recordings
from hvdc_jax.formats.text import numerals, tables

_COLUMNS = {
    "file": ("path", "filename", "filepath", "recording"),
    "label": ("class",),
    "group": (),
    "start": ("start_s", "start_time"),
    "end": ("end_s", "end_time", "stop"),
    "onset": ("onset_s", "onset_time"),
    "table": ("sheet",),
}
_SPLIT = re.compile(
    r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?|holdout)[-_ ]?(set|data)?", re.IGNORECASE
)
_TIMES = ("start", "end", "onset")
_logger = logging.getLogger("hvdc_jax")


@dataclasses.dataclass(frozen=True)
class Entry:
    """One labelled recording, or a part of one. Times are seconds on the file's own axis.

    Attributes:
        path: Where the file is.
        name: The file, as the manifest or the folder names it.
        label: As given.
        place: The manifest's row, for messages; empty for a folder.
        group: Empty if none is given.
        start: Of the part to use.
        end: Of the part to use, which stops before it.
        onset: When the fault begins.
        table: The sheet or variable of the file.
        facts: The manifest's other columns.
        number: The label as a number, if it is one.
        unit: The label's, from the manifest's heading.
    """

    path: Path
    name: str
    label: str
    place: str = ""
    group: str = ""
    start: float | None = None
    end: float | None = None
    onset: float | None = None
    table: str | None = None
    facts: Mapping[str, str | float] = dataclasses.field(default_factory=dict)
    number: float | None = None
    unit: str = ""


def list_entries(source: Path, encoding: str | None) -> tuple[list[Entry], list[str]]:
    """The entries of a folder or manifest, and a message for each one that is unusable."""
    require(source.exists(), f"{source}: no such file or folder.")
    require(source.suffix.lower() != ".zip" or source.is_dir(), f"{source} is an archive. Unzip it first.")
    return _from_folder(source) if source.is_dir() else _from_manifest(source, encoding)


def as_given(texts: Sequence[str]) -> list[str] | list[int]:
    """Integers if all are written as such, so that nothing changes: 007 and 1.0 stay text."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts)
    return [int(text) for text in texts] if whole else list(texts)


def label_numbers(entries: Sequence[Entry], regression: bool | None) -> dict[str, float] | None:
    """Each label's number, if they are numbers to estimate. `import_recordings` describes `regression`."""
    numbers = {entry.label: _plain_number(entry.label) if entry.number is None else entry.number for entry in entries}
    texts = [repr(label) for label, number in numbers.items() if number is None]
    texts.sort(key=lambda text: numerals.is_number(text.strip("'")))  # One word spoils a column of decimal commas.
    if regression is None and entries and not texts:
        is_code = any(re.match(r"0\d", label) for label in numbers)
        regression = bool(entries[0].unit) or (
            not is_code and are_measurements(np.array([numbers[e.label] for e in entries]))
        )
        if regression:
            _logger.warning("The labels are taken as numbers to estimate. If they are classes, pass --noregression.")
    require(not (regression and texts), f"Labels to estimate must be numbers, unlike {listed(texts)}.")
    return cast(dict[str, float], numbers) if regression else None


def _plain_number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[+-]?\d+(\.\d+)?", text) else None


def _from_folder(folder: Path) -> tuple[list[Entry], list[str]]:
    files = [path.relative_to(folder) for path in find_recordings(folder)]
    require(files, f"{folder} holds no recordings.")
    depth = 0  # Unzipping wraps the class folders in further ones.
    while len({file.parts[depth] for file in files if len(file.parts) > depth + 1}) == 1 and (
        len({file.parts[depth + 1] for file in files if len(file.parts) > depth + 2}) > 0
    ):
        depth += 1
    labelled = [file for file in files if len(file.parts) > depth + 1]
    require(
        labelled,
        f"{folder} has no folder for each class. Sort the recordings into such folders, or give a manifest"
        " (a table with the columns file and label) as the source.",
    )
    if loose := [file for file in files if len(file.parts) <= depth + 1]:
        _logger.warning("These files lie in no class's folder and are not imported: %s.", listed(loose, 20))
    classes = {file.parts[depth] for file in labelled}
    if sum(bool(_SPLIT.fullmatch(name)) for name in classes) > 1:
        return _from_splits(folder, labelled, depth), []
    for empty in folder.joinpath(*labelled[0].parts[:depth]).glob("[!._]*/"):
        if empty.name not in classes:
            _logger.warning("%s holds no recordings, so it is not a class.", empty)
    return [Entry(folder / file, _text(file.as_posix()), _text(file.parts[depth])) for file in labelled], []


def _from_splits(folder: Path, files: list[Path], depth: int) -> list[Entry]:
    """Folders such as train/ and test/ are no classes. The classes are the folders in them."""
    splits = listed(sorted({f"{file.parts[depth]}/" for file in files}))
    unlabelled = [file for file in files if len(file.parts) <= depth + 2]
    require(
        not unlabelled,
        f"{folder} holds {splits}, which look like a split and not like classes, but {listed(unlabelled, 3)} lie in no"
        " class's folder there. Sort them into such folders, or give a manifest with their labels.",
    )
    _logger.warning(
        "%s holds %s. The classes are the folders in these, and the column 'split' of meta keeps each record's side."
        " A sweep draws its own splits, unless it has --config.split_by=split. To keep one side out of training,"
        " import each by itself.",
        folder,
        splits,
    )
    return [
        Entry(folder / file, _text(file.as_posix()), _text(file.parts[depth + 1]), facts={"split": file.parts[depth]})
        for file in files
    ]


def _text(name: str) -> str:
    """A file's name as text that can be stored. macOS keeps accents apart from their letters."""
    return unicodedata.normalize("NFC", storable(name))


def _from_manifest(path: Path, encoding: str | None) -> tuple[list[Entry], list[str]]:
    table = tables.read_table(path, _COLUMNS, required=("file", "label"), encoding=encoding)
    times = {name: _seconds(table, name) for name in _TIMES}
    facts = {name: _facts(table, name) for name in table.rows[0] if name not in _COLUMNS}
    numbers, unit = _label_numbers(table), table.units.get("label", "")
    entries, problems = [], []
    groups: dict[Path, str] = {}
    for index, (line, row) in enumerate(zip(table.lines, table.rows, strict=True)):
        place = f"{path.name}, row {line}"
        start, end, onset = (times[name][index] for name in _TIMES)
        file, group = _locate(path.parent, row["file"]), re.sub(r"^(\d+)\.0+$", r"\1", row.get("group", ""))
        if not row["file"] or not row["label"]:
            problems.append(f"{place}: it has no {'label' if row['file'] else 'file'}. Fill it in or remove it.")
        elif start is not None and end is not None and end <= start:
            problems.append(f"{place}: its end ({end:g} s) is not after its start ({start:g} s).")
        elif group and groups.setdefault(file, group) != group:
            problems.append(
                f"{place}: {row['file']} is in the groups {groups[file]} and {group}. Give it one, so that"
                " its parts are not split between training and test."
            )
        else:
            own = {name: column[index] for name, column in facts.items()}
            sheet = row.get("table") or None
            entry = Entry(file, row["file"], row["label"], place, "", start, end, onset, sheet, own)
            entries.append(dataclasses.replace(entry, number=numbers[index], unit=unit))
    return [dataclasses.replace(entry, group=groups.get(entry.path, "")) for entry in entries], problems


def _seconds(table: tables.Table, column: str) -> list[float | None]:
    try:
        per_second = units.conversion_factor("s", table.units.get(column, ""))
    except InputError:
        raise InputError(f"{table.path}: {column} is in {table.units[column]!r}. Give it in s or ms.") from None
    values = (table.numbers(column) / per_second).tolist()
    for line, value in zip(table.lines, values, strict=True):
        require(not math.isinf(value), f"{table.path}: row {line}, column {column}: it is infinite.")
    return [None if math.isnan(value) else value for value in values]


def _label_numbers(table: tables.Table) -> Sequence[float | None]:
    """Read as a column, so that a decimal comma is understood."""
    try:
        return [value if math.isfinite(value) else None for value in table.numbers("label").tolist()]
    except InputError:
        return [None] * len(table.rows)  # `label_numbers` names those that are none.


def _facts(table: tables.Table, column: str) -> Sequence[str | float]:
    """A column of numbers as numbers, and any other as its text."""
    texts = [row[column] for row in table.rows]
    filled = [text for text in texts if not numerals.is_missing(text)]
    is_code = any(re.match(r"0\d|\d{16}", text) for text in filled)
    if is_code or not filled or not all(map(numerals.is_number, filled)):
        return texts
    try:
        values = table.numbers(column)
    except InputError:
        return texts
    return [int(value) for value in values] if (abs(values) < 2**53).all() and not (values % 1).any() else list(values)


def _locate(folder: Path, name: str) -> Path:
    """A manifest typed on Windows has backslashes, and a letter case that need not be the file's."""
    typed = Path(name.replace("\\", "/"))
    path = folder
    try:
        for part in typed.parts:
            if not (path / part).exists() and path.is_dir():
                same = [entry.name for entry in path.iterdir() if _text(entry.name).lower() == part.lower()]
                part = same[0] if len(same) == 1 else part
            path = path / part
    except (OSError, UnicodeError):  # Reading it will name the cause.
        return folder / typed
    return path
