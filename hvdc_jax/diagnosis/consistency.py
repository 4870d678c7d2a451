"""Whether a loaded model's arrays and its description fit each other. Each check raises ValueError with the cause."""

import functools
import math
from typing import Protocol

import jax
import numpy as np

from hvdc_jax.decision.calibration import Calibration
from hvdc_jax.decision.novelty import Envelope, Trait
from hvdc_jax.decision.rule import Trained
from hvdc_jax.errors import listed
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.training import minibatch
from hvdc_jax.training.forward import window_scores
from hvdc_jax.training.method import Method


class Stored(Trained, Protocol):
    """A `Model`, as far as storing and checking it go."""

    @property
    def method(self) -> Method: ...
    @property
    def calibration(self) -> Calibration | None: ...
    @property
    def channel_map(self) -> ChannelMap: ...
    @property
    def window(self) -> int: ...


def check(model: Stored) -> None:
    """Checks a `Model` without running its network."""
    _check_description(model)
    _check_network(model)
    if model.envelope is not None:
        _check_envelope(model.envelope, model.samples, len(model.channels))


def _check_description(model: Stored) -> None:
    classes, channels = model.classes, model.channels
    is_list = classes.ndim == 1 and classes.dtype.kind in "Uiufb"
    _expect(is_list and len(set(classes.tolist())) == len(classes), "its classes are not a list of distinct labels")
    _expect(model.healthy is None or model.healthy in classes.tolist(), "its healthy label is not among its classes")
    is_estimate = isinstance(model.label_unit, str)
    _expect(is_estimate == ("label" in model.variables) != bool(len(classes)), "its labels do not fit its arrays")
    _expect(all(isinstance(text, str) for text in channels + model.units), "its channels and units are not all text")
    _expect(len(channels) == len(model.units), f"it names {len(channels)} channels and {len(model.units)} units")
    sizes = {"sample_rate": model.sample_rate, "samples": model.samples, "temperature": model.rule.temperature}
    for name, value in sizes.items():
        kinds = (int,) if name == "samples" else (int, float)
        _expect(type(value) in kinds and 0 < value < math.inf, f"its {name} is {value!r}")
    _expect(model.window > 0, "its records are shorter than its decimation")


def _check_network(model: Stored) -> None:
    network, variables, channels = model.network, model.variables, len(model.channels)
    by_channel, by_sample = (channels,), (model.window, channels)
    allowed: dict[str, list] = {
        "offset": [by_channel, by_sample],
        "gain": [by_channel, by_sample],
        "knee": [by_channel],
    }
    for name, part in variables["scaling"].items():
        _expect_shape(f"scaling's {name}", part, *allowed.get(name, [by_channel * 2]))
    window = jax.ShapeDtypeStruct((1, *by_sample), np.float32)
    try:
        scores = jax.eval_shape(functools.partial(window_scores, network, model.window), variables, window)
    except Exception as error:  # Flax, JAX and the module itself each have their own kinds.
        raise ValueError(f"its arrays do not fit its settings: {error}") from None
    _expect(
        scores.shape[-1] == max(len(model.classes), 1), f"it names {len(model.classes)} classes for {scores.shape[-1]}"
    )
    # Flax ignores weights that it does not need. Only the usual fit is known to store no others on purpose.
    if model.method.fit is minibatch.fit:
        needed = jax.eval_shape(lambda x: network.init(jax.random.key(0), x, train=False), window)
        spare = variables["network"].get("params", {}).keys() - needed.get("params", {}).keys()
        _expect(not spare, f"its arrays do not fit its settings, which have no use for {listed(sorted(spare))}")


def _check_envelope(envelope: Envelope, samples: int, channels: int) -> None:
    traits = int(Trait.SHAPE) if envelope.template is None else len(Trait)
    shapes = {
        "floor": (channels,),
        "centre": (channels,),
        "relation": (channels, channels),
        "seen": (len(envelope.seen), traits, channels),
        "tolerance": (traits, channels),
        "template": (samples, channels),
        "healthy": (samples, channels),
    }
    for name, shape in shapes.items():
        _expect_shape(f"envelope's {name}", getattr(envelope, name), shape)


def _expect_shape(name: str, array: np.ndarray | None, *shapes: tuple[int, ...]) -> None:
    if array is not None:
        _expect(array.shape in shapes, f"its {name} has shape {array.shape}, not {shapes[-1]}")


def _expect(condition: bool, cause: str) -> None:
    if not condition:
        raise ValueError(cause)
