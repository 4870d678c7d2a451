"""The `locator` method, on a toy whose best possible answers are known."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import hvdc_jax as hj
from hvdc_jax.errors import InputError
from hvdc_jax.methods import locator, table
from hvdc_jax.models.locator import Mixture
from hvdc_jax.report import tables
from tests.toys import recording

NOISE = 2.0  # In % of the bank.


def toy(records, seed):
    """One channel tells the section, and the other the position with normal errors. The bank has two labels."""
    rng = np.random.default_rng(seed)
    kind = np.minimum(np.arange(records) % 6, 2)
    position = rng.uniform(0, 100, records)
    readings = np.stack([kind + rng.normal(0, 0.05, records), position + rng.normal(0, NOISE, records)], axis=1)
    labels = np.where(kind == 2, np.where(position < 30, "top", "bottom"), np.where(kind, "reactor", "normal"))
    meta = {"section": np.array(["none", "tuning", "bank"])[kind], "position": np.where(kind == 2, position, np.nan)}
    return hj.Dataset.from_arrays(np.repeat(readings[:, None] - 200, 2, axis=1), labels, 10, meta=meta)


TEST = toy(1500, seed=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("locator") / "model"
    settings = {"hidden": (16, 16), "epochs": 30, "learning_rate": 0.02, "coverage": 0.8}
    hj.train(toy(3000, seed=0), "locator", settings=settings, progress=False).save(path)
    return hj.Model.load(path)


def test_positions_and_intervals_are_as_good_as_the_noise_allows(model):
    told, truth = model.details(TEST.signals), TEST.meta["position"]
    assert (told["label"] == TEST.labels).mean() > 0.98
    assert (told["position"].isna() == truth.isna()).all()
    assert (told["position"] - truth).abs().median() == pytest.approx(0.674 * NOISE, rel=0.15)
    assert truth.between(told["position_low"], told["position_high"])[truth.notna()].mean() == pytest.approx(
        0.8, abs=0.07
    )
    assert (told["position_high"] - told["position_low"]).median() == pytest.approx(2 * 1.28 * NOISE, rel=0.2)
    clear = (told["position"] - 30).abs() > 0.5
    assert ((told["label"] == "top") == (told["position"] < 30))[clear].all()


def test_a_verdict_has_only_the_details_that_apply(model):
    healthy, reactor, bank = (model.diagnose(recording(TEST, row)) for row in range(3))
    assert (healthy.label, healthy.details, reactor.details) == ("normal", {}, {"section": "tuning"})
    assert bank.details["section"] == "bank"
    assert 0 <= bank.details["position_low"] <= bank.details["position"] <= bank.details["position_high"] <= 100


def test_the_mixture_agrees_with_scipy():
    weights, centres, scales = np.array([0.3, 0.7]), np.array([45.0, 55.0]), np.array([0.5, 2.0])
    mixture = Mixture(*(jnp.array([part]) for part in (np.log(weights), centres, scales)))
    parts = scipy.stats.logistic(centres, scales)
    assert mixture.log_density(jnp.array([47.0]))[0] == pytest.approx(np.log(weights @ parts.pdf(47)), abs=1e-4)
    far = np.log(weights @ (parts.sf(90) - parts.sf(100)))
    assert mixture.log_chance(jnp.array([90.0]), jnp.array([100.0]))[0] == pytest.approx(far, abs=1e-3)
    found = np.asarray(mixture.quantiles(jnp.array([0.1, 0.9])))
    np.testing.assert_allclose(parts.cdf(found) @ weights, [0.1, 0.9], atol=1e-3)


def test_too_few_records_to_calibrate_give_the_whole_bank():
    scores = jnp.arange(20.0)
    assert locator._conformal(scores, scores < 19, 0.9) == 17
    assert locator._conformal(scores, scores < 8, 0.9) >= 1e6


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("position", 140.0, "0 to 100"),
        ("position", "high", "0 to 100"),
        ("position", np.nan, "lack one"),
        ("position", 1.0, "overlap"),
        ("section", "other", "have several"),
    ],
)
def test_contradictory_meta_is_refused(column, value, message):
    meta = pd.DataFrame(TEST.meta, dtype=object)
    meta.loc[TEST.labels.tolist().index("bottom"), column] = value
    with pytest.raises(InputError, match=message):
        hj.train(dataclasses.replace(TEST, meta=meta), "locator")


def test_the_config_names_this_method():
    assert table.resolve(hj.load_config("dc_filter_field").methods[0]).fit is locator.fit


def test_positions_that_look_like_fractions_are_refused():
    with pytest.raises(InputError, match="multiply them by 100"):
        hj.train(dataclasses.replace(TEST, meta=TEST.meta.assign(position=TEST.meta.position / 100)), "locator")


def test_on_its_own_simulator_a_sweep_scores_the_label_the_section_and_the_position(tmp_path):
    """An eighth of the field config's records, tested in other operating states."""
    data = hj.simulate("dc_filter_field", states=50, stored_from=0.7, stored_until=0.72)
    settings = {"locator": {"decimation": 20, "hidden": (64, 64), "batch_size": 64}}
    results = hj.sweep(data, "locator", 0.2, 1, settings=settings, workdir=tmp_path, progress=False)
    scores = pd.read_csv(tmp_path / "results.csv").iloc[0]
    assert scores["accuracy"] > 0.8 and scores["position_error_percent"] < 1
    assert scores["section_accuracy"] > 0.75
    told = tables.further_targets(results).iloc[0]
    assert told["median position error (%)"] == pytest.approx(scores["position_error_percent"])
