"""One record takes a shorter way through a model than several do."""

import dataclasses
import pickle

import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.methods import table
from tests.diagnosis.untrained import DATA, untrained

BY_SAMPLE = np.random.default_rng(0).uniform(0.5, 1, (2, 30, 3)).astype(np.float32)


def model_of(name, settings, scaling):
    model = untrained(table.resolve(name, settings))
    scaling = model.variables["scaling"] if scaling is None else dict(zip(("offset", "gain"), scaling, strict=True))
    return dataclasses.replace(model, variables=model.variables | {"scaling": scaling})


@pytest.mark.parametrize(
    ("name", "settings", "scaling"),
    [
        ("softmax", {}, np.float32([[0, 0, 0], [1, 0, 2]])),
        ("softmax", {}, None),
        ("softmax", {"window": 40}, BY_SAMPLE[:, 0]),
        ("ae_dnn", {"hidden": (9, 5)}, BY_SAMPLE),
        ("cnn", {}, BY_SAMPLE),
        ("fc", {"hidden": (2500,)}, None),  # Too large to be compiled in.
    ],
)
def test_a_lone_record_scores_as_in_a_batch(name, settings, scaling):
    model = model_of(name, settings, scaling)
    together, record = model.predict_proba(DATA.signals)[1], DATA.signals[1]
    for form in (record, record.astype(float), np.asfortranarray(record)):
        np.testing.assert_allclose(model.predict_proba(form), together, atol=1e-6, strict=True)
        np.testing.assert_allclose(model.predict_proba(form[None]), together[None], atol=1e-6, strict=True)
    assert pickle.loads(pickle.dumps(model)).predict(record) == model.classes[together.argmax()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ae_dnn", np.inf, "infinite"),
        ("cnn", np.nan, "NaN"),
        ("softmax", -np.inf, "infinite"),
        ("softmax", 1e38, "too large"),
    ],
)
def test_a_lone_record_is_checked(name, value, message):
    record = DATA.signals[0].copy()
    record[7, 1] = value
    with pytest.raises(hj.InputError, match=message):
        model_of(name, {}, BY_SAMPLE * np.float32(1e4)).predict(record)
