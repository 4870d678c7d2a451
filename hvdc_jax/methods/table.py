"""The table of methods."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from hvdc_jax.errors import require, unknown_name
from hvdc_jax.models.arm_net import ArmNet
from hvdc_jax.models.autoencoder import StackedAutoencoder
from hvdc_jax.models.cnn import Cnn
from hvdc_jax.models.dense import FullyConnected
from hvdc_jax.models.drncnn import Drncnn
from hvdc_jax.models.locator import Locator
from hvdc_jax.models.recurrent import Recurrent
from hvdc_jax.models.rocket import Rocket
from hvdc_jax.models.softmax import Softmax
from hvdc_jax.settings import with_values
from hvdc_jax.training import arm_data, arm_details, arm_fit, full_batch, locating, ridge, row_space
from hvdc_jax.training.method import Method
from hvdc_jax.training.minibatch import Minibatch
from hvdc_jax.training.preprocessing import Preprocessing

# DRNCNN and its baselines get the same inputs and the same budget.
_WINDOWS = Preprocessing("channel_range", window=1000, knee=1e-4, whitening=1e-3)
_ADAM = Minibatch(batch_size=64, learning_rate=0.01, l2=3e-3)
_ADAM_RECURRENT = dataclasses.replace(_ADAM, l2=3e-4)
SWITCHES = {"a": "residual", "b": "batch_norm", "c": "dilated", "d": "prelu"}


def _ablation(letters: str) -> Method:
    """DRNCNN with only these switches on."""
    name = {"": "drncnn_plain", "abcd": "drncnn"}.get(letters, f"drncnn_{letters}")
    module = with_values(Drncnn(), {switch: letter in letters for letter, switch in SWITCHES.items()})
    return Method(name, module, _ADAM, _WINDOWS)


# The rows of the DC filter paper's Table 4, in its order, by the letters of their switches.
ABLATIONS = {
    letters: _ablation(letters)
    for count in range(len(SWITCHES) + 1)
    for letters in map("".join, itertools.combinations(SWITCHES, count))
}
_ROWS = (
    Method("rocket", Rocket(), ridge.Ridge(), Preprocessing("standard", knee=0.02), ridge.fit),
    Method(
        "softmax",
        Softmax(),
        full_batch.FullBatch(),
        Preprocessing("raw"),
        full_batch.fit_softmax,
        row_space.prepare,
        aligned=True,
    ),
    Method(
        "cnn",
        Cnn(),
        Minibatch(batch_size=16, optimizer="sgd", learning_rate=0.01, momentum=0.95, l2=1e-4),
        Preprocessing("centre"),
        aligned=True,
    ),
    Method(
        "ae_dnn",
        StackedAutoencoder(),
        full_batch.Pretraining(),
        Preprocessing("channel_range"),
        full_batch.fit_autoencoder,
        row_space.prepare,
        aligned=True,
    ),
    Method("fc", FullyConnected(), _ADAM, _WINDOWS),
    Method("rnn", Recurrent(), _ADAM_RECURRENT, _WINDOWS),
    Method("lstm", Recurrent(gated=True), _ADAM_RECURRENT, _WINDOWS),
    Method(
        "locator",
        Locator(),
        locating.Locating(epochs=250, batch_size=128, learning_rate=5e-3, l2=1e-5),
        Preprocessing("standard", knee=1e-4, whitening=1e-3),
        locating.fit,
        adapt=locating.adapt,
        facts=locating.facts,
        details=locating.details,
        settled=True,
        folds=1,
    ),
    Method(
        "arm_net",
        ArmNet(),
        arm_fit.ArmTraining(),
        Preprocessing("raw"),
        arm_fit.fit,
        adapt=arm_data.adapt,
        facts=arm_data.facts,
        details=arm_details.details,
        folds=1,
    ),
    *ABLATIONS.values(),
)
METHODS = {method.name: method for method in _ROWS}
DEFAULT = "rocket"


def register(method: Method) -> Method:
    """Adds a row, so that configs and stored models can name it."""
    require(method.name not in (row.name for row in _ROWS), f"{method.name} is built in. Choose another name.")
    METHODS[method.name] = method
    return method


def resolve(method: str | Method, settings: Mapping[str, Any] | None = None) -> Method:
    """A row of the table, or the given one, with some settings changed."""
    if not isinstance(method, Method):
        if method not in METHODS:
            raise unknown_name("method", str(method), METHODS)
        method = METHODS[method]
    return method.configured(settings or {})


def resolve_all(methods: Iterable[str | Method], settings: Mapping[str, Mapping[str, Any]]) -> tuple[Method, ...]:
    """Rows with their own entry of `settings` applied, over those under "all" that they have."""
    rows = [resolve(method) for method in methods]
    known = METHODS | {row.name: row for row in rows}
    for name, values in settings.items():
        require(isinstance(values, Mapping), f'Settings go under a method or "all", as in settings.all.{name}.')
        if name != "all" and values:
            resolve(known.get(name, name), values)
    common = settings.get("all", {})
    names = {name for row in known.values() for name in row.settings}
    for name in common.keys() - names:
        raise unknown_name("setting", name, sorted(names))
    return tuple(
        row.configured(
            {name: common[name] for name in common.keys() & row.settings.keys()} | dict(settings.get(row.name, {}))
        )
        for row in rows
    )
