"""A sweep that is killed, interrupted or short of disk, and folders that are damaged or old."""

import dataclasses
import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.study.folder import SweepFolder
from tests.study import processes
from tests.study.processes import Sweep, assert_same
from tests.toys import three_phase

FORMAT_1 = Path(__file__).parents[1] / "format_1" / "sweep"
OLD_STUDY = {"methods": ["softmax", "drncnn"], "test_proportions": 0.25, "repeats": 1, "progress": False}
OLD_SETTINGS = {"widths": (4, 4), "dense": 4}


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "toy.h5"
    three_phase(per_class=8, samples=40).save(path)
    return [f"--data={path}", "--config.methods=softmax", "--config.test_proportions=0.25,0.5", "--config.repeats=40"]


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    Sweep(*flags, f"--workdir={workdir}").wait()
    return hj.load_results(workdir)


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "old")


def test_killed_at_20_random_moments_it_ends_as_an_unbroken_one(flags, unbroken, tmp_path):
    """Only file operations change what a kill leaves behind, so the moments are drawn among those."""
    fits = []
    for draw in np.random.default_rng(0).integers(1, 120, 20).tolist():
        moment = draw + (fits[-1] if fits else 0)  # Resuming opens each finished fit.
        sweep = Sweep(
            *flags, f"--workdir={tmp_path}", before=(processes.at_file_operation, moment, tmp_path, processes.die)
        )
        assert "Error" not in sweep.wait(None) and sweep.process.exitcode != 0
        fits.append(len(list(tmp_path.glob("fits/*/*/repeat_*.npz"))))
    assert len(set(fits)) > 5, fits
    Sweep(*flags, f"--workdir={tmp_path}").wait()
    assert_same(hj.load_results(tmp_path), unbroken)
    assert hj.evaluate_sweep(tmp_path)["agrees"].all() and not list(tmp_path.rglob(".partial-*"))


def test_ctrl_c_says_how_to_resume(flags, unbroken, tmp_path):
    output = Sweep(*flags, f"--workdir={tmp_path}", before=(processes.at_fit, 4, processes.press_ctrl_c)).wait(130)
    assert "Run the same command again" in output and len(hj.load_results(tmp_path).table) == 3
    Sweep(*flags, f"--workdir={tmp_path}").wait()
    assert_same(hj.load_results(tmp_path), unbroken)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_leaves_the_old_study_in_place(flags, old):
    output = Sweep(*flags, f"--workdir={old}", "--overwrite", before=(processes.limit_files, 8000)).wait(1)
    assert output.startswith("Error") and len(output.splitlines()) <= 2
    assert_same(hj.load_results(old), hj.load_results(FORMAT_1))
    assert hj.evaluate_sweep(old)["agrees"].all() and not list(old.rglob(".partial-*"))


def test_a_second_process_is_refused(flags, old):
    with SweepFolder(old).locked():
        assert "Another process" in Sweep(*flags, f"--workdir={old}", "--overwrite").wait(1)


def test_an_old_folder_resumes_unless_a_setting_that_it_lacks_is_changed(old):
    description = json.loads((old / "study.json").read_text("utf-8"))
    del description["config"]["settings"]["drncnn"]["momentum"]  # As if that had been added since.
    (old / "study.json").write_text(json.dumps(description), "utf-8")
    (old / "fits/softmax/test_0.25/repeat_00.npz").unlink()
    data = hj.Dataset.load(old / "records.h5")
    with pytest.raises(hj.InputError, match=r"drncnn\.momentum was 0\.9, is now 0\.5"):
        hj.sweep(data, **OLD_STUDY, workdir=old, settings={"drncnn": OLD_SETTINGS | {"momentum": 0.5}})
    resumed = hj.sweep(data, **OLD_STUDY, workdir=old, settings={"drncnn": OLD_SETTINGS})
    stored = hj.load_results(FORMAT_1).table
    assert list(resumed.table) == list(stored) and resumed.table["accuracy"].equals(stored["accuracy"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: {"sample_rate": 2000.0}, "sample_rate was 1000.0, is now 2000.0"),
        (lambda data: {"labels": data.labels[[1, *range(1, 12)]]}, "other labels in records 0"),
        (lambda data: {"signals": data.signals[:, :30]}, "record length was 40, is now 30"),
        (lambda data: {"signals": data.signals + (np.arange(12) == 7)[:, None, None]}, "other samples in records 7"),
        (lambda data: {"meta": data.meta + 1}, "other values of run in meta"),
    ],
)
def test_it_names_what_differs_in_the_data(old, change, message):
    data = hj.Dataset.load(old / "records.h5")
    with pytest.raises(hj.InputError, match=f"the data differ: .*{message}"):
        hj.sweep(dataclasses.replace(data, **change(data)), **OLD_STUDY, workdir=old, settings={"drncnn": OLD_SETTINGS})


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("study.json", lambda text: text[:200], "study.json is damaged"),
        ("study.json", lambda text: b"[1]", "not a hvdc_jax sweep"),
        ("study.json", lambda text: b'{"name": "mine"}', "not a hvdc_jax sweep"),
        ("study.json", lambda text: text.replace(b'"repeats"', b'"rounds"'), "damaged: it lacks 'repeats'"),
        ("study.json", lambda text: text.replace(b'version": 1', b'version": 3'), "version 3.*Upgrade"),
        ("fits/softmax/test_0.25/repeat_00.npz", lambda content: content[:500], "repeat_00.npz is damaged.*Delete"),
        ("fits/softmax/test_0.25/repeat_00.npz", lambda content: pickle.dumps([1]), "repeat_00.npz is damaged"),
        ("records.h5", lambda content: content[:5000], "records.h5 .* damaged"),
    ],
)
def test_a_damaged_foreign_or_newer_folder_is_named(old, name, damage, message):
    (old / name).write_bytes(damage((old / name).read_bytes()))
    with pytest.raises(hj.InputError, match=message):
        hj.load_results(old)


def test_a_fit_that_may_not_be_read_is_not_called_damaged(old, monkeypatch):
    def refuse(file):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("zipfile.ZipFile", refuse)
    with pytest.raises(hj.InputError, match=r"npz cannot be read: .*Permission denied$"):
        hj.load_results(old)
