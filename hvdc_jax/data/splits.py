"""Splits that keep groups, and duplicate records, on one side."""

import collections
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hvdc_jax.data.dataset import Dataset, are_measurements
from hvdc_jax.errors import InputError, listed, require, unknown_name

_ATTEMPTS = 50  # Groups that mix classes can leave a class out of one draw.
_VALIDATION_FOLDS = 5
_logger = logging.getLogger("hvdc_jax")


class Split(NamedTuple):
    """Sorted record indices."""

    train: np.ndarray
    test: np.ndarray


def bundles(data: Dataset) -> np.ndarray:
    """[record] ids, equal where records must stay together: they share a group, or are duplicates."""
    rows = np.arange(len(data))
    keys = [data.digests] if data.groups is None else [data.digests, data.groups]
    firsts = [first[which] for _, first, which in (np.unique(key, True, True) for key in keys)]
    ends = (np.tile(rows, len(keys)), np.concatenate(firsts))
    links = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(len(data), len(data)))
    return sparse.csgraph.connected_components(links, directed=False)[1]


def split_seed(seed: int, proportion: float, repeat: int) -> np.random.SeedSequence:
    """All the randomness of one split and its fits."""
    return np.random.SeedSequence([seed, round(proportion * 1e9), repeat])


def repeated_splits(data: Dataset, proportion: float, repeats: int, seed: int) -> list[Split]:
    """Splits with `proportion` of each class on the test side, and every class on both sides."""
    ids = bundles(data)
    contents = _contents(ids, data.targets)
    spread = collections.Counter(target for content in contents for target in content)
    small = [repr(label) for target, label in enumerate(data.classes.tolist()) if spread[target] < 2]
    require(
        not small,
        f"Too few records to split in class {listed(small)}. A class needs at least 2 that are neither"
        " duplicates nor of one group. Add records, or leave the class out."
        + " If the labels are numbers to estimate, import with --regression."
        * (data.labels.dtype.kind in "iuf"),
    )
    sizes = np.bincount(data.targets)
    splits = []
    for repeat in range(repeats):
        rng = np.random.default_rng(split_seed(seed, proportion, repeat))
        draws = (
            np.isin(ids, _fill_test_side(rng.permutation(len(contents)).tolist(), contents, sizes, proportion))
            for _ in range(_ATTEMPTS)
        )
        tested = next((draw for draw in draws if len(np.unique(data.targets[draw])) == len(sizes)), None)
        if tested is None:
            raise InputError("No split of the groups puts every class on both sides. Use smaller groups.")
        splits.append(Split(np.flatnonzero(~tested), np.flatnonzero(tested)))
    return splits


def column_of(data: Dataset, name: str) -> pd.Series:
    """A column of `meta`, or else the "label" or the "group" of each record."""
    columns = {"label": data.labels, "group": data.groups} | dict(data.meta.items())
    if columns.get(name) is None:
        raise unknown_name("column of meta", name, (str(key) for key, given in columns.items() if given is not None))
    return pd.Series(columns[name], name=name)


def values_to_leave_out(data: Dataset, name: str) -> tuple[np.ndarray, list[str]]:
    """Each record's place among a column's sorted values, or -1 if it has none; and those values as text."""
    column = column_of(data, name)
    places, values = pd.factorize(column.mask(column.astype(str) == ""), sort=True)
    require(len(values) > 1, f"split_by needs a column with 2 values or more, and {name!r} has {len(values)}.")
    require(
        column.dtype.kind != "f" or not are_measurements(column.dropna()),
        f"Most records have their own value of {name!r}. Add a column of bands to meta, and split by that.",
    )
    return places, [str(value) for value in values]


def splits_by(data: Dataset, name: str) -> list[Split]:
    """Tests on each value of a column in turn. What shares a bundle with a test record is not trained on."""
    (places, values), ids = values_to_leave_out(data, name), bundles(data)
    splits, twins, unlearned = [], 0, []
    for place, value in enumerate(values):
        is_test = places == place
        is_train = ~np.isin(ids, ids[is_test])
        require(
            len(np.unique(data.labels[is_train])) > 1,
            f"Without {name} = {value}, and the groups that it has records in, under 2 labels are left to train on."
            " Split by another column.",
        )
        twins += np.sum(~is_train & ~is_test)
        unlearned += [value] * (not np.isin(data.targets[is_test], data.targets[is_train]).all())
        splits.append(Split(np.flatnonzero(is_train), np.flatnonzero(is_test)))
    if (places < 0).any():
        _logger.warning("%d records have no %s. They are trained on, and never tested.", np.sum(places < 0), name)
    if twins:
        _logger.warning("Groups or duplicates span values of %s. No split trains on those that it tests.", name)
    if unlearned:
        _logger.warning("Some classes occur only at %s = %s, and count as wrong there.", name, listed(unlearned))
    return splits


def folds(data: Dataset, count: int, seed: int) -> list[Split]:
    """Up to `count` cross-validation folds. What a class cannot be learned without is never held out."""
    return _folds(bundles(data), data.targets, count, seed)


def validation(data: Dataset, rows: np.ndarray, seed: np.random.SeedSequence) -> Split:
    """Divides a fit's training `rows`: about a fifth of them become the `test` side, to choose settings on."""
    ids = np.unique(bundles(data)[rows], return_inverse=True)[1]
    parts = _folds(ids, data.targets[rows], _VALIDATION_FOLDS, seed)
    require(
        parts,
        "No training record can be held out to choose among the listed settings: a class needs 2 that are neither"
        " duplicates nor of one group. Add records, or give each setting one value.",
    )
    return Split(rows[parts[0].train], rows[parts[0].test])


def _folds(ids: np.ndarray, labels: np.ndarray, count: int, seed: int | np.random.SeedSequence) -> list[Split]:
    contents = _contents(ids, labels)
    sizes = np.bincount(labels)
    held = np.zeros((count, len(sizes)), int)
    fold_of = np.full(len(contents), -1)
    for bundle in np.random.default_rng(seed).permutation(len(contents)):
        targets, counts = list(contents[bundle]), list(contents[bundle].values())
        fold = np.lexsort((held.sum(1), (held[:, targets] / sizes[targets]).sum(1)))[0]
        if (held[fold, targets] + counts < sizes[targets]).all():
            held[fold, targets] += counts
            fold_of[bundle] = fold
    masks = [fold_of[ids] == fold for fold in range(count)]
    return [Split(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks if mask.any()]


def _contents(ids: np.ndarray, targets: np.ndarray) -> list[dict[int, int]]:
    """Each bundle's count of records by class."""
    contents: list[dict[int, int]] = [collections.Counter() for _ in range(ids.max() + 1)]
    for bundle, target in zip(ids.tolist(), targets.tolist(), strict=True):
        contents[bundle][target] += 1
    return contents


def _fill_test_side(
    order: Sequence[int], contents: list[dict[int, int]], sizes: np.ndarray, proportion: float
) -> list[int]:
    """Takes each bundle that brings its classes nearer their shares, or is the first of a class."""
    size, taken, chosen = sizes.tolist(), [0] * len(sizes), []
    for bundle in order:
        content = contents[bundle].items()
        if any(taken[target] + count == size[target] for target, count in content):
            continue
        overshoot = sum(n / size[k] * ((taken[k] + n / 2) / size[k] - proportion) for k, n in content)
        if overshoot < 1e-12 or any(not taken[target] for target, _ in content):
            chosen.append(bundle)
            for target, count in content:
                taken[target] += count
    return chosen
