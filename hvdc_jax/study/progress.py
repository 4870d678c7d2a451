"""A study's progress bar."""

import collections
import statistics
import sys
from collections.abc import Mapping

from tqdm import tqdm

from hvdc_jax.study.results import FitKey


class Progress:
    """Counts fits, and works out the time left method by method, since their costs differ a hundredfold.

    `work` gives the training rows of each pending fit, to which its time is taken to be proportional.
    """

    def __init__(self, work: Mapping[FitKey, int], done: int, show: bool) -> None:
        self._work = work
        self._left: collections.Counter[str] = collections.Counter()
        for key, rows in work.items():
            self._left[key.method] += rows
        self._rates: dict[str, collections.deque[float]] = {}
        self._bar = tqdm(
            total=len(work) + done,
            initial=done,
            disable=not show or not work,
            mininterval=0.2 if sys.stderr.isatty() else 10,
            miniters=1,
            bar_format="{desc}{percentage:3.0f}%|{bar}| {n}/{total} fits [{elapsed}{postfix}]",
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def starting(self, method: str, proportion: float) -> None:
        self._bar.set_description(f"{method} at {proportion:g}", refresh=sys.stderr.isatty())

    def finished(self, key: FitKey, seconds: float) -> None:
        self._left[key.method] -= self._work[key]
        self._rates.setdefault(key.method, collections.deque(maxlen=40)).append(seconds / self._work[key])
        left = sum(self._left[method] * statistics.median(rates) for method, rates in self._rates.items())
        untimed = len(self._left) - len(self._rates)
        more = f", then {untimed} more method{'s' * (untimed > 1)}" if untimed else ""
        self._bar.set_postfix_str(f"{tqdm.format_interval(left)} left{more}", refresh=False)
        self._bar.update()
