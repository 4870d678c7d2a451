"""Names that mean something to HTML, a spreadsheet, LaTeX, Matplotlib or a file system, from import to verdict."""

import json
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import hvdc_jax as hj
from tests.commands import run
from tests.toys import three_phase

LABELS = ("<script>", "=1+1", "../x $x^$ a_b%")
CHANNELS = ("@$\\oops$", "<b>../x", "_a%")
UNIT = "$^$<u>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds the recordings, their data set and a model."""
    folder = tmp_path_factory.mktemp("text") / "Süd 换流站 50% #$x"
    folder.mkdir()
    toy = three_phase(per_class=10, samples=80, labels=LABELS)
    files = [f"=$x^$ é%{number}.npz" for number in range(len(toy))]
    for file, signals in zip(files, toy.signals, strict=True):
        np.savez(folder / file, signals=signals, fs=1000, channels=CHANNELS, units=[UNIT] * 3)
    pd.DataFrame({"file": files, "label": toy.labels, "../<i>": "=2"}).to_csv(folder / "list.csv", index=False)
    hj.import_recordings(folder / "list.csv", healthy=LABELS[0]).save(folder / "données.h5")
    hj.train(hj.Dataset.load(folder / "données.h5"), method="softmax").save(folder / "modèle 1")
    return folder


def drawn(draw, path):
    """The texts in a plot."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        draw(path)
    return " ".join(ElementTree.parse(path).getroot().itertext())


@pytest.mark.parametrize("name", ["=$x^$ é%0.npz", "données.h5", "modèle 1"])
def test_inspect(folder, name):
    rows = hj.describe(folder / name)["channels"]
    assert [(row["channel"], row["unit"]) for row in rows] == [(channel, UNIT) for channel in CHANNELS]
    text = drawn(lambda path: hj.plot(folder / name, path), folder / f"{name}.svg")
    assert all(f"{channel} ({UNIT})" in text for channel in CHANNELS)


def test_the_plot_of_a_verdict(folder):
    model = hj.Model.load(folder / "modèle 1")
    verdict = model.diagnose(hj.read_recording(folder / "=$x^$ é%2.npz"))
    assert verdict.label == LABELS[2]
    assert LABELS[2] in drawn(lambda path: hj.plot_verdict(model, verdict, path), folder / "verdict.svg")


def test_diagnose_names_its_plots_inside_their_folder(folder):
    before = set(folder.parent.rglob("*"))
    files = ["=$x^$ é%1.npz", "=$x^$ é%2.npz"]
    done = run("diagnose", "--model=modèle 1", *files, "--plot=vues 1", "--json", cwd=folder)
    assert [json.loads(line)["label"] for line in done.stdout.splitlines()] == list(LABELS[1:])
    new = {path.relative_to(folder).as_posix() for path in set(folder.parent.rglob("*")) - before}
    assert new == {"vues 1", "vues 1/1_=$x^$ é%1.png", "vues 1/2_=$x^$ é%2.png"}


def test_a_model_is_saved_in_a_folder_with_brackets(folder):
    hj.Model.load(folder / "modèle 1").save(folder / "bay [1]" / "model")
    assert hj.Model.load(folder / "bay [1]" / "model").channels == CHANNELS


def test_sweep_and_report(folder):
    data, workdir = hj.Dataset.load(folder / "données.h5"), folder / "étude 1"
    settings = {"softmax": {"max_correlation": 0.3}}
    hj.sweep(data, ["softmax"], [0.3], 1, settings=settings, workdir=workdir, progress=False)
    page = hj.write_report(workdir).read_text("utf-8")
    assert not any(tag in page for tag in ("<script>", "<b>", "<u>", "<i>")) and "&lt;b&gt;../x" in page
    assert all(path.relative_to(workdir).as_posix().isascii() for path in workdir.rglob("*"))
    pairs = workdir / "tables" / "correlated_pairs.csv"
    assert set(pd.read_csv(pairs).iloc[:, :2].to_numpy().flat) == {f"'{CHANNELS[0]}", *CHANNELS[1:]}
    assert r"@\$\textbackslash{}oops\$" in pairs.with_suffix(".tex").read_text("utf-8")
