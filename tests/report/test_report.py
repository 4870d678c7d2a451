import dataclasses
import re

import pandas as pd
import pytest

import hvdc_jax as hj
from hvdc_jax.report import tables
from tests.toys import three_phase

LABELS = ("<script>alert(1)</script>", "=1+1", "a_b% $x^$ \\ ../x")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    toy = three_phase(per_class=16, samples=80, labels=LABELS)
    data = hj.Dataset.from_arrays(toy.signals, toy.labels, 1000, ("_a", "@b", "<i>$"), healthy=LABELS[0])
    workdir, settings = tmp_path_factory.mktemp("report"), {"softmax": {"max_correlation": 0.3}}
    results = hj.sweep(data, ["softmax", "cnn"], [0.2, 0.5], 2, settings=settings, workdir=workdir, progress=False)
    hj.write_report(workdir)
    return results


def test_the_page_stands_alone_and_every_figure_and_table_is_a_file(results):
    page = (results.workdir / "report.html").read_text("utf-8")
    images = list((results.workdir / "figures").glob("*.png"))
    assert {
        "accuracy",
        "detection",
        "confusion_0.2",
        "standard_deviation",
        "time",
        "tsne",
        "correlation",
    } <= {path.stem for path in images}
    assert re.findall(r'src="([^,]*)', page) == ["data:image/png;base64"] * len(images)
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in images)
    scores = pd.read_csv(results.workdir / "tables" / "scores.csv")
    assert scores["accuracy (%)"].tolist() == pytest.approx((100 * results.summary()["accuracy"]).tolist())
    assert "paper" not in page and "simulated" not in page


def test_users_text_stays_text(results):
    page = (results.workdir / "report.html").read_text("utf-8")
    assert "<script" not in page and "<i>" not in page and "&lt;script&gt;" in page
    counts = results.workdir / "tables" / "confusion_cnn_0.5.csv"
    assert pd.read_csv(counts).iloc[:, 0].tolist() == [LABELS[0], "'=1+1", LABELS[2]]
    assert r"a\_b\% \$x\textasciicircum{}\$ \textbackslash{} ../x" in counts.with_suffix(".tex").read_text("utf-8")


def test_the_papers_figures_stand_beside_their_own_method_and_proportion(results):
    simulated = dataclasses.replace(results, data=dataclasses.replace(results.data, scenario="mmc_paper"))
    assert tables.scores(simulated)["paper's accuracy (%)"].tolist() == [99.5, 98.9, 97.6, 96.3]
