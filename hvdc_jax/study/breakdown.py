"""A study's score by the values of a column of `meta`."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.splits import column_of
from hvdc_jax.study import metrics

_MOST_NUMBERS = 12  # A column with more distinct numbers is cut into bands.
_BANDS = 5
_MISSING = "(none)"

Tested = Sequence[tuple[np.ndarray, np.ndarray]]  # Each repeat's test rows and predictions.


def by_column(data: Dataset, name: str, tested: Mapping[str, Tested], banded: bool = True) -> pd.DataFrame:
    """A row for each level of the column and each method, as `over_repeats` gives them."""
    levels = _levels(column_of(data, name), banded)
    rows = [(level, method, *rest) for method, fits in tested.items() for level, *rest in by_level(data, levels, fits)]
    rows.sort(key=lambda row: levels.cat.categories.get_loc(row[0]))
    by_fit = pd.DataFrame(rows, columns=["level", "method", "score", "records"])
    return over_repeats(by_fit, ["level", "method"], metrics.main_score(data).column)


def by_level(data: Dataset, levels: pd.Series, fits: Tested) -> Iterator[tuple[str, float, int]]:
    """For each of the records' categorical levels, the score and the test records of every fit that met it."""
    values = [metrics.record_values(data, *fit) for fit in fits]
    for code, level in enumerate(levels.cat.categories):
        is_at_level = levels.cat.codes.to_numpy() == code
        for (rows, _), own in zip(fits, values, strict=True):
            if count := int(is_at_level[rows].sum()):
                yield str(level), float(own[is_at_level[rows]].mean()), count


def over_repeats(by_fit: pd.DataFrame, keys: list[str], name: str) -> pd.DataFrame:
    """The mean and deviation of the fits' `score`, as `name` and `name_std`, with the counts of repeats and records."""
    return by_fit.groupby(keys, sort=False, as_index=False).agg(
        **{name: ("score", "mean"), f"{name}_std": ("score", "std")},
        repeats=("score", "size"),
        records=("records", "sum"),
    )


def _levels(column: pd.Series, banded: bool) -> pd.Series:
    """Categories of text in the values' own order. Bands hold about as many records each."""
    codes, values = pd.factorize(column.mask(column.astype(str) == ""), sort=True)
    names = [str(value) for value in values]
    if banded and column.dtype.kind in "iuf" and len(values) > _MOST_NUMBERS:
        bands, edges = pd.qcut(column[np.isfinite(column)], _BANDS, labels=False, retbins=True, duplicates="drop")
        digits = next(k for k in range(3, 18) if len({f"{edge:.{k}g}" for edge in edges}) == len(edges))
        texts = [np.format_float_positional(float(f"{edge:.{digits}g}"), trim="-") for edge in edges]
        codes = bands.reindex(column.index, fill_value=-1).to_numpy()
        names = [f"{low} to {high}" for low, high in itertools.pairwise(texts)]
    names.append(_MISSING)
    return pd.Series(pd.Categorical(np.array(names, object)[codes], list(dict.fromkeys(names))))
