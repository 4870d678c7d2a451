"""The levels of the stress tests, and what noise and lost sensors do to test records."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import require


@dataclasses.dataclass(frozen=True)
class Stress:
    """The levels of the stress tests. An empty one leaves its test out.

    Attributes:
        noise_db: Ratios of each channel's mean power, over the test records, to that of added white noise.
        sample_rates: In Hz. Those under the data's own are tried.
        lost_sensors: How many channels read zero. Counts under that of the channels are tried.
    """

    noise_db: tuple[float, ...] = (40.0, 30.0, 20.0, 10.0)
    sample_rates: tuple[float, ...] = (500.0, 1000.0, 2500.0)
    lost_sensors: tuple[int, ...] = (1,)

    def __post_init__(self) -> None:
        require(all(abs(level) <= 200 for level in self.noise_db), "noise_db must lie between -200 and 200.")
        for name in ("sample_rates", "lost_sensors"):
            require(all(level > 0 for level in getattr(self, name)), f"{name} must be positive.")


def disturbances(
    levels: Stress, data: Dataset, rows: np.ndarray, seed: list[int]
) -> Iterator[tuple[str, str, Callable[[np.ndarray], np.ndarray]]]:
    """Each condition and level, with what it does to the signals of these rows. Every method meets the same."""

    def noisy(decibels: float, signals: np.ndarray) -> np.ndarray:
        rms = np.sqrt(np.mean(np.square(signals), axis=(0, 1), dtype=np.float64))
        noise = np.random.default_rng(seed).standard_normal(signals.shape, np.float32)
        return signals + (rms * 10 ** (-decibels / 20)).astype(np.float32) * noise

    def without(count: float, signals: np.ndarray) -> np.ndarray:
        """The sensors take turns within each class, so that no label goes with one."""
        turn = pd.Series(rows).groupby(data.targets[rows]).cumcount().to_numpy()
        return signals * ((np.arange(signals.shape[2]) - turn[:, None, None]) % signals.shape[2] >= count)

    counts = sorted({count for count in levels.lost_sensors if count < len(data.channels)})
    for condition, change, tried in (
        ("SNR", noisy, sorted(set(levels.noise_db), reverse=True)),
        ("lost sensor", without, counts),
    ):
        if tried:
            yield condition, "none", np.asarray
        yield from ((condition, f"{level:g}", functools.partial(change, level)) for level in tried)
