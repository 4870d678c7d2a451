"""The parts of the default method against other implementations. tests/methods/test_contract.py has it whole."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, signal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from hvdc_jax.methods.blend import discriminant
from hvdc_jax.methods.blend.stacking import stacking_weights
from hvdc_jax.models import banks, summaries
from hvdc_jax.training import ridge


@pytest.mark.parametrize("left_out", ["example", "bundle", "fold"])
def test_held_out_predictions_equal_those_of_fitting_again(left_out, monkeypatch):
    rng, count = np.random.default_rng(1), 40
    x = rng.normal(size=(count + 3, 12))
    y = x @ rng.normal(size=(12, 2)) + 2 * rng.normal(size=(count + 3, 2))
    weights = np.r_[np.tile([0.5, 1.5], count // 2), 0, 0, 0]  # The last three are padding.
    ids = np.arange(count + 3) if left_out == "example" else rng.integers(ridge.FOLDS, size=count + 3)
    if left_out == "fold":
        monkeypatch.setattr(ridge, "_LARGEST_GRAM", 20)
        monkeypatch.setattr(ridge, "_ROWS_AT_ONCE", 3)
    sample = ridge.Sample(y, weights, None if left_out == "example" else ids, ids % ridge.FOLDS)
    penalties = (1e-3, 0.3, 100.0)
    (kernel,), bias, held_out = jax.jit(ridge.solve)([x], sample, jnp.array(penalties))

    mean = np.average(y, 0, weights)
    design = np.c_[x / np.average(np.sum(x**2, 1), weights=weights) ** 0.5, np.ones(len(x))]

    def refitted(penalty, rows):
        fit = Ridge(penalty, fit_intercept=False).fit(design[rows], y[rows] - mean, weights[rows])
        return fit.predict(design) + mean

    expected = {one: np.array([refitted(one, ids != ids[k])[k] for k in range(count)]) for one in penalties}
    best = min(penalties, key=lambda one: weights[:count] @ np.sum((expected[one] - y[:count]) ** 2, 1))
    assert best == 0.3
    np.testing.assert_allclose(held_out[0, :count], expected[best], atol=2e-3)
    np.testing.assert_allclose(x @ kernel + bias, refitted(best, slice(None)), atol=2e-3)


def test_the_discriminant_finds_small_ratios_between_levels_as_scikit_learn_does():
    rng, labels = np.random.default_rng(2), np.arange(120) % 4
    points = rng.normal(size=(120, 1)) + 0.01 * (np.eye(4)[labels] + 0.3 * rng.normal(size=(120, 4)))
    folds = np.arange(120) // 4 % ridge.FOLDS
    sample = ridge.Sample(np.eye(4)[labels], np.ones(120), None, folds)
    answers = jax.jit(discriminant.fit)(points, np.zeros(4), sample)[1].argmax(axis=1)
    expected = np.empty(120)
    for held in (folds == fold for fold in range(ridge.FOLDS)):
        expected[held] = LinearDiscriminantAnalysis().fit(points[~held], labels[~held]).predict(points[held])
    assert np.mean(answers == expected) > 0.97 and 0.9 < np.mean(answers == labels) < 1


def test_stacking_weights_are_those_of_non_negative_least_squares():
    rng = np.random.default_rng(3)
    wanted = rng.normal(size=(4000, 1))
    held_out = np.stack(
        [gain * wanted + noise * rng.normal(size=(4000, 1)) for gain, noise in [(1, 0.3), (1, 0.6), (-1, 1)]]
    )
    expected = optimize.nnls((held_out - wanted.mean())[..., 0].T, (wanted - wanted.mean())[:, 0])[0]
    sample = ridge.Sample(jnp.array(wanted), jnp.ones(4000), None, None)
    weights = jax.jit(lambda held_out: stacking_weights(held_out, sample, np.full(3, 1 / 3)))(held_out)
    np.testing.assert_allclose(weights, expected / expected.sum(), atol=0.01)


def test_a_shapelets_peak_is_its_least_distance_to_the_record():
    records = np.random.default_rng(4).normal(size=(3, 24, 1)).astype(np.float32)
    layout = banks.Layout.of(24, 2, 24, shapelets=True)

    @jax.jit
    def run(records):
        drawn = banks.draw(layout, 4, records[:2], None)
        return drawn, banks.pooled(layout, drawn, records[2:])["peaks"].reshape(2, 4)

    drawn, peaks = run(records)
    patches = np.lib.stride_tricks.sliding_window_view(records[2, :, 0], 9)[:-1]
    shapes = signal.detrend(patches, type="constant")
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    distances = np.linalg.norm(shapes[:, :, None] - drawn["kernels"][0, :9], axis=1).min(axis=0)
    np.testing.assert_allclose(peaks[0] * np.sqrt(2 * drawn["spreads"][0, 0]), distances, atol=5e-3)


def test_levels_and_spectra_equal_numpys_and_scipys():
    x = np.random.default_rng(5).normal(size=(1, 96, 3)).cumsum(axis=1).astype(np.float32)
    levels, spectra = jax.jit(lambda x: (summaries.levels(x), summaries.spectra(x)))(x)
    np.testing.assert_allclose(levels["deviations"], np.log(x.std(axis=1)), atol=1e-5)
    np.testing.assert_allclose(levels["correlations"][0], np.corrcoef(x[0].T)[np.triu_indices(3, 1)], atol=1e-5)
    taper = np.hanning(34)[1:-1]
    power = signal.welch((x[0] - x[0].mean(0)).T, 1, taper, noverlap=0, detrend=False, return_onesided=False)[1]
    np.testing.assert_allclose(np.exp(spectra[0, -51:]), (power[:, :17] * (taper @ taper) / 32).ravel(), 1e-3, 2e-4)
