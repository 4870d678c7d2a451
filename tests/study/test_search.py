"""Lists of learning rates and penalties."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import hvdc_jax as hj
from hvdc_jax.data.splits import repeated_splits, validation
from hvdc_jax.methods import table
from hvdc_jax.training import minibatch, search
from hvdc_jax.training.batches import Job, Trainer
from tests.toys import three_phase

DATA = dataclasses.replace(three_phase(per_class=20, samples=60), groups=np.arange(60) // 6 * 3 + np.arange(60) % 3)
SPLIT = repeated_splits(DATA, 0.3, 1, seed=0)[0]
JOB = Job(SPLIT.train, np.random.SeedSequence(0))
SMALL = {"stride": 3, "pool": 2, "optimizer": "adam"}
# Too slow, right, and overflowing; no penalty, and one that crushes the weights.
LISTS = {"learning_rate": (1e-7, 0.02, 1e30), "l2": (1e4, 0.0)}
TRACES = []


def counted_fit(task, key):
    TRACES.append(task.settings.learning_rate)
    return minibatch.fit(task, key)


CNN = dataclasses.replace(table.resolve("cnn", SMALL), fit=counted_fit)


def fit(data, **settings):
    return next(Trainer(CNN.configured(settings), data, 4).run([JOB], len(JOB.rows)))[0]


def test_one_program_finds_the_values_that_work_and_trains_them_on_all_training_rows():
    searched = fit(DATA, **LISTS)
    assert searched.chosen == {"learning_rate": 0.02, "l2": 0.0} and sum(not isinstance(x, float) for x in TRACES) == 1
    np.testing.assert_allclose(searched.losses, fit(DATA, **searched.chosen).losses, rtol=0.01, atol=1e-5)


def test_test_rows_play_no_part_in_the_choice(monkeypatch):
    validation_loss, seen = search.validation_loss, []
    monkeypatch.setattr(
        search, "validation_loss", lambda *arguments: seen.append(validation_loss(*arguments)) or seen[-1]
    )
    signals, labels = DATA.signals.copy(), DATA.labels.copy()
    signals[SPLIT.test], labels[SPLIT.test] = 50 * signals[SPLIT.test] + 7, np.roll(labels[SPLIT.test], 1)
    first, second = (fit(data, **LISTS) for data in (DATA, dataclasses.replace(DATA, signals=signals, labels=labels)))
    assert seen and seen[: len(seen) // 2] == seen[len(seen) // 2 :]
    jax.tree.map(np.testing.assert_array_equal, first.variables(), second.variables())


def test_validation_rows_are_whole_groups_of_the_training_side():
    part = validation(DATA, JOB.rows, JOB.seed)
    assert sorted([*part.train, *part.test]) == JOB.rows.tolist()
    assert not set(DATA.groups[part.train]) & set(DATA.groups[part.test])
    assert set(DATA.targets[part.test]) == {0, 1, 2} and 0.1 < len(part.test) / len(JOB.rows) < 0.35


def test_the_table_and_the_checkpoint_show_the_choice(tmp_path):
    config = hj.load_config("own_data", {"settings.all.l2": (1e4, 0.001), "settings.ae_dnn.hidden": (8,)})
    hj.sweep(DATA, "ae_dnn", 0.3, 2, settings=config.settings.to_dict(), workdir=tmp_path, progress=False)
    rows = pd.read_csv(tmp_path / "results.csv")
    assert rows["chosen_l2"].isin([1e4, 0.001]).all() and "chosen_learning_rate" not in rows
    assert (
        hj.Model.load(tmp_path / "checkpoints/ae_dnn/test_0.3/repeat_00").method.settings["l2"] == rows["chosen_l2"][0]
    )


def test_train_keeps_the_chosen_value():
    model = hj.train(DATA, "cnn", settings=SMALL | {"learning_rate": [1e-7, 0.02]}, progress=False)
    assert model.method.settings["learning_rate"] == 0.02 and model.calibration.accuracy > 0.9


def test_one_value_in_a_list_is_that_value():
    assert table.resolve("cnn", {"learning_rate": [0.01, 0.01]}) == table.METHODS["cnn"]
    assert hash(hj.Minibatch(l2=[0, 1])) == hash(hj.Minibatch(l2=(0.0, 1.0)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rate": (0.1, -1)}, "learning_rate must be positive"),
        ({"learning_rate": ()}, "learning_rate is empty"),
        ({"l2": (0.1, "big")}, "l2 must be a number, not 'big'"),
        ({"momentum": (0.1, 0.2)}, "momentum must be a number"),
        ({"l2": (0.1, 0.2)}, "No training record can be held out"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(hj.InputError, match=message):
        hj.sweep(three_phase(per_class=2, samples=60), "cnn", 0.5, 1, settings={"cnn": settings}, workdir=tmp_path)
    assert not (tmp_path / "study.json").exists()
