import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.study.robustness import Robustness
from tests.toys import arm_currents

SETTINGS = {"arm_net": {"width": 16, "dilations": (1, 2), "least_steps": 30}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    data = arm_currents(16, 80)
    data.meta["load"] = np.abs(data.signals[:, :20, 0]).max(axis=1) / 2
    workdir = tmp_path_factory.mktemp("robustness")
    results = hj.sweep(data, ["arm_net", "softmax"], 0.5, 1, settings=SETTINGS, workdir=workdir, progress=False)
    return results, hj.robustness(results, sample_rates=(500, 2000), progress=False)


def test_each_condition_starts_from_the_sweeps_own_score(study):
    results, stressed = study
    own = results.summary().set_index("method")["accuracy"]
    table = stressed.accuracy.set_index(["condition", "level", "method"]).sort_index()["accuracy"]
    for plain in ("noise", "0"), ("lost sensor", "none"), ("sample rate", "1000"), ("training records", "8"):
        assert table[plain].to_dict() == pytest.approx(own.to_dict())
    loads = stressed.accuracy.query("condition == 'load' and method == 'softmax'")
    assert len(loads) > 1 and np.average(loads["accuracy"], weights=loads["records"]) == pytest.approx(own["softmax"])
    assert set(table["sample rate"].index.get_level_values(0)) == {"500", "1000"}
    assert table["lost sensor", "one", "arm_net"] > 0.9 > table["lost sensor", "one", "softmax"]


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
