import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.study.robustness import Robustness
from hvdc_jax.study.stress import Stress, disturbances
from tests.toys import arm_currents

SETTINGS = {"arm_net": {"width": 16, "dilations": (1, 2), "least_steps": 30}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    data = arm_currents(16, 80)
    data.meta["load"] = np.abs(data.signals[:, :20, 0]).max(axis=1) / 2
    workdir = tmp_path_factory.mktemp("robustness")
    results = hj.sweep(data, ["arm_net", "softmax"], 0.5, 1, settings=SETTINGS, workdir=workdir, progress=False)
    return results, hj.robustness(results, sample_rates=(500, 2000), noise_db=[-20, 30], progress=False)


def test_each_condition_starts_from_the_sweeps_own_score(study):
    results, stressed = study
    own = results.summary().set_index("method")["accuracy"]
    table = stressed.accuracy.set_index(["condition", "level", "method"]).sort_index()["accuracy"]
    for plain in ("SNR", "none"), ("lost sensor", "none"), ("sample rate", "1000"), ("training records", "8"):
        assert table[plain].to_dict() == pytest.approx(own.to_dict())
    loads = stressed.accuracy.query("condition == 'load' and method == 'softmax'")
    assert table["SNR", "30", "arm_net"] > 0.9 and table["SNR", "-20", "arm_net"] < 0.6
    assert len(loads) > 1 and np.average(loads["accuracy"], weights=loads["records"]) == pytest.approx(own["softmax"])
    assert set(table["sample rate"].index.get_level_values(0)) == {"500", "1000"}
    assert table["lost sensor", "1", "arm_net"] > 0.9 > table["lost sensor", "1", "softmax"]


def test_every_repeat_is_stressed_though_it_kept_no_checkpoint(tmp_path):
    results = hj.sweep(arm_currents(16, 80), "softmax", 0.5, 3, workdir=tmp_path, chunk_size=1, progress=False)
    plain = hj.robustness(results, (), False, noise_db=20, lost_sensors=()).accuracy.iloc[0]
    scores = results.table["accuracy"]
    assert (plain["condition"], plain["level"], plain["repeats"]) == ("SNR", "none", 3) and scores.std() > 0
    assert (plain["accuracy"], plain["accuracy_std"]) == pytest.approx((scores.mean(), scores.std()))


def test_noise_lies_the_given_decibels_under_each_channel():
    data = arm_currents(16, 80)
    signals = data.signals * np.arange(1, 10, dtype=np.float32)
    _, (_, level, noisy) = disturbances(Stress((17.0,), (), ()), data, np.arange(48), [0])
    ratios = np.mean(signals**2, axis=(0, 1)) / np.mean((noisy(signals) - signals) ** 2, axis=(0, 1))
    np.testing.assert_allclose(10 * np.log10(ratios), float(level), atol=0.3)
    with pytest.raises(hj.InputError, match="Did you mean 'noise_db'"):
        hj.load_config("own_data", {"stress.noise": 20})


def test_a_causal_model_answers_before_the_record_ends(study):
    delays = study[1].delays.groupby("method")["delay"]
    assert delays.size().tolist() == [16, 16] and delays.min().min() >= 0
    assert delays.median()["arm_net"] < 0.015 < delays.min()["softmax"]


def test_it_is_stored_and_reported(study):
    results, stressed = study
    stored = Robustness.stored(results.workdir)
    assert stored.accuracy["level"].tolist() == stressed.accuracy["level"].tolist()
    np.testing.assert_allclose(stored.delays["delay"], stressed.delays["delay"])
    page = hj.write_report(results.workdir).read_text("utf-8")
    assert ">Robustness</h2>" in page and ">Detection delay</h2>" in page
    assert (results.workdir / "tables" / "robustness.csv").exists()
