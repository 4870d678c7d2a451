"""The manual's walk-throughs, run as they are printed."""

import doctest
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import hvdc_jax as hj
from hvdc_jax.methods import table
from hvdc_jax.training import scg
from tests.commands import ROOT, blocks, run
from tests.toys import three_phase, write_csv


def run_python(page, count=None):
    names = {"__name__": "example"}
    exec(compile("\n".join(blocks(page, "python")[:count]), page, "exec"), names)
    return names


def test_from_a_folder_of_files_to_a_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = three_phase(per_class=6, aligned=False)
    for row, label in enumerate(data.labels):
        write_csv(Path("records", label, f"run_{row:02d}.csv"), data.signals[row])
    write_csv(Path("trip.csv"), three_phase(aligned=False, seed=1).signals[2])
    # Two repeats, of the methods that the next steps compile anyway. The others have tests of their own.
    shorter = "sweep --config.repeats=2 --config.methods=blend,softmax"
    lines = "".join(blocks("docs/own-data.md", "sh")).replace("sweep", shorter).splitlines()
    *_, one, every = (run(*shlex.split(line)[1:]).stdout for line in lines)
    assert one.splitlines()[1].split()[:2] == ["trip.csv", "b_sag"]
    verdicts = [json.loads(line) for line in every.splitlines()]
    assert [verdict["label"] for verdict in verdicts] == sorted(data.labels)
    assert all(Path(name).stat().st_size for name in ("mine.png", "trip.png", "runs/mine/report.html"))
    names = run_python("docs/own-data.md")
    assert names["verdict"].label == "b_sag" and len(names["scores"]) == 3
    for path, kind in {"trip.csv": "recording", "mine.h5": "data set", "model": "model", "runs/mine": "sweep"}.items():
        assert hj.describe(path)["kind"] == kind
        hj.plot(path, f"{kind}.png")
        assert Path(f"{kind}.png").read_bytes().startswith(b"\x89PNG")


def test_adding_a_module_to_a_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(table, "METHODS", dict(table.METHODS))
    three_phase(aligned=False).save("mine.h5")
    assert run_python("docs/own-method.md", 1)["results"].summary().set_index("method")["accuracy"]["tiny"] > 0.9
    assert hj.evaluate_sweep("runs/tiny")["agrees"].all()


def test_the_plants_examples(monkeypatch):
    """At a size that takes no time, since the scenarios have tests of their own."""
    sizes = []

    def count(_, labels, outside=0):
        sizes.append(len(labels) + outside)
        return three_phase(per_class=1)

    for module in "scenario", "field":
        monkeypatch.setattr(f"hvdc_jax.plants.mmc.{module}.simulate_labels", count)
    run_python("docs/mmc-plant.md")
    assert sizes == [700, 35, 1400, 301]


def test_the_first_screens_verdict(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert blocks("README.md", "toml")[0] == Path("examples/north.toml").read_text()
    line = blocks("README.md", "sh")[0].splitlines()[1]
    assert run(*shlex.split(line, comments=True)[1:]).stdout.splitlines()[1].split()[1] == "b_lower"
    assert run_python("docs/station.md")["verdict"].findings[0].switch == "T2"


def test_the_story_of_a_trip(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert run_python("docs/trips.md")["verdict"].cause == "inside" and Path("pages/1_trip.html").is_file()
    run(*shlex.split(blocks("docs/trips.md", "sh")[0].splitlines()[1])[1:])


def test_the_example_config(tmp_path):
    (tmp_path / "mine.py").write_text(blocks("docs/reference.md", "python")[0])
    assert hj.load_config(str(tmp_path / "mine.py")).settings.ae_dnn.hidden == (250, 50)


def test_docstring_examples():
    assert tuple(doctest.testmod(scg)) == (0, 1)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
