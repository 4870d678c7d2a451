"""Plain measures of [record, time, channel] signals: levels, relations between channels, and spectra."""

import jax
import jax.numpy as jnp
import numpy as np

_LEAST_VARIANCE = 1e-8  # Of a scaled channel. It keeps the logarithm of a constant one finite.
_LEAST_POWER = 1e-4
_ALL_PAIRS_UP_TO = 12
_MOST_CHANNELS = 96  # The covariance of their levels has to be factored.
_FRAMES = (32, 128, 512, 2048)  # The most samples in a frame, for each resolution of the spectrum.
_LINES = 64  # The lowest of each resolution. The next shorter frames cover the higher ones.
_MOST_BANDS = 512  # Of one resolution, over all channels.


def levels(signals: jax.Array) -> dict[str, jax.Array]:
    """[record, ...] means, logarithms of the deviations, and correlations.

    Differences between logarithms are ratios, and between sinusoids a correlation is the cosine of their angle. Of
    many channels, only neighbours are correlated.
    """
    by_channel = signals[..., :: -(-signals.shape[2] // _MOST_CHANNELS)].swapaxes(1, 2)
    channels = by_channel.shape[1]
    means = by_channel.mean(axis=2)
    centred = by_channel - means[..., None]
    variances = jnp.mean(centred**2, axis=2) + _LEAST_VARIANCE
    unit = centred * jax.lax.rsqrt(variances * signals.shape[1])[..., None]
    if channels > _ALL_PAIRS_UP_TO:
        correlations = jnp.sum(unit[:, 1:] * unit[:, :-1], axis=2)
    else:
        rows, columns = np.triu_indices(channels, 1)
        correlations = (unit @ unit.swapaxes(1, 2))[:, rows, columns] if len(rows) else means[:, :0]
    return {"means": means, "deviations": jnp.log(variances) / 2, "correlations": correlations}


def spectra(signals: jax.Array) -> jax.Array:
    """[record, feature] logarithms of each channel's power, by Bartlett's method with a Hann taper.

    The transform is a matrix product, which ONNX can hold.
    """
    records, length, channels = signals.shape
    by_channel = signals.swapaxes(1, 2)
    by_channel -= by_channel.mean(axis=2, keepdims=True)
    parts = []
    for frames in sorted({-(-length // most) for most in _FRAMES}):
        size = length // frames
        lines = np.arange(min(size // 2 + 1, _LINES))
        angles, taper = 2 * np.pi * np.outer(np.arange(size), lines) / size, np.hanning(size + 2)[1:-1, None]
        transform = np.float32(np.hstack([np.cos(angles), np.sin(angles)]) * taper / np.sqrt(size))
        squares = (by_channel[..., : frames * size].reshape(-1, size) @ transform) ** 2
        bands = np.clip(_MOST_BANDS // channels, 1, len(lines))
        is_in_band = np.tile(lines * bands // len(lines), 2)[:, None] == np.arange(bands)
        power = squares.reshape(records * channels, frames, -1).mean(axis=1) @ np.float32(is_in_band)
        parts.append(jnp.log(power + _LEAST_POWER).reshape(records, -1))
    return jnp.concatenate(parts, axis=1)
