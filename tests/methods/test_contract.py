"""The contract that every row of the table keeps."""

import dataclasses
import functools

import flax
import jax
import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.data.splits import repeated_splits
from hvdc_jax.methods import table
from hvdc_jax.training.batches import Job, Trainer
from hvdc_jax.training.forward import record_scores
from tests.lowered import rounded_products
from tests.toys import arm_currents, three_phase

DATA = three_phase(per_class=16, samples=80)
# Of the same size and order, so that the splits serve both.
ARM_DATA = arm_currents(per_class=16, samples=80)
SPLITS = repeated_splits(DATA, 0.5, 4, seed=0)
JOBS = [Job(split.train, np.random.SeedSequence(k)) for k, split in enumerate(SPLITS)]
SMALL = {
    "stride": 3,
    "pool": 2,
    "widths": (8, 8),
    "kernels": 16,
    "dilations": 4,
    "dense": 16,
    "window": 60,
    "batch_size": 16,
}
# The other ablations differ from these two by switches only, and tests/models checks each of them.
NAMES = [name for name in table.METHODS if not name.startswith("drncnn_") or name == "drncnn_plain"]


def small(name, **changes):
    method = table.resolve(name)
    values = {key: value for key, value in SMALL.items() if method.settings.get(key)}
    values = {"dilations": (1, 2), "width": 16, "least_steps": 12} if name == "arm_net" else values
    return method.configured(values | changes)


def data_for(name):
    return ARM_DATA if name == "arm_net" else DATA


def outcomes(method, data=None, chunk_size=4, jobs=JOBS):
    data = data or data_for(method.name)
    return [one for chunk in Trainer(method, data, chunk_size).run(jobs, len(JOBS[0].rows)) for one in chunk]


@functools.cache
def trained(name):
    return outcomes(small(name))


def accuracy(fits, targets):
    right = [record_scores(fit.scores).argmax(1) == targets for fit in fits]
    return np.mean([hits[split.test] for hits, split in zip(right, SPLITS, strict=True)])


@pytest.mark.parametrize("name", NAMES)
def test_it_learns(name):
    assert accuracy(trained(name), data_for(name).targets) > 0.95


@pytest.mark.parametrize("name", NAMES)
def test_shuffled_labels_score_at_chance(name):
    """The signals are shuffled against the labels and their facts, so the same compiled program serves."""
    own = data_for(name)
    shuffled = [dataclasses.replace(own, signals=np.random.default_rng(k).permutation(own.signals)) for k in range(3)]
    assert 0.15 < np.mean([accuracy(outcomes(small(name), data), data.targets) for data in shuffled]) < 0.47


@pytest.mark.parametrize("name", NAMES)
def test_changing_test_rows_changes_no_weight(name):
    data, test = data_for(name), SPLITS[0].test
    signals, labels, meta = data.signals.copy(), data.labels.copy(), data.meta.copy()
    meta.iloc[test] = data.meta.iloc[test[::-1]].to_numpy()
    signals[test], labels[test] = 50 * signals[test] + 7, labels[test][::-1]
    changed = outcomes(small(name), dataclasses.replace(data, signals=signals, labels=labels, meta=meta))[0]
    jax.tree.map(np.testing.assert_array_equal, changed.variables(), trained(name)[0].variables())
    assert not np.allclose(changed.scores[test], trained(name)[0].scores[test])


@pytest.mark.parametrize("name", NAMES)
def test_a_restored_model_gives_the_fits_scores(name, tmp_path):
    fit = trained(name)[3]
    hj.Model.of(small(name), fit.variables(), data_for(name)).save(tmp_path / "model")
    chances = hj.Model.load(tmp_path / "model").predict_proba(data_for(name).signals)
    np.testing.assert_allclose(chances, jax.nn.softmax(record_scores(fit.scores)), atol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_the_model_is_a_pure_function_of_raw_signals_on_any_device(name):
    model, signals = hj.Model.of(small(name), trained(name)[0].variables(), data_for(name)), data_for(name).signals[:4]
    model = dataclasses.replace(model, rule=dataclasses.replace(model.rule, temperature=3.0))

    def value_and_gradients(variables, record):
        return model.apply(variables, record), jax.grad(lambda *at: model.apply(*at)[0], (0, 1))(variables, record)

    logits, gradients = jax.jit(jax.vmap(value_and_gradients, (None, 0)))(model.variables, signals)
    np.testing.assert_allclose(3 * logits, record_scores(trained(name)[0].scores[:4]), rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(jax.nn.softmax(logits), model.predict_proba(signals), atol=1e-3)
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(gradients))
    assert rounded_products(jax.jit(model.apply).lower(model.variables, signals).as_text()) == []
    with pytest.raises((flax.errors.FlaxError, ValueError)):  # The bare network would take raw signals for scaled ones.
        model.network.apply(model.variables, signals)


@pytest.mark.parametrize("name", ["rocket", "softmax", "cnn", "ae_dnn", "drncnn"])
def test_a_fit_in_a_vmapped_and_sharded_chunk_equals_a_lone_fit(name):
    """Briefly trained, since rounding grows along the way. Batch statistics are among the variables."""
    brief = {"ae_dnn": {"epochs": 2, "pretrain_epochs": 2, "head_epochs": 2}, "rocket": {"penalties": (0.1,)}}
    method = small(name, **brief.get(name, {"epochs": 2}))
    for together, alone in zip(outcomes(method), outcomes(method, chunk_size=1), strict=True):
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3, rtol=2e-3),
            together.variables(),
            alone.variables(),
        )


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("softmax", {"epochs": 4}),
        ("softmax", {"epochs": 4, "scaling": "centre"}),
        (
            "softmax",
            {"epochs": 4, "scaling": "standard", "window": 60, "max_correlation": 0.4, "whitening": 0.1},
        ),
        (
            "ae_dnn",
            {
                "epochs": 2,
                "head_epochs": 2,
                "pretrain_epochs": 4,
                "l2": 0.05,
                "hidden": (12, 6),
                "sparsity_weight": 0,
            },
        ),
    ],
)
def test_row_space_training_equals_dense_training(name, changes):
    method = table.resolve(name, changes)
    reduced, dense = (outcomes(one, jobs=JOBS[:1])[0] for one in (method, dataclasses.replace(method, prepare=None)))
    np.testing.assert_allclose(reduced.losses, dense.losses, rtol=5e-3, atol=1e-6)
    for a, b in zip(*(jax.tree.leaves(fit.variables()) for fit in (reduced, dense)), strict=True):
        np.testing.assert_allclose(a, b, atol=5e-3 * np.abs(b).max() + 1e-7)


def test_more_records_than_features_train_densely():
    data = dataclasses.replace(DATA, signals=DATA.signals[:, 2:7])
    assert accuracy(outcomes(table.resolve("softmax"), data), data.targets) > 0.95


def test_a_constant_channel_gives_no_nan():
    signals = DATA.signals.copy()
    signals[..., 2] = 5
    for name in ("rocket", "softmax", "cnn", "ae_dnn", "drncnn"):
        fits = outcomes(small(name), dataclasses.replace(DATA, signals=signals))
        assert fits[0].kept_channels.tolist() == [True, True, False]
        assert accuracy(fits, DATA.targets) > 0.9


def test_batch_statistics_are_right_after_very_few_steps():
    targets = np.arange(6) % 2
    signals = np.random.default_rng(0).normal(0, 0.1, (6, 3, 1)) + targets[:, None, None]
    data = hj.Dataset.from_arrays(signals, targets, 10)
    (fit,) = outcomes(table.resolve("drncnn"), data, jobs=[Job(np.arange(6), np.random.SeedSequence(0))])
    np.testing.assert_allclose(np.exp(record_scores(fit.scores))[np.arange(6), targets], 1, atol=0.05)
