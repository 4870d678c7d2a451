"""Output for a paper and for a notebook."""

import dataclasses
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hvdc_jax as hj
from hvdc_jax.report import latex, tables, winner
from hvdc_jax.study.results import FitKey, FitResult
from tests.commands import blocks, run
from tests.toys import three_phase

DATA = three_phase(per_class=8, samples=60, aligned=False)
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is absent")


def compiled(folder, source):
    """LaTeX's log."""
    (folder / "paper.tex").write_text(source, "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-800:]
    return done.stdout.decode(errors="replace")


def study_with(accuracies):
    """Made-up results, from each method's accuracy by repeat."""
    rest = dict.fromkeys(("detection_accuracy", "precision", "recall", "train_accuracy", "window_accuracy"), 1.0)
    rest |= {"diverged": False, "test_records": 140, "train_records": 560}
    fits = {
        FitKey(method, 0.2, repeat): FitResult(rest | {"accuracy": value, "f1": value}, *[np.zeros(1)] * 4)
        for method, values in accuracies.items()
        for repeat, value in enumerate(values)
    }
    config = {"methods": list(accuracies), "test_proportions": [0.2], "repeats": len(fits) // len(accuracies)}
    return hj.Results(config, dataclasses.replace(DATA, scenario="dc_filter_paper"), fits, None)


def test_from_a_module_to_a_table_and_a_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataclasses.replace(DATA, meta=pd.DataFrame({"load": np.repeat([0.5, 1.0], 12)})).save("mine.h5")
    module, edit = blocks("docs/paper.md", "python")
    Path("tiny.py").write_text(module)
    baseline, own = map(shlex.split, blocks("docs/paper.md", "sh")[0].replace("\\\n", "").splitlines())
    run(*baseline[1:])
    assert "8/8 fits" in run(*own[1:]).stderr
    page = Path("runs/paper/report.html").read_text("utf-8")
    assert page.index("tiny is significantly better than softmax.") < page.index("<h2")
    assert re.search(r"tiny & 0\.2 & \d+\.\d\d\\,\$\\pm\$\\,\d", Path("runs/paper/tables/scores.tex").read_text())
    with pytest.raises(hj.InputError, match=r"needs the method 'tiny'.*--plugin"):
        hj.evaluate_sweep("runs/paper")
    run("evaluate", "--workdir=runs/paper", "--plugin=tiny.py")
    exec(edit, names := {})
    assert names["figure"].get_figwidth() == 3.4 and Path("load.pdf").read_bytes().startswith(b"%PDF")
    assert len({bars[0].get_marker() for bars in names["figure"].axes[0].containers}) == 2
    if shutil.which("pdflatex"):
        assert "Overfull" not in compiled(tmp_path, blocks("docs/paper.md", "latex")[0])


@needs_latex
def test_tables_compile_within_the_width_that_they_claim(tmp_path):
    results = study_with(dict.fromkeys(("drncnn", "drncnn_plain"), (1.0, 0.9)))
    names = [f"[{k}] (WM) <a_b> 50% $x^$ \\ #& " * (1 + k % 2) for k in range(12)]
    awkward = pd.DataFrame(np.full((12, 12), -12345), columns=names).assign(**{"(true)": names}).iloc[:, ::-1]
    texts = [latex.tabular(one) for one in (tables.scores(results), tables.other_scores(results), awkward)]
    assert ["table*" in text.splitlines()[0] for text in texts] == [False, True, True]
    body = "".join(f"\\hsize={500 if 'table*' in text else 245}pt\\noindent\n{text}\\par\n" for text in texts)
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\parindent=0pt\begin{{document}}{body}\end{{document}}"
    assert "Overfull \\hbox" not in compiled(tmp_path, source)


def test_the_report_says_who_won_and_whether_significantly():
    wobble = np.tile([0.01, -0.01], 5)
    scores = {"poor": 0.6 + wobble, "best": 0.9 + wobble, "near": 0.895 - wobble}
    text = winner.summary(study_with(scores))
    assert text.startswith("best has the best mean accuracy, 90 % over 10 splits.")
    assert "is not significantly better than near." in text and "is significantly better than poor." in text
    assert "takes 7 splits" in winner.summary(study_with({name: values[:4] for name, values in scores.items()}))
    assert winner.summary(study_with({"a": [1.0] * 6, "b": [1.0] * 6})).startswith("a, b tie for")


def test_a_notebook_gets_figures_and_tables():
    labels = np.where(DATA.labels == "a_sag", "<b>", DATA.labels)
    data = dataclasses.replace(
        DATA, labels=labels, meta=pd.DataFrame({"onset": np.where(labels == "<b>", 0.02, np.nan)})
    )
    figure = hj.plot(data)
    assert isinstance(figure, Figure) and figure._repr_png_()[0].startswith(b"\x89PNG")
    assert [panel.get_ylabel() for panel in figure.axes] == ["A"] * 3
    assert [[line.get_xdata()[0] for line in panel.lines[3:]] for panel in figure.axes] == [[0.02], [], []]
    verdict = hj.Verdict(
        "<b>", 0.9, (("x", 0.1),), "", 0, 1, np.zeros(1), 0, findings=(hj.Finding("fault", 0, 1, "<b>"),)
    )
    for page in (data._repr_html_(), verdict._repr_html_(), study_with({"<b>": [1.0]})._repr_html_()):
        assert "<table" in page and "&lt;b&gt;" in page and "<b>" not in page
