"""Verdicts of window models: on faults that they never saw, and on long recordings."""

import itertools

import numpy as np
import pytest
from scipy import stats

import hvdc_jax as hj
from hvdc_jax.decision.segments import segments, tail_scale

RATE, SAMPLES = 1000.0, 200
SMALL = {"kernels": 32, "dilations": 6}
PHASES = 2 * np.pi / 3 * np.arange(3)


def currents(rng, samples=SAMPLES, gains=1.0, noise=0.02, load=1.0, frequency=50.0, shifts=0.0):
    """Three phases from any point on the wave. `gains` is by phase, or by sample and phase."""
    angles = 2 * np.pi * (frequency * np.arange(samples)[:, None] / RATE + rng.random()) - PHASES + shifts
    return load * np.asarray(gains) * np.sin(angles) + rng.normal(0, noise, (samples, 3))


def trained(depth=0.4, noise=0.02, per_class=12, loads=(0.97, 1.03), labels=("normal", "a_sag", "b_sag"), seed=0):
    rng, sags = np.random.default_rng(seed), 1 - depth * np.eye(4)[:3, 1:]
    signals = [currents(rng, gains=gains, noise=noise, load=rng.uniform(*loads)) for gains in [*sags] * per_class]
    data = hj.Dataset.from_arrays(signals, labels * per_class, RATE, ("Ia", "Ib", "Ic"), "A")
    return hj.train(data, settings=SMALL, progress=False)


def sagging(samples, *sags):
    """Gains for sags of (phase, depth, first sample, end)."""
    gains = np.ones((samples, 3))
    for phase, depth, first, end in sags:
        gains[first:end, phase] = 1 - depth
    return gains


def labels_of(model, count, **wave):
    rng = np.random.default_rng(1)
    return np.array([model.diagnose(currents(rng, **wave)).label for _ in range(count)])


@pytest.fixture(scope="module")
def strong():
    return trained()


@pytest.fixture(scope="module")
def weak():
    model = trained(depth=0.1, noise=0.3, per_class=60)
    assert 0.75 < model.calibration.accuracy < 0.9
    return model


@pytest.mark.parametrize(
    "fault",
    [
        {"gains": [1, 1, 0.6]},
        {"gains": [1, 1, 0.85]},
        {"gains": [1, 1, 1.2]},
        {"gains": 0.75},
        {"gains": sagging(SAMPLES, (2, 0.5, 140, 200))},
        {"frequency": 45.0},
        {"shifts": np.array([0, 0, 0.4])},
        {"shifts": 2 * PHASES},
    ],
)
def test_a_fault_of_an_unseen_kind_is_not_healthy(strong, fault):
    assert "normal" not in labels_of(strong, 20, **fault)


def test_healthy_records_stay_healthy_at_every_trained_load_and_an_unseen_sag_does_not():
    model, rng = trained(per_class=20, loads=(0.3, 1)), np.random.default_rng(2)
    healthy, unseen = (
        [model.diagnose(currents(rng, gains=gains, load=rng.uniform(0.3, 1))) for _ in range(100)]
        for gains in (1, [1, 1, 0.7])
    )
    assert sum(verdict.label == "normal" for verdict in healthy) >= 97
    assert sum(verdict.label != "normal" for verdict in unseen) >= 95
    assert any("unlike the healthy records" in verdict.reason and "'Ic'" in verdict.reason for verdict in unseen)


def test_a_weak_model_gives_long_healthy_recordings_no_fault(weak):
    assert np.mean(labels_of(weak, 20, samples=10_000, noise=0.3) == "normal") >= 0.95


def test_a_weak_model_names_a_clear_late_fault_whatever_came_before(weak):
    gains = sagging(4000, (1, 0.3, 3000, 4000))
    assert np.mean(labels_of(weak, 20, samples=4000, noise=0.3, gains=gains) == "b_sag") >= 0.95


@pytest.mark.parametrize("first", [1000, 1025, 9790])
def test_a_strong_model_catches_a_fault_of_one_window(strong, first):
    verdict = strong.diagnose(
        currents(np.random.default_rng(first), 10_000, sagging(10_000, (0, 0.4, first, first + 200)))
    )
    (finding,) = verdict.findings
    assert verdict.label == finding.label == "a_sag" and abs(finding.time - first / RATE) < 0.1


def test_faults_in_turn_are_each_a_finding(strong):
    gains = sagging(3000, (1, 0.4, 500, 1100), (0, 0.4, 2000, 3000))
    verdict = strong.diagnose(currents(np.random.default_rng(0), 3000, gains))
    assert verdict.label == "b_sag" and [one["label"] for one in verdict.to_dict()["findings"]] == ["b_sag", "a_sag"]
    np.testing.assert_allclose([one.time for one in verdict.findings], [0.5, 2], atol=0.1)


@pytest.mark.parametrize(("name", "label"), [("Healthy", "b_sag"), ("regime_1", "unknown")])
def test_a_late_fault_is_never_averaged_away_whatever_the_healthy_class_is_called(name, label):
    model, rng = trained(labels=(name, "a_sag", "b_sag")), np.random.default_rng(0)
    verdict = model.diagnose(currents(rng, 5000, sagging(5000, (1, 0.4, 4500, 5000))))
    assert (verdict.label, verdict.findings[-1].label) == (label, "b_sag")
    assert model.diagnose(currents(rng, 5000)).label == name


def test_predict_diagnose_and_evaluate_decide_alike(weak):
    rng, sags = np.random.default_rng(3), [*(1 - 0.1 * np.eye(4)[:3, 1:])] * 20
    signals = np.float32([currents(rng, gains=gains, noise=0.3) for gains in sags])
    signals[0] *= 1000
    data = hj.Dataset.from_arrays(signals, ("normal", "a_sag", "b_sag") * 20, RATE, weak.channels, "A")
    verdicts, predicted = [weak.diagnose(record) for record in signals], weak.details(signals)
    known = [row for row, verdict in enumerate(verdicts) if verdict.known]
    assert 0 not in known and len(known) > 55
    assert [verdicts[row].label for row in known] == predicted["label"][known].tolist()
    np.testing.assert_allclose([verdicts[row].confidence for row in known], predicted["confidence"][known], atol=1e-3)
    scores = hj.evaluate(weak, data)
    assert scores["accuracy"] == np.mean([verdict.label for verdict in verdicts] == data.labels)
    assert scores["unknown"] == pytest.approx(1 - len(known) / 60)
    exact = stats.binomtest(round(60 * scores["accuracy"]), 60).proportion_ci()
    assert (scores["accuracy_low"], scores["accuracy_high"]) == pytest.approx(tuple(exact))


@pytest.mark.parametrize("seed", range(5))
def test_the_segments_are_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    logits, weights = rng.normal(0, 3, (7, 3)), rng.uniform(0.25, 1, 7)
    penalty = 0.3 * np.log(weights.sum() * 2 / 0.01) / 2
    best = max(
        itertools.product(range(3), repeat=7),
        key=lambda path: weights @ logits[range(7), path] - penalty * np.count_nonzero(np.diff(path)),
    )
    assert tuple(one.target for one in segments(logits, weights, 0.3) for _ in one.windows) == best


def test_true_log_likelihood_ratios_have_a_tail_scale_of_one():
    odds = np.random.default_rng(0).normal(-2, 2, 20_000)
    assert tail_scale(np.c_[0 * odds, odds], np.zeros(len(odds), int), healthy=0) == pytest.approx(1, abs=0.1)
