import numpy as np
import pytest
from scipy import signal

from hvdc_jax.data.resampling import resample


def tones(frequency, rate, samples):
    return np.sin(2 * np.pi * frequency * np.arange(samples)[:, None] / rate + np.arange(4))


@pytest.mark.parametrize("from_rate", [1200, 2000, 30707.24, 100_000])
@pytest.mark.parametrize(("frequency", "gain"), [(5, 1), (50, 1), (300, 1), (520, 0)])
def test_tones_pass_or_vanish_right_up_to_the_edges(from_rate, frequency, gain):
    result = resample(500 + tones(frequency, from_rate, int(0.2 * from_rate)), from_rate, 1000)
    assert len(result) == 200
    np.testing.assert_allclose(result, 500 + gain * tones(frequency, 1000, 200), atol=2e-3)


def test_noise_agrees_with_scipy_away_from_the_edges():
    noise = signal.sosfilt(signal.butter(12, 0.1, output="sos"), np.random.default_rng(0).normal(size=5000))
    expected = signal.resample_poly(noise, 2, 5, window=("kaiser", 10))
    np.testing.assert_allclose(resample(noise[:, None], 2500, 1000)[50:-50, 0], expected[50:-50], atol=1e-3)


def test_records_do_not_affect_each_other():
    signals = np.random.default_rng(0).normal(size=(2, 3, 300, 2)).astype(np.float32)
    np.testing.assert_allclose(resample(signals, 7, 2)[1, 2], resample(signals[1, 2], 7, 2), atol=1e-6)
    np.testing.assert_array_equal(resample(signals, 7, 7), signals)


@pytest.mark.parametrize("samples", [2, 5, 1000])
@pytest.mark.parametrize("from_rate", [0.99, 2.5, 1e9])
def test_constants_stay_exact(samples, from_rate):
    assert (resample(np.tile([0, 320.5], (samples, 1)), from_rate, 1) == [0, 320.5]).all()
