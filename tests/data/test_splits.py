import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.data.splits import folds, repeated_splits


def dataset(labels, groups=None, copies=()):
    signals = np.arange(len(labels), dtype=float)[:, None, None].repeat(2, axis=1)
    for source, copy in copies:
        signals[copy] = signals[source]
    return hj.Dataset.from_arrays(signals, labels, 1, groups=groups)


@pytest.mark.parametrize("proportion", [0.01, 0.1, 0.2, 0.7, 0.99])
def test_each_class_gives_its_share(proportion):
    sizes = np.array([100, 26, 2, 13])
    data = dataset(np.repeat(np.arange(4), sizes))
    for split in repeated_splits(data, proportion, 3, seed=0):
        np.testing.assert_array_equal(np.sort(np.r_[split.train, split.test]), np.arange(len(data)))
        np.testing.assert_array_equal(
            np.bincount(data.targets[split.test]), np.clip(np.round(sizes * proportion), 1, sizes - 1)
        )


def test_a_split_depends_on_seed_proportion_and_repeat_alone():
    data = dataset(np.arange(60) % 3)
    few, many, other = (repeated_splits(data, 0.3, repeats, seed) for repeats, seed in ((2, 5), (6, 5), (2, 6)))
    np.testing.assert_array_equal(few[1].test, many[1].test)
    assert len({tuple(split.test) for split in many + other}) == 8


@pytest.mark.parametrize("seed", range(15))
def test_groups_and_duplicates_stay_on_one_side(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 25, 90)
    labels = rng.integers(0, 3, 90) if seed % 2 else groups % 3
    data = dataset(labels, groups, copies=[(0, 1), (2, 3)])
    held_out = folds(data, 5, seed)
    for split in repeated_splits(data, 0.3, 3, seed) + held_out:
        assert not set(groups[split.train]) & set(groups[split.test])
        assert not set(data.digests[split.train]) & set(data.digests[split.test])
        assert set(labels[split.train]) == {0, 1, 2}
    np.testing.assert_array_equal(np.sort(np.concatenate([fold.test for fold in held_out])), np.arange(90))


@pytest.mark.parametrize(
    "data",
    [
        dataset(["a", "a", "rare"]),
        dataset(["a", "a", "rare", "rare"], [0, 1, 2, 2]),
        dataset(["a", "a", "rare", "rare"], copies=[(2, 3)]),
    ],
)
def test_a_class_too_small_to_split_is_named(data):
    with pytest.raises(hj.InputError, match="class 'rare'"):
        repeated_splits(data, 0.5, 1, 0)
