"""Files that format version 1 wrote. They are never written again, and every release must open them."""

from pathlib import Path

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
