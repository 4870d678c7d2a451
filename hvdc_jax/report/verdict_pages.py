"""A page for each recording, and the index that ranks them."""

import collections
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import jinja2
import pandas as pd
from threadpoolctl import threadpool_limits

from hvdc_jax.data.names import storable
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.verdict import STATUS, Finding, Verdict
from hvdc_jax.diagnosis.model import Model, as_model
from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.files import PathLike, as_path, check_output, check_writable, staged
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike
from hvdc_jax.formats.folders import expand
from hvdc_jax.formats.options import ReadKeywords
from hvdc_jax.formats.read import read_recording
from hvdc_jax.report import sentences
from hvdc_jax.runtime import usable_cores

PAGES = ("all", "findings", "none")
_INDEX, _TABLE = "index.html", "index.csv"
_COLUMNS = (
    *("rank", "attention", "file", "label", "confidence", "cause", "time", "clock", "from_trigger", "findings"),
    *("verdict", "page", "error"),
)
_MARK = b"<!doctype html>\n<!-- Written by hvdc-jax diagnose. -->"
_TABLE_MARK = ",".join(_COLUMNS).encode("utf-8-sig")
_MOST_LETTERS = 60  # Of a file's name in its page's. File systems allow 255 bytes.
_MOST_STATUS_ROWS = 60
_MOST_WORKERS, _MOST_VALUES_SIDE_BY_SIDE = 4, 5_000_000


class Outcome(NamedTuple):
    """A file's verdict, or else the error that it gave."""

    file: str
    verdict: Verdict | None
    error: str = ""


@dataclasses.dataclass(frozen=True)
class Report:
    """The folder to write to, and the name of the page that each file may get."""

    folder: Path
    names: dict[str, str]
    pages: str

    @classmethod
    def planned(cls, folder: PathLike, files: Sequence[str], pages: str, overwrite: bool) -> "Report":
        """Refuses, before any work, to replace what it must not."""
        if pages not in PAGES:
            raise unknown_name("choice of pages", pages, PAGES)
        folder = as_path(folder, "The report's folder")
        check_writable(folder / _INDEX)
        check_output(folder / _TABLE, overwrite, "index", _is_ours)
        # Numbered, since files in different folders may share a name.
        stems = (storable(Path(file).stem)[:_MOST_LETTERS] for file in files)
        names = [f"{number:0{len(str(len(files)))}}_{stem}.html" for number, stem in enumerate(stems, 1)]
        for name in [_INDEX, *names * (pages != "none")]:
            if (folder / name).exists():
                check_output(folder / name, overwrite, "page", _is_ours)
        return cls(folder, dict(zip(files, names, strict=True)), pages)

    def page_for(self, file: str, verdict: Verdict) -> str:
        """Its name, or nothing if the file gets none."""
        return self.names[file] * (self.pages == "all" or (self.pages == "findings" and bool(verdict.findings)))


def recordings_in(arguments: Iterable[PathLike], report: PathLike | None) -> list[str]:
    """The files that the arguments name, but for the index of a report that lies among them."""
    table = report and os.path.realpath(Path(report, _TABLE))
    return [file for file in expand(os.fspath(one) for one in arguments) if os.path.realpath(file) != table]


def diagnose_each(
    model: Model, files: Sequence[str], channel_map: ChannelMap, reading: ReadKeywords, report: Report | None
) -> Iterator[Outcome]:
    """Each file's outcome in turn, once its page is written. After the last it writes the index."""
    model.require_calibrated()
    wiring, rows, station = model.wiring(channel_map), [], ""
    for outcome, recording in _outcomes(model, files, channel_map, reading):
        file = outcome.file
        if report and recording and (verdict := outcome.verdict):
            if page := report.page_for(file, verdict):
                _write(report.folder / page, _page(model, recording, wiring, verdict))
            rows.append(_row(model, file, recording, verdict) | {"page": page})
            station = verdict.station
        elif report:
            rows.append({"file": file, "attention": "unreadable", "error": outcome.error})
        del recording  # Before the next is read.
        yield outcome
    if report:
        _write_index(report.folder, rows, station)


def write_pages(
    model: Model | PathLike,
    recordings: Iterable[PathLike] | PathLike,
    folder: PathLike,
    *,
    channel_map: ChannelMapLike = None,
    pages: str = "all",
    overwrite: bool = False,
    **reading: Unpack[ReadKeywords],
) -> Path:
    """Diagnoses recordings, and writes a page for each, index.html and index.csv. Returns the path of index.html.

    Args:
        model: Or its folder.
        recordings: Files or folders. One that cannot be read is listed in the index, and stops nothing.
        folder: To write to.
        channel_map: Which of the files' channels are the model's.
        pages: Which recordings get one: "all", those with "findings", or "none".
        overwrite: Replace an earlier report's files.
        **reading: As for `read_recording`.
    """
    given = recordings if isinstance(recordings, Iterable) and not isinstance(recordings, str) else [recordings]
    files = recordings_in([as_path(one, "A recording") for one in given], as_path(folder, "The report's folder"))
    require(files, "There are no recordings. Give files, or a folder of them.")
    report = Report.planned(folder, files, pages, overwrite)
    wiring = ChannelMap.of(channel_map, reading.get("encoding"))
    collections.deque(diagnose_each(as_model(model), files, wiring, reading, report), maxlen=0)
    return report.folder / _INDEX


def _outcomes(
    model: Model, files: Sequence[str], channel_map: ChannelMap, reading: ReadKeywords
) -> Iterator[tuple[Outcome, Recording | None]]:
    """In order. A few small recordings are diagnosed side by side, and a large one alone."""

    def diagnosed(file: str, recording: Recording | InputError) -> tuple[Outcome, Recording | None]:
        if isinstance(recording, InputError):
            return Outcome(file, None, str(recording)), None
        try:
            return Outcome(file, model.diagnose(recording, channel_map)), recording
        except InputError as error:
            return Outcome(file, None, str(error)), None

    workers, waiting = min(usable_cores(), _MOST_WORKERS), collections.deque[Future]()
    # The matrices are small, and idle BLAS threads would spin on the cores that the workers need.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(workers) as pool:
        for file in files:
            recording = _read(file, reading)
            waiting.append(pool.submit(diagnosed, file, recording))
            is_large = isinstance(recording, Recording) and recording.values.size > _MOST_VALUES_SIDE_BY_SIDE
            del recording  # Before the next is read.
            while len(waiting) > (0 if is_large or file is files[0] else workers):  # The first compiles for all.
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _read(file: str, reading: ReadKeywords) -> Recording | InputError:
    try:
        return read_recording(file, **reading)
    except InputError as error:
        return error


def _page(model: Model, recording: Recording, wiring: ChannelMap, verdict: Verdict) -> str:
    import matplotlib as mpl

    from hvdc_jax.report import drawing, evidence, panels

    with drawing.style(), mpl.rc_context(panels.STYLE):  # type: ignore[arg-type]
        found = evidence.exhibits(model, panels.Sheet(recording, wiring), verdict)
        exhibits = [(title, caption, panels.inline_svg(figure)) for title, caption, figure in found]
    left_out = set(map(id, verdict.status_changes[_MOST_STATUS_ROWS:]))
    numbers = {id(finding): number for number, finding in enumerate(verdict.findings, 1)}
    return _template("recording").render(
        model=model,
        recording=recording,
        name=Path(recording.source).name,
        verdict=verdict,
        attention=sentences.attention(verdict),
        headline=sentences.headline(verdict, model.healthy),
        cause=sentences.cause(verdict),
        events=[(numbers.get(id(one), ""), one, _worded(one)) for one in verdict.sequence if id(one) not in left_out],
        left_out=len(left_out),
        exhibits=exhibits,
        not_drawn=max(len(verdict.findings) - evidence.MOST_ZOOMS, 0),
    )


def _worded(event: Finding) -> str:
    """A status change begins with the user's own name, whose letters stay as they are."""
    return sentences.phrase(event) if event.kind == STATUS else sentences.capital(sentences.phrase(event))


def _row(model: Model, file: str, recording: Recording, verdict: Verdict) -> dict[str, Any]:
    """Times are of the first finding. Without one, the clock is the trigger's or the start's."""
    first = verdict.findings[0] if verdict.findings else None
    clock = first.clock if first else recording.start if recording.trigger_time is None else recording.trigger
    return {
        "attention": sentences.attention(verdict),
        "file": file,
        "label": verdict.label,
        "confidence": round(verdict.confidence, 4),
        "cause": verdict.cause,
        "time": first and first.time,
        "clock": clock and clock.isoformat(timespec="milliseconds"),
        "from_trigger": first and first.from_trigger,
        "findings": len(verdict.findings),
        "verdict": sentences.headline(verdict, model.healthy),
    }


def _write_index(folder: Path, rows: list[dict[str, Any]], station: str) -> None:
    from hvdc_jax.report import tables

    failed, judged = ([row for row in rows if ("error" in row) == is_failed] for is_failed in (True, False))
    # Of the findings the surest comes first, and of the clean verdicts the least sure.
    judged.sort(
        key=lambda row: (
            sentences.ATTENTION.index(row["attention"]),
            row["confidence"] * (-1 if row["findings"] else 1),
        )
    )
    judged = [row | {"rank": rank} for rank, row in enumerate(judged, 1)]
    totals = collections.Counter(row["attention"] for row in [*judged, *failed])
    shared = os.path.commonprefix([row["file"] for row in rows])  # noqa: RUF071
    place = shared[: shared.rfind(os.sep) + 1]
    index = _template("index").render(station=station, place=place, rows=judged, failed=failed, totals=totals)
    _write(folder / _INDEX, index)
    table = pd.DataFrame([*judged, *failed], columns=_COLUMNS)
    table[["rank", "findings"]] = table[["rank", "findings"]].astype("Int64").astype("string").fillna("")
    # With the byte-order mark, a spreadsheet reads names in any alphabet.
    _write(folder / _TABLE, "\ufeff" + tables.as_csv(table))


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("hvdc_jax.report", "."), autoescape=True)
    return environment.get_template(f"{name}.html.jinja")


def _write(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_bytes(storable(text).encode())


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(max(len(_MARK), len(_TABLE_MARK))).startswith((_MARK, _TABLE_MARK))
