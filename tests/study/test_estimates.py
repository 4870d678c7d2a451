"""Labels that are numbers to estimate, from a manifest to a verdict."""

import dataclasses

import numpy as np
import onnxruntime
import pytest
from sklearn import metrics

import hvdc_jax as hj
from hvdc_jax.decision.estimates import EstimateRule
from tests.toys import recording, three_phase, write_csv


def line_faults(count, seed):
    """A fault current that rises more slowly, and less far, the further off the fault is."""
    rng, time = np.random.default_rng(seed), np.arange(40) / 1000
    distance = rng.uniform(10, 300, (count, 1)).round(1)
    current = 500 / (20 + 0.1 * distance) * (1 - np.exp(-time / (0.002 + 4e-5 * distance)))
    signals = current + rng.normal(0, 0.2, current.shape)
    return hj.Dataset.from_arrays(signals, distance[:, 0], 1000, ["Idc"], "kA", label_unit="km")


DATA, NEW = line_faults(60, seed=0), line_faults(192, seed=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("estimates") / "model"
    hj.train(DATA, settings={"kernels": 8, "dilations": 2}, progress=False).save(path)
    return hj.Model.load(path)


def test_the_default_method_estimates_with_an_interval_that_holds(model, tmp_path):
    told = model.details(NEW.signals)
    assert metrics.mean_absolute_error(NEW.labels, told["label"]) < 4
    assert 0.8 < np.mean((told["low"] <= NEW.labels) & (NEW.labels <= told["high"])) < 0.98
    verdict = model.diagnose(recording(NEW, 0)).to_dict()
    assert [verdict[name] for name in told] == pytest.approx(told.iloc[0].tolist(), abs=0.01)
    assert (verdict["confidence"], verdict["unit"]) == (0.9, "km")
    assert model.diagnose(NEW.signals[0] * 1000).label == "unknown"
    in_miles = dataclasses.replace(NEW, labels=NEW.labels / 1.609344, label_unit="miles")
    assert hj.evaluate(model, in_miles)["mae"] == pytest.approx(np.abs(told["label"] - NEW.labels).mean(), rel=0.1)
    with pytest.raises(hj.InputError, match="a number to estimate in km, and the data have 3 classes"):
        hj.evaluate(model, three_phase())
    hj.export(model, tmp_path / "model.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["estimate"], {"signals": NEW.signals[:4]})
    np.testing.assert_allclose(exported, told["label"][:4], atol=0.05)


@pytest.mark.parametrize("count", [4, 30])
def test_an_interval_covers_the_share_that_it_promises(count):
    errors = np.random.default_rng(0).standard_cauchy((2000, count + 1))
    rules = [EstimateRule().calibrated(1.0, row[1:, None], np.zeros(count), None) for row in errors]
    covered = np.mean([abs(row[0]) <= rule.half_width for row, rule in zip(errors, rules, strict=True)])
    assert covered == pytest.approx(rules[0].coverage, abs=0.025)


def test_a_sweep_scores_estimates_and_learns_nothing_from_test_labels(tmp_path):
    study = {"methods": "softmax", "repeats": 2, "settings": {"softmax": {"epochs": 10}}, "progress": False}
    results = hj.sweep(DATA, **study, workdir=tmp_path)
    fit = next(iter(results.fits.values()))
    pair = DATA.labels[fit.test_rows], fit.predictions
    expected = metrics.mean_absolute_error(*pair), metrics.root_mean_squared_error(*pair), metrics.r2_score(*pair)
    assert results.table.loc[0, ["mae", "rmse", "r2"]].tolist() == pytest.approx(expected) and expected[2] > 0.9
    assert hj.evaluate_sweep(tmp_path)["agrees"].all()
    assert "softmax has a mean MAE of" in hj.write_report(tmp_path).read_text("utf-8")
    shifted = dataclasses.replace(DATA, labels=DATA.labels + 1000 * np.isin(np.arange(60), fit.test_rows))
    np.testing.assert_array_equal(next(iter(hj.sweep(shifted, **study).fits.values())).predictions, fit.predictions)
    with pytest.raises(hj.InputError, match="locator only tells classes apart"):
        hj.sweep(DATA, "locator")


@pytest.mark.parametrize(
    ("heading", "labels", "regression", "unit"),
    [
        ("label (km)", ["12,5", "80"] * 4, None, "km"),
        ("label", [f"{k}.5" for k in range(8)], None, ""),
        ("label", [f"{k}.5" for k in range(8)], False, None),
        ("label", ["1", "2"] * 4, None, None),
        ("label", ["1", "2"] * 4, True, ""),
    ],
)
def test_import_tells_numbers_from_classes(tmp_path, heading, labels, regression, unit):
    for row in range(8):
        write_csv(tmp_path / f"{row}.csv", DATA.signals[row], names=["Idc (kA)"])
    rows = [f"file;{heading}", *(f"{row}.csv;{label}" for row, label in enumerate(labels))]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    hj.import_recordings(tmp_path / "list.csv", regression=regression).save(tmp_path / "data.h5")
    data = hj.Dataset.load(tmp_path / "data.h5")
    assert data.label_unit == unit and (unit is None or data.labels[0] == float(labels[0].replace(",", ".")))
    (tmp_path / "list.csv").write_text("\n".join([*rows[:-1], "7.csv;far"]))
    with pytest.raises(hj.InputError, match="must be numbers, unlike 'far'"):
        hj.import_recordings(tmp_path / "list.csv", regression=True)
