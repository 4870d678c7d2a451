"""Only what we wrote is replaced, by its own kind, and an output that cannot be written is refused at once."""

import importlib
import os
import shutil
import stat
import sys
from pathlib import Path

import h5py
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hvdc_jax as hj
from hvdc_jax.report import page
from hvdc_jax.report.sections import Section
from hvdc_jax.study.outputs import LIST
from tests.toys import recording, three_phase, write_csv

FORMAT_1 = Path(__file__).with_name("format_1")
DATA = three_phase(per_class=4, samples=40)
STUDY = {"methods": "softmax", "test_proportions": 0.25, "repeats": 1, "progress": False}
USERS_FILES = [
    "notes.txt",
    ".partial-draft/notes.txt",
    "figures/mine.png",
    "figures/paper/accuracy.png",
    "tables/mine.csv",
    "checkpoints/mine.pt",
    "checkpoints/softmax/test_0.25/repeat_00/notes.txt",
    "fits/softmax/test_0.25/repeat_07.npz",
    "robustness/mine.csv",
    "robustness/sample_rate_500/notes.txt",
]


@pytest.fixture(scope="module")
def model():
    return hj.Model.load(FORMAT_1 / "model")


@pytest.fixture(autouse=True)
def short_report(monkeypatch):
    def sections(results, by):
        scores = results.table[["method", "accuracy", "test_records"]]
        yield Section("Accuracy", "", {"accuracy": Figure((1, 1))}, {"scores": scores})

    monkeypatch.setattr(page, "sections", sections)


@pytest.fixture
def writers(model):
    return {
        "data.h5": DATA.save,
        "model": model.save,
        "map.csv": hj.ChannelMap.of({"Ia": "Ib"}).save,
        "model.onnx": lambda path, overwrite: hj.export(model, path, overwrite),
        **dict.fromkeys(("plot.png", "plot.pdf", "plot.svg"), lambda *target: hj.plot(recording(DATA, 0), *target)),
    }


@pytest.fixture(scope="module")
def stressed_study(tmp_path_factory):
    results = hj.sweep(DATA, **STUDY, workdir=tmp_path_factory.mktemp("study"))
    hj.robustness(results, sample_rates=[500], progress=False)
    return results.workdir


@pytest.fixture(params=[1, 2])
def study(request, stressed_study, tmp_path):
    """A study with its report, in each format version."""
    folder = shutil.copytree(FORMAT_1 / "sweep" if request.param == 1 else stressed_study, tmp_path / "study")
    if request.param == 1:
        plant(folder, ["report.html", "figures/accuracy.png", "tables/scores.csv", "tables/confusion_cnn_0.25.tex"])
    else:
        hj.write_report(folder)
    return folder


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return dict.fromkeys(names, b"mine")


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name not in (".lock", LIST))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_an_output_replaces_its_own_kind_and_no_other(writers, tmp_path):
    for name, write in writers.items():
        write(tmp_path / name, False)
        with pytest.raises(hj.InputError, match="--overwrite"):
            write(tmp_path / name, False)
        write(tmp_path / name, True)
    write_csv(tmp_path / "trip.csv", DATA.signals[0])
    h5py.File(tmp_path / "foreign.h5", "w").close()
    Figure((1, 1)).savefig(tmp_path / "foreign.png")
    (tmp_path / "paper.pdf").write_bytes(b"%PDF-1.5\n" + (tmp_path / "plot.pdf").read_bytes())
    plant(tmp_path, ["model.json", "foreign.onnx", ".git/HEAD"])
    before = contents(tmp_path)
    for name, write in writers.items():
        for other in [tmp_path, tmp_path / "model" / "model.json", *tmp_path.iterdir()]:
            if other.name != name and not (other.stem == "plot" and name.startswith("plot")):
                with pytest.raises(hj.InputError, match=r"not replaced|is a folder|name ends in"):
                    write(other, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_is_replaced_among_a_users_files(tmp_path, monkeypatch, model, version):
    folder = tmp_path / "project"
    shutil.copytree(FORMAT_1 / "model", folder) if version == 1 else model.save(folder)
    mine = plant(folder, [".git/HEAD", "data.h5", "checkpoint/notes.txt", "checkpoint/state/d/notes.txt"])
    new = hj.Model.load(FORMAT_1 / "locator")
    assert hj.Model.load(folder).method.name == "rocket"
    old = {name for name in contents(folder) if "/d/" in name} - mine.keys()
    monkeypatch.chdir(folder)
    new.save(".", overwrite=True)
    assert hj.Model.load(".").method.name == "locator"
    assert mine.items() <= contents(folder).items() and old and not old & contents(folder).keys()


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
def test_permissions_are_kept(writers, study, tmp_path):
    for name, write in writers.items():
        write(tmp_path / name, False)
    modes = {tmp_path / name: 0o750 if name == "model" else 0o640 for name in writers}
    modes |= dict.fromkeys([tmp_path / "model/model.json", study / "records.h5", study / "results.csv"], 0o600)
    for path, mode in modes.items():
        path.chmod(mode)
    for name, write in writers.items():
        write(tmp_path / name, True)
    hj.sweep(DATA, **STUDY, workdir=study, overwrite=True)
    assert {path: stat.S_IMODE(path.stat().st_mode) for path in modes} == modes


def test_no_output_is_made_in_a_folder_that_windows_keeps_for_its_owner(writers, tmp_path, monkeypatch):
    """There `os.mkdir` gives mode 0o700 an owner-only access list, and a file that moves out takes it along."""
    mkdir, replace, rename, private, moved = os.mkdir, os.replace, os.rename, [], []

    def make(path, mode=0o777, **options):
        private.extend([Path(path)] * (mode == 0o700))
        mkdir(path, mode, **options)

    def watched(move):
        return lambda source, target, **options: (moved.append((source, target)), move(source, target, **options))[1]

    monkeypatch.setattr(os, "mkdir", make)
    monkeypatch.setattr(os, "replace", watched(replace))
    monkeypatch.setattr(os, "rename", watched(rename))
    for name, write in writers.items():
        write(tmp_path / name, False)
    hj.write_report(hj.sweep(DATA, **STUDY, workdir=tmp_path / "study"))
    sources = [Path(source) for source, target in moved if Path(target).is_relative_to(tmp_path)]
    assert len(sources) > 10 and not any(source.is_relative_to(folder) for source in sources for folder in private)


def test_a_sweep_replaces_the_whole_study_and_none_of_a_users_files(study):
    mine = plant(study, USERS_FILES)
    theirs = shutil.copytree(FORMAT_1 / "sweep", study / "robustness" / "my_study_2")
    mine |= {f"robustness/my_study_2/{name}": content for name, content in contents(theirs).items()}
    hj.sweep(DATA, **STUDY, seed=1, workdir=study, overwrite=True)
    left = contents(study)
    assert mine.items() <= left.items() and hj.evaluate_sweep(study)["agrees"].all()
    ours = {name for name in left.keys() - mine.keys() if not name.startswith("checkpoints/softmax/")}
    assert ours == {"study.json", "records.h5", "results.csv", "fits/softmax/test_0.25/repeat_00.npz"}
    assert not (study / "replaced").exists()


@pytest.mark.parametrize(
    "names",
    [["study.json", "figures/a.png"], ["records.h5"], ["report.html"], ["fits/softmax/test_0.25/repeat_00.npz"]],
)
def test_a_sweep_takes_the_place_of_no_foreign_file(tmp_path, names):
    mine = plant(tmp_path, names)
    with pytest.raises(hj.InputError, match=names[0]):
        hj.sweep(DATA, **STUDY, workdir=tmp_path, overwrite=True)
    assert contents(tmp_path) == mine


def test_a_users_own_study_named_replaced_stays(study):
    shutil.copytree(FORMAT_1 / "sweep", study / "replaced")
    before = contents(study)
    with pytest.raises(hj.InputError, match="has replaced"):
        hj.sweep(DATA, **STUDY, workdir=study, overwrite=True)
    assert contents(study) == before


def test_a_replacement_in_which_every_fit_diverged_keeps_the_old_study(study):
    before = contents(study)
    wild = {"methods": "cnn", "settings": {"cnn": {"learning_rate": 1e9, "epochs": 5}}}
    with pytest.raises(hj.InputError, match="Every fit diverged"):
        hj.sweep(DATA, **STUDY | wild, workdir=study, overwrite=True)
    assert contents(study) == before and not (study / "replaced").exists()


def test_a_report_replaces_only_its_own_files(study, tmp_path, caplog):
    hj.write_report(study)
    assert "accuracy" in (study / "tables/scores.csv").read_text() and not caplog.text
    paper = tmp_path / "paper"
    mine = plant(paper, ["figures/accuracy.png"])
    hj.write_report(study, paper)
    mine |= plant(paper, ["tables/scores.tex"])  # An edit of ours.
    hj.write_report(study, paper)
    assert mine.items() <= contents(paper).items() and "scores.tex is not as hvdc_jax wrote it" in caplog.text
    plant(paper, ["report.html"])
    with pytest.raises(hj.InputError, match="not replaced"):
        hj.write_report(study, paper)


def test_tables_that_are_open_in_excel_end_no_sweep(study, monkeypatch, caplog):
    replace, opened = os.replace, {study / "results.csv", study / "tables" / "scores.csv"}

    def as_on_windows(source, target):
        if opened & {Path(source), Path(target)}:
            raise PermissionError(13, "The file is being used by another process")
        replace(source, target)

    other = STUDY | {"test_proportions": 0.5, "workdir": study}
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", as_on_windows)
        hj.write_report(hj.sweep(DATA, **other, overwrite=True))
    assert all(f"{file} is open in another program" in caplog.text for file in opened)
    hj.write_report(hj.sweep(DATA, **other))
    assert all(pd.read_csv(file)["test_records"].tolist() == [6] for file in opened)


@pytest.mark.parametrize("cause", ["under a file", "long name", "no permission"])
@pytest.mark.parametrize(
    "words",
    [
        "simulate --config=demo --out",
        "import --source=absent --out",
        "train --config=demo --out",
        "sweep --config=demo --workdir",
        "export --model=absent --out",
        "inspect absent.csv --plot",
        "diagnose --model=absent trip.csv --plot",
    ],
)
def test_an_unwritable_output_is_refused_before_any_work(tmp_path, monkeypatch, words, cause):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "trip.csv", DATA.signals[0])
    out = {"under a file": "trip.csv/out.png", "long name": f"new/{'x' * 300}.png", "no permission": "out.png"}[cause]
    name, *flags = f"{words}={out}".split()
    module = importlib.import_module(f"hvdc_jax.experiments.{name}")
    monkeypatch.setattr("hvdc_jax.plants.scenarios.simulate", lambda *_: pytest.fail("It began the work."))
    arguments = module.COMMAND.flags(["hvdc-jax", *flags])[1:]
    if cause == "no permission":
        monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(hj.InputError, match="cannot be written"):
        module.main(arguments)
    assert list(tmp_path.iterdir()) == [tmp_path / "trip.csv"]
