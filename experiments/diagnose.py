"""Gives a verdict on each recording: a label, or "unknown" with the reason. A FILE may be a folder.

A file that cannot be read does not stop the others, but makes the exit status 1.

Examples:
  hvdc-jax diagnose --station=north.toml trip.cfg
  hvdc-jax diagnose --station=north.toml records/ --report=report
  hvdc-jax diagnose --model=model trip.cfg --plot=trip.png
  hvdc-jax diagnose --model=model records/ --channel_map=recorder.csv --json
"""

from pathlib import Path
from typing import TYPE_CHECKING

import hvdc_jax as hj
from hvdc_jax.errors import require
from hvdc_jax.experiments import cli
from hvdc_jax.report import images

if TYPE_CHECKING:
    from hvdc_jax.decision.verdict import Finding, Verdict

_ESTIMATE_WIDTH = 10

COMMAND = cli.Command(__doc__, arguments="FILE")
MODEL = COMMAND.model()
CHANNEL_MAP = COMMAND.text("channel_map", "A table that says which of the files' channels are the model's.")
READING = COMMAND.reading()
PLOT = COMMAND.text("plot", "Draw what decided: to this .png, .pdf or .svg file, or one PNG each into this folder.")
REPORT = COMMAND.text(
    "report", "A folder to write to: a page for each recording, and their ranking as index.html and index.csv."
)
PAGES = COMMAND.text("pages", "Which recordings get a page: all (the default), findings for those with any, or none.")
OVERWRITE = COMMAND.switch("overwrite", "Replace plots and pages that exist.")
JSON = COMMAND.switch("json", "Print JSON lines, not a table.")


def main(arguments: list[str]) -> int:
    from hvdc_jax.report import verdict_pages

    require(REPORT.value or not PAGES.value, "--pages is for a report. Add --report=DIR.")
    files, report = verdict_pages.recordings_in(arguments, REPORT.value), None
    if REPORT.value:
        report = verdict_pages.Report.planned(REPORT.value, files, PAGES.value or "all", OVERWRITE.value)
    plots = _plot_paths(files, Path(PLOT.value)) if PLOT.value else {}
    for plot in plots.values():
        images.check_target(plot, OVERWRITE.value)
    channel_map = hj.ChannelMap.of(CHANNEL_MAP.value, READING()["encoding"])
    model = MODEL()
    model.require_calibrated()
    widths = max(map(len, [*files, "file"])), max(len(str(label)) for label in [*model.classes, "unknown"])
    widths = widths if model.label_unit is None else (widths[0], _ESTIMATE_WIDTH)
    if not JSON.value:
        print(_line(widths, "file", "label", "confidence", "decided by (s)", "details and runners-up, or reason"))
    failed = False
    for file, verdict, error in verdict_pages.diagnose_each(model, files, channel_map, READING(), report):
        if verdict is None:
            failed = True
            cli.say(f"Error: {error}")
            if JSON.value:
                cli.print_rows([{"file": file, "label": None, "confidence": None, "error": error}], True)
            continue
        if JSON.value:
            cli.print_rows([{"file": file} | verdict.to_dict()], True)
        else:
            print(_line(widths, file, *_cells(verdict)), flush=True)
        if plots:
            hj.plot_verdict(model, verdict, plots[file], OVERWRITE.value)
    if report:
        cli.say(f"Wrote {report.folder / 'index.html'}")
    return int(failed)


def _plot_paths(files: list[str], target: Path) -> dict[str, Path]:
    is_image = target.suffix.lower() in images.SUFFIXES
    if len(files) == 1 and is_image:
        return {files[0]: target}
    # Numbered, since files in different folders may share a name.
    names = {file: f"{number:0{len(str(len(files)))}}_{Path(file).stem}" for number, file in enumerate(files, 1)}
    if is_image:
        return {file: target.with_stem(f"{target.stem}_{name}") for file, name in names.items()}
    return {file: target / f"{name}.png" for file, name in names.items()}


def _cells(verdict: "Verdict") -> tuple[str, str, str, str]:
    from hvdc_jax.report import sentences

    others = ", ".join(f"{label} {chance:.3f}" for label, chance in verdict.runners_up)
    if verdict.details:
        others = f"{sentences.details_text(verdict.details)}; {others}"
    confidence = f"{verdict.confidence:.3f}" if verdict.known else "-"
    return (
        str(verdict.label),
        confidence,
        f"{verdict.start:.3f} to {verdict.end:.3f}",
        "; ".join([(verdict.reason or others).removesuffix("; "), *_further(verdict)]),
    )


def _further(verdict: "Verdict") -> list[str]:
    """The sequence of events, and what was corrected or not checked."""
    from hvdc_jax.report import sentences

    return [
        *(f"at {_when(event)} {sentences.phrase(event)}" for event in verdict.sequence),
        *[f"cause: {verdict.cause}"] * bool(verdict.cause),
        *(f"note: {note}" for note in verdict.notes),
        *(f"not checked: {what}" for what in verdict.not_checked),
    ]


def _when(event: "Finding") -> str:
    clock = [event.clock.isoformat(" ", "milliseconds")] if event.clock else []
    also = clock if event.from_trigger is None else [*clock, f"trigger {1e3 * event.from_trigger:+.1f} ms"]
    return f"{event.time:.4f} s" + f" ({', '.join(also)})" * bool(also)


def _line(widths: tuple[int, int], file: str, label: str, confidence: str, span: str, rest: str) -> str:
    return f"{file:{widths[0]}}  {label:{widths[1]}}  {confidence:10}  {span:16}  {rest}"


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
