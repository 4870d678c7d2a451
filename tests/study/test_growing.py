"""Studies that grow, that leave out a column's values, and that are broken down by one."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import LeaveOneGroupOut

import hvdc_jax as hj
from hvdc_jax import runtime
from hvdc_jax.data.splits import splits_by
from hvdc_jax.methods import table
from hvdc_jax.study.folder import SweepFolder
from hvdc_jax.training import programs
from tests.study.processes import assert_same
from tests.toys import three_phase

DATA = three_phase(per_class=16, samples=80)
DATA.meta["site"], DATA.meta["load"] = np.repeat(list("dcba"), 12), np.linspace(0, 1, 48)
OTHER = dataclasses.replace(table.METHODS["softmax"], name="other")
QUIET = {"chunk_size": 2, "progress": False}


@pytest.fixture
def written(monkeypatch):
    """The keys of the fits that are saved."""
    keys, write = [], SweepFolder.write_fit
    monkeypatch.setattr(SweepFolder, "write_fit", lambda self, key, fit: (keys.append(key), write(self, key, fit)))
    return keys


def test_a_study_that_grew_equals_one_that_ran_at_once(tmp_path, written):
    hj.sweep(DATA, "softmax", 0.25, 2, workdir=tmp_path, **QUIET)
    assert len(hj.sweep(DATA, OTHER, 0.25, 2, workdir=tmp_path, **QUIET).table) == 4
    grown = hj.sweep(DATA, [OTHER, "softmax"], [0.5, 0.25], 3, workdir=tmp_path, **QUIET)
    assert len(written) == len(set(written)) == 12
    assert_same(grown, hj.sweep(DATA, ["softmax", OTHER], [0.25, 0.5], 3, **QUIET))
    assert_same(hj.sweep(DATA, "softmax", 0.5, 1, workdir=tmp_path, **QUIET), hj.load_results(tmp_path))
    assert len(written) == len(pd.read_csv(tmp_path / "results.csv")) == 12


def test_growing_refuses_other_settings_and_a_file_in_its_way(tmp_path):
    hj.sweep(DATA, "softmax", 0.25, 2, workdir=tmp_path, **QUIET)
    before = (tmp_path / "study.json").read_bytes()
    (tmp_path / "fits/softmax/test_0.25/repeat_02.npz").write_text("mine")
    for changes, message in [
        ({"settings": {"softmax": {"epochs": 5}}}, "epochs was 1000, is now 5"),
        ({"split_by": "site"}, "split_by was unset, is now site"),
        ({"repeats": 3}, r"repeat_02\.npz, which is not a study's"),
    ]:
        with pytest.raises(hj.InputError, match=message):
            hj.sweep(DATA, ["softmax", OTHER], 0.25, **{"repeats": 2} | changes, workdir=tmp_path, **QUIET)
    assert (tmp_path / "study.json").read_bytes() == before


def test_a_folder_of_format_1_grows_and_gains_checkpoints(tmp_path, written):
    old = shutil.copytree(Path(__file__).parents[1] / "format_1" / "sweep_of_ok", tmp_path / "old")
    hj.sweep(old / "records.h5", "softmax", 0.25, 3, workdir=old, all_checkpoints=True, progress=False)
    assert [key.repeat for key in written] == [1, 2]
    assert hj.evaluate_sweep(old)["agrees"].tolist() == [True] * 3 and hj.load_results(old).data.healthy is None


def test_each_value_is_left_out_in_turn(tmp_path):
    mislabelled = dataclasses.replace(
        DATA, labels=np.where(DATA.meta["site"] == "b", np.roll(DATA.labels, 1), DATA.labels)
    )
    results = hj.sweep(
        mislabelled, "softmax", split_by="site", workdir=tmp_path, settings={"softmax": {"epochs": 3}}, **QUIET
    )
    assert results.table["left_out"].tolist() == list("abcd")
    expected = LeaveOneGroupOut().split(DATA.labels, groups=DATA.meta["site"])
    assert [fit.test_rows.tolist() for fit in results.fits.values()] == [test.tolist() for _, test in expected]
    assert results.by("site").set_index("level")["accuracy"].to_dict() == {"a": 1, "b": 0, "c": 1, "d": 1}
    bands = results.by("load")
    assert bands["level"].tolist()[::4] == ["0 to 0.2", "0.8 to 1"] and bands["records"].sum() == len(DATA)
    assert_same(hj.load_results(tmp_path), results)


def test_no_twin_of_a_test_record_is_trained_on(caplog):
    sites = DATA.meta["site"].mask(DATA.meta.index == 47)
    data = dataclasses.replace(DATA, groups=(np.arange(48) + 1) // 2, meta=DATA.meta.assign(site=sites))
    for train, test in splits_by(data, "site"):
        assert not set(data.groups[train]) & set(data.groups[test]) and 47 in train and len(train) >= 34
    assert "span values of site" in caplog.text and "1 records have no site" in caplog.text


@pytest.mark.parametrize(("column", "message"), [("sight", "Did you mean 'site'"), ("load", "bands"), (3, "text")])
def test_a_column_that_cannot_split_is_refused(column, message, tmp_path):
    with pytest.raises(hj.InputError, match=message):
        hj.sweep(DATA, "softmax", split_by=column, workdir=tmp_path)
    assert not (tmp_path / "study.json").exists()


def test_threads_that_share_one_device_give_the_results_of_a_device_each(monkeypatch):
    expected, threads = hj.sweep(DATA, "softmax", 0.25, 3, **QUIET), runtime.threads()
    monkeypatch.setattr("jax.local_device_count", lambda: 1)
    monkeypatch.setattr("hvdc_jax.runtime.lanes", lambda: 2)
    monkeypatch.setattr("hvdc_jax.training.programs.mesh", lambda _, mesh=programs.mesh: mesh(1))
    calls = []
    monkeypatch.setattr("hvdc_jax.runtime.threads", lambda: (calls.append(1), threads)[1])
    assert_same(hj.sweep(DATA, "softmax", 0.25, 3, **QUIET), expected)
    assert calls
