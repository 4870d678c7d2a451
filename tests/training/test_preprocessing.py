import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from hvdc_jax.training import preprocessing
from hvdc_jax.training.preprocessing import Preprocessing

RNG = np.random.default_rng(0)
SIGNALS = (RNG.normal(size=(10, 40, 5)) * [1, 5, 0, 1, 1] + [0, 800, 7, 0, 0]).astype(np.float32)
SIGNALS[..., 3] = -2 * SIGNALS[..., 0] + 0.1 * SIGNALS[..., 3]
TRAIN = np.array([0, 2, 3, 5, 8, 9])


def fitted(settings, signals=SIGNALS):
    padded = jnp.asarray(np.resize(TRAIN, len(signals)))
    return jax.jit(preprocessing.fit, static_argnums=0)(settings, jax.random.key(0), signals, padded, len(TRAIN))


@pytest.mark.parametrize(
    ("scaling", "scaler", "width"),
    [
        ("standard", StandardScaler, 5),
        ("channel_range", MinMaxScaler, 5),
        ("sample_range", MinMaxScaler, 200),
    ],
)
def test_scaling_equals_scikit_learns(scaling, scaler, width):
    expected = scaler().fit(SIGNALS[TRAIN].reshape(-1, width).astype(float)).transform(SIGNALS.reshape(-1, width))
    np.testing.assert_allclose(
        fitted(Preprocessing(scaling)).scaling(SIGNALS), expected.reshape(SIGNALS.shape), atol=2e-3
    )


@pytest.mark.parametrize("factor", [1, 1000, 0.001])
def test_centring_gives_the_same_inputs_in_any_decade(factor):
    signals = SIGNALS[..., [0, 4]]
    scaled = fitted(Preprocessing("centre"), signals * factor).scaling(signals * factor)
    np.testing.assert_allclose(scaled, signals - signals[TRAIN].mean(0), atol=1e-5)


def test_the_filters_mask_the_constant_channel_and_one_of_an_alike_pair():
    assert (fitted(Preprocessing()).scaling.gain != 0).tolist() == [True, True, False, True, True]
    assert (fitted(Preprocessing(max_correlation=0.9)).scaling.gain != 0).tolist() == [
        True,
        True,
        False,
        False,
        True,
    ]


def test_a_channel_that_links_two_unlike_ones_is_the_one_to_go():
    r = jnp.array([[1, 0.95, 0.95], [0.95, 1, 0.85], [0.95, 0.85, 1]])
    assert preprocessing.drop_correlated(r, jnp.ones(3, bool), 0.9).tolist() == [False, True, True]


def test_compression_takes_logarithms_of_magnitudes_only():
    signals = np.stack([np.exp(SIGNALS[..., 0]), SIGNALS[..., 0]], axis=-1)
    scaled = np.asarray(fitted(Preprocessing(knee=1e-7), signals).scaling(signals))
    np.testing.assert_allclose(scaled[..., 0], scaled[..., 1], atol=1e-3)


def test_whitening_decorrelates_the_training_rows():
    scaled = np.asarray(fitted(Preprocessing("channel_range", whitening=1e-8)).scaling(SIGNALS))[TRAIN].reshape(-1, 5)
    np.testing.assert_allclose(scaled.T @ scaled / len(scaled), np.diag([1, 1, 0, 1, 1]), atol=0.02)


def test_windows_come_from_training_records_and_lie_inside_them():
    examples = fitted(Preprocessing(window=12))
    rows, starts = (np.asarray(part[: examples.size]) for part in examples[:2])
    np.testing.assert_array_equal(rows, np.repeat(TRAIN, 5))
    assert starts.min() >= 0 and starts.max() <= 28 and len(set(starts)) > 10
    expected = [SIGNALS[row, start : start + 12] for row, start in zip(rows, starts, strict=True)]
    np.testing.assert_array_equal(preprocessing.cut(jnp.asarray(SIGNALS), rows, starts, 12), expected)
    assert preprocessing.covering_starts(40, 12).tolist() == [0, 9, 19, 28]
