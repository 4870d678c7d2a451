import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest

import hvdc_jax as hj
from hvdc_jax.study.folder import SweepFolder
from tests.study.processes import assert_same
from tests.toys import three_phase

DATA = three_phase(per_class=16, samples=80)
STUDY = {
    "methods": ["softmax", "cnn"],
    "test_proportions": [0.25, 0.5],
    "repeats": 3,
    # The paper's 30 epochs are only 60 to 90 steps on so few records, which leaves the loss near that of guessing.
    "settings": {"cnn": {"epochs": 120}},
    "chunk_size": 2,
    "progress": False,
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return hj.sweep(DATA, **STUDY, workdir=tmp_path_factory.mktemp("sweep") / "my study é")


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.workdir, tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_the_folder_holds_the_table_and_every_method_had_the_same_splits(finished):
    pd.testing.assert_frame_equal(pd.read_csv(finished.workdir / "results.csv"), finished.table)
    assert len(finished.table) == 12 and finished.table["accuracy"].min() > 0.9
    for key, fit in finished.fits.items():
        np.testing.assert_array_equal(fit.test_rows, finished.fits[key._replace(method="cnn")].test_rows)
        assert fit.scores["accuracy"] == np.mean(fit.predictions == DATA.targets[fit.test_rows])
    assert_same(hj.load_results(finished.workdir), finished)


def test_the_same_seed_gives_the_same_results_and_another_does_not(finished):
    assert_same(hj.sweep(DATA, **STUDY), finished)
    other = hj.sweep(DATA, **STUDY, seed=1)
    assert all(not np.array_equal(fit.test_rows, other.fits[key].test_rows) for key, fit in finished.fits.items())


def test_a_path_serves_as_the_data_and_a_wrong_argument_is_named(finished, copy):
    assert_same(hj.sweep(str(copy / "records.h5"), **STUDY, workdir=copy), finished)
    for function in (hj.load_results, hj.write_report, hj.robustness):
        for wrong in (None, DATA, DATA.signals, copy / "records.h5"):
            with pytest.raises(hj.InputError, match=r"must be a path|holds no study"):
                function(wrong)


def interrupt_after(monkeypatch, count):
    write, written = SweepFolder.write_fit, []

    def counting(self, key, fit):
        if len(written) == count:
            raise KeyboardInterrupt
        write(self, key, fit)
        written.append(key)

    monkeypatch.setattr(SweepFolder, "write_fit", counting)


def test_an_interrupted_study_resumes_without_repeating_a_fit(finished, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, 7)
        hj.sweep(DATA, **STUDY, workdir=tmp_path)
    assert len(pd.read_csv(tmp_path / "results.csv")) == 7
    interrupt_after(monkeypatch, 5)
    assert_same(hj.sweep(DATA, **STUDY, workdir=tmp_path), finished)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 4}, "another study: seed was 0, is now 4"),
        ({"settings": {"cnn": {"epochs": 2}}}, "settings.cnn.epochs was 120, is now 2"),
        ({"data": three_phase(per_class=16, samples=80, seed=1)}, "the data differ"),
        ({"data": dataclasses.replace(DATA, meta=DATA.meta.assign(onset=0.1))}, "other values of onset in meta"),
        ({"data": DATA.signals}, "from_arrays"),
        ({"data": None}, "from_arrays"),
        ({"methods": DATA.labels[:0]}, "methods is empty"),
        ({"methods": None}, "methods must be"),
        ({"settings": ["epochs"]}, "settings must be"),
        ({"workdir": 3}, "must be a path"),
        ({"hosts": 2}, "join_hosts"),
        ({"overwrite": True, "test_proportions": [0.2, 1.0]}, "between 0 and 1.*1.0"),
        ({"overwrite": True, "test_proportions": [20]}, "between 0 and 1"),
        ({"overwrite": True, "methods": ["cnn", "sofmax"]}, "Did you mean 'softmax'"),
        ({"overwrite": True, "repeats": 0}, "repeats must be at least 1"),
        ({"overwrite": True, "settings": {"cnn": {"epoch": 2}}}, "Did you mean 'epochs'"),
        ({"overwrite": True, "settings": {"cnn": {"epochs": 2.5}}}, "whole number"),
        ({"overwrite": True, "settings": {"cnn": {"stride": 0}}}, "stride must be positive"),
        ({"overwrite": True, "data": DATA.select([0, 1, 2, 3, 4])}, "class 'b_sag'"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_lost(copy, changes, message):
    before = contents(copy)
    with pytest.raises(hj.InputError, match=message):
        hj.sweep(**{"data": DATA, **STUDY, "workdir": copy} | changes)
    assert contents(copy) == before


def test_a_replaced_study_is_kept_until_the_new_one_is_whole(copy, finished, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, 1)
        hj.sweep(DATA, **STUDY, seed=1, workdir=copy, overwrite=True)
    assert_same(hj.load_results(copy / "replaced"), finished)
    hj.sweep(DATA, **STUDY, seed=1, workdir=copy)
    assert not (copy / "replaced").exists()


def test_a_users_own_files_and_a_busy_folder_are_left_alone(tmp_path, copy):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(hj.InputError, match=r"has results\.csv"):
        hj.sweep(DATA, **STUDY, workdir=tmp_path, overwrite=True)
    with SweepFolder(copy).locked(), pytest.raises(hj.InputError, match="Another process"):
        hj.sweep(DATA, **STUDY, workdir=copy)


def test_evaluate_agrees_until_a_score_is_changed(copy):
    assert hj.evaluate_sweep(copy)["agrees"].tolist() == [True] * 4
    table = pd.read_csv(copy / "results.csv")
    table.loc[0, "accuracy"] -= 0.01
    table.to_csv(copy / "results.csv", index=False)
    assert hj.evaluate_sweep(copy)["agrees"].tolist() == [False, True, True, True]


def test_a_diverged_fit_has_no_score(tmp_path):
    results = hj.sweep(DATA, "cnn", 0.5, 2, settings={"cnn": {"learning_rate": 1e4}}, workdir=tmp_path, progress=False)
    assert results.table["diverged"].all() and results.table["accuracy"].isna().all()
    assert "2 fits diverged" in hj.write_report(results).read_text("utf-8")
