"""report.html, with its figures and tables as files beside it."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2

from hvdc_jax.data.splits import column_of
from hvdc_jax.errors import InputError
from hvdc_jax.files import PathLike, as_path, check_output, check_writable, staged
from hvdc_jax.report import drawing, latex, published, tables, winner
from hvdc_jax.report.sections import sections
from hvdc_jax.settings import like
from hvdc_jax.study.folder import SweepFolder, load_results
from hvdc_jax.study.outputs import PAGE, Outputs, is_report
from hvdc_jax.study.results import Results, planned_keys


def write_report(study: Results | PathLike, folder: PathLike | None = None, *, by: Sequence[str] | str = ()) -> Path:
    """Writes report.html, figures/ and tables/, by default into the sweep's own folder. Returns the page's path.

    The score is broken down by each column of `meta` in `by`.
    """
    results = study if isinstance(study, Results) else load_results(study)
    if (target := results.workdir if folder is None else as_path(folder, "The report's folder")) is None:
        raise InputError("This study has no workdir. Give the folder to write the report to.")
    columns = like(("",), by, "by")
    for column in columns:
        column_of(results.data, column)
    check_writable(target)
    if target != results.workdir:
        check_output(target / PAGE, True, "report", is_report)
    outputs, shown = Outputs(target), []
    with drawing.style():
        for section in sections(results, columns):
            images = {}
            for name, figure in section.figures.items():
                outputs.write(f"figures/{name}.png", image := drawing.rendered(figure, ".png"))
                figure.set_layout_engine("none")  # The layout is settled, and working it out is the slow part.
                outputs.write(f"figures/{name}.pdf", drawing.rendered(figure, ".pdf"))
                images[name] = base64.b64encode(image).decode(), drawing.screen_width(figure)
            for name, table in {**section.tables, **section.files_only}.items():
                outputs.write(f"tables/{name}.csv", tables.as_csv(table).encode())
                outputs.write(f"tables/{name}.tex", latex.tabular(table).encode())
            grids = [(tables.headings(table), tables.cells(table)) for table in section.tables.values() if len(table)]
            shown.append({"title": section.title, "text": section.text, "images": images, "tables": grids})
    stored = results.workdir and SweepFolder(results.workdir).description()
    environment = jinja2.Environment(loader=jinja2.PackageLoader("hvdc_jax.report", "."), autoescape=True)
    page = environment.get_template("report.html.jinja").render(
        title=published.title_of(results),
        winner=winner.summary(results),
        sections=shown,
        data=results.data,
        config=results.config,
        finished=len(results.fits),
        planned=len(planned_keys(results.config)),
        diverged=int(results.table["diverged"].sum()),
        record=json.dumps(stored or results.config, indent=1, ensure_ascii=False),
    )
    with staged(target / PAGE) as draft:
        draft.write_text(page, "utf-8")
    return target / PAGE
