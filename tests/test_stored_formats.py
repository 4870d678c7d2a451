"""Files that format version 1 wrote. They are never written again, and every release must open them."""

import shutil
from pathlib import Path

import h5py
import numpy as np

import hvdc_jax as hj
from tests.toys import arm_currents, recording, three_phase

FOLDER = Path(__file__).with_name("format_1")


def test_data_set():
    data = hj.Dataset.load(FOLDER / "sweep" / "records.h5")
    np.testing.assert_allclose(data.signals, three_phase(per_class=4, samples=40).signals, atol=1e-6)
    assert (data.channels, data.units, data.sample_rate, data.healthy) == (
        ("Ia", "Ib", "Ic"),
        ("A",) * 3,
        1000,
        "normal",
    )
    assert data.labels[:3].tolist() == ["normal", "a_sag", "b_sag"]
    assert data.groups.tolist() == data.meta["run"].tolist() == list(range(12))


def test_model():
    model, new = hj.Model.load(FOLDER / "model"), three_phase(per_class=1, samples=40, seed=1)
    np.testing.assert_allclose(model.predict_proba(new.signals), np.loadtxt(FOLDER / "probabilities.txt"), atol=2e-3)
    assert model.diagnose(recording(new, 1)).label == "a_sag"
    assert "reversed" in model.diagnose(recording(new, 1, values=new.signals[1] * [1, -1, 1])).reason


def test_sweep():
    assert hj.load_results(FOLDER / "sweep").table["method"].tolist() == ["softmax", "drncnn"]
    assert hj.evaluate_sweep(FOLDER / "sweep")["agrees"].tolist() == [True, True]


def test_arm_net():
    model, new = hj.Model.load(FOLDER / "arm_net"), arm_currents(per_class=1, seed=1)
    np.testing.assert_allclose(model.predict_proba(new.signals), np.loadtxt(FOLDER / "arm_net.txt"), atol=2e-3)
    verdict, watcher = model.diagnose(recording(new, 2)), hj.Monitor(model)
    assert (verdict.label, verdict.details["switch"]) == ("b_lower", new.meta["switch"][2])
    assert [alarm.label for alarm in watcher.step(watcher.start(), new.signals[2])[1]] == ["b_lower"]


def test_locator():
    model, new = hj.Model.load(FOLDER / "locator"), three_phase(per_class=1, samples=40, seed=1)
    np.testing.assert_allclose(model.predict_proba(new.signals), np.loadtxt(FOLDER / "locator.txt"), atol=2e-3)
    told = model.diagnose(recording(new, 1)).details
    assert told["section"] == "bank" and told["position_low"] <= told["position"] <= told["position_high"]
    assert told["position"] < 50


def test_positions_of_the_papers_filter_become_per_cent(tmp_path):
    data = hj.Dataset.load(FOLDER / "dc_filter_paper.h5")
    assert data.labels.tolist() == ["F105", "F119"]
    np.testing.assert_array_equal(data.meta["position"], [np.nan, 15])
    data.save(tmp_path / "again.h5")
    assert hj.Dataset.load(tmp_path / "again.h5").meta.equals(data.meta)


def test_a_sweep_that_knew_no_healthy_class_goes_on_without_one(tmp_path):
    old = shutil.copytree(FOLDER / "sweep_of_ok", tmp_path / "old")
    data, before = hj.Dataset.load(old / "records.h5"), hj.load_results(old)
    assert data.healthy == "ok" and before.data.healthy is None
    assert hj.evaluate_sweep(old)["agrees"].all()
    (old / "fits/softmax/test_0.25/repeat_00.npz").unlink()
    resumed = hj.sweep(data, "softmax", 0.25, 2, workdir=old, progress=False)
    assert resumed.table["accuracy"].equals(before.table["accuracy"])
    assert resumed.table["detection_accuracy"].isna().all() and hj.evaluate_sweep(old)["agrees"].all()


def test_a_data_set_with_two_healthy_names_opens(tmp_path):
    with h5py.File(shutil.copy(FOLDER / "sweep_of_ok" / "records.h5", tmp_path), "a") as file:
        file["labels"][0] = "healthy"
    assert hj.Dataset.load(tmp_path / "records.h5").healthy is None
