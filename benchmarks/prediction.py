"""One warm prediction of one record, beside the same network with the same weights in PyTorch.

Each side goes from a raw NumPy record of its paper's size to a label, and ours checks its input too. Times are
the best median of several rounds, which the two sides take in turn. Weights are random: they do not affect the time.
"""

import statistics
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch
from torch import nn

import hvdc_jax as hj
from benchmarks import torch_peers
from benchmarks.measure import Options, Row, measured, operations
from hvdc_jax.methods import table
from hvdc_jax.training import preprocessing
from hvdc_jax.training.method import record_logits

# By method: its study's settings, and its [time, channel] record.
CASES: dict[str, tuple[dict[str, Any], tuple[int, int]]] = {
    "softmax": ({}, (5001, 9)),
    "cnn": ({}, (5001, 9)),
    "ae_dnn": ({}, (5001, 9)),
    "drncnn": ({"decimation": 20}, (4000, 32)),
}
TARGET = 2
_CLASSES = 7


def untrained(name: str, settings: dict[str, Any], signals: np.ndarray) -> hj.Model:
    """A model with random weights, and a scaling fitted to the signals."""
    method, rng, key = table.resolve(name, settings), np.random.default_rng(0), jax.random.key(0)
    data = hj.Dataset.from_arrays(signals, np.arange(len(signals)) % _CLASSES, 50_000)
    blank = hj.Model.of(method, {}, data)

    def draw(path: Any, array: Any) -> np.ndarray:
        values = rng.normal(0, np.prod(array.shape[:-1]) ** -0.5 / 2, array.shape).astype(np.float32)
        return abs(values) + 0.5 if path[-1].key == "var" else values

    shapes = jax.eval_shape(blank.network.init, key, signals[:1, : blank.window])
    fit = jax.jit(preprocessing.fit, static_argnums=0)
    examples = fit(method.preprocessing, key, method.preprocessing.decimate(signals), np.arange(len(data)), len(data))
    scaling = jax.device_get(examples.scaling)._asdict()
    return hj.Model.of(method, jax.tree.map_with_path(draw, shapes) | {"scaling": scaling}, data)


def _layers(model: hj.Model) -> Iterator[nn.Module]:
    """The model's network in PyTorch, for [batch, channel, time] inputs if it has convolutions."""
    name, params = model.method.name, model.variables["params"]

    def fill(layer: Any, kernel: np.ndarray, bias: np.ndarray | None = None) -> Any:
        layer.weight.data = torch.tensor(kernel.T).contiguous()
        if bias is not None:
            layer.bias.data = torch.tensor(bias)
        return layer

    if name in ("softmax", "ae_dnn"):
        yield nn.Flatten()
        for key in sorted(params):  # The encoders, and then the head.
            yield fill(nn.Linear(*params[key]["kernel"].shape), **params[key])
            yield from [nn.Hardtanh(0, 1)] * (key != "head")
        return
    whole: Any = torch_peers.network(name, model.method.settings, model.window, len(model.channels), _CLASSES)
    *layers, head = whole
    kernel = params["head"]["kernel"]
    if name == "cnn":
        fill(layers[0], **params["conv"])
        kernel = kernel.reshape(-1, layers[0].out_channels, _CLASSES).swapaxes(0, 1).reshape(kernel.shape)
    else:
        for depth, block in enumerate(layers[:-4]):
            fill(block.conv, **params[f"conv_{depth}"])
            fill(block.norm, params[f"norm_{depth}"]["scale"], params[f"norm_{depth}"]["bias"])
            fill(block.activate, params[f"slope_{depth}"])
            if f"skip_{depth}" in params:
                fill(block.skip, **params[f"skip_{depth}"])
            seen = model.variables["batch_stats"][f"norm_{depth}"]
            block.norm.running_mean, block.norm.running_var = torch.tensor(seen["mean"]), torch.tensor(seen["var"])
        fill(layers[-2], **params["dense"])
        fill(layers[-1], params["slope_dense"])
    yield from [*layers, fill(head, kernel, params["head"]["bias"])]


def peer(model: hj.Model) -> Callable[[np.ndarray], np.ndarray]:
    """The function from a raw [time, channel] record to its probabilities, in PyTorch."""
    network, settings = nn.Sequential(*_layers(model)).eval(), model.method.preprocessing
    scaling = {name: torch.tensor(part) for name, part in model.variables["scaling"].items() if part is not None}
    starts = preprocessing.covering_starts(model.samples // settings.decimation, model.window).tolist()

    @torch.inference_mode()
    def chances(record: np.ndarray) -> np.ndarray:
        x = torch.from_numpy(record)
        if settings.decimation > 1:
            x = x[: len(x) - len(x) % settings.decimation].unflatten(0, (-1, settings.decimation)).mean(1)
        if "knee" in scaling:
            x = (x.abs() / scaling["knee"]).log1p().copysign(x)
        x = (x if settings.scaling == "raw" else x - scaling["offset"]) * scaling["gain"]
        if "mixing" in scaling:
            x = x @ scaling["mixing"]
        x = torch.stack([x[start : start + model.window] for start in starts]) if len(starts) > 1 else x[None]
        logits = network(x.transpose(1, 2) if model.method.name in ("cnn", "drncnn") else x)
        return (logits.mean(0) if len(starts) > 1 else logits[0]).softmax(0).numpy()

    return chances


def compare(name: str, rounds: int = 7, calls: int = 50) -> Row:
    """Times one method."""
    settings, shape = CASES[name]
    signals = np.random.default_rng(0).uniform(0.5, 2, (2 * _CLASSES, *shape)).astype(np.float32)
    model, record = untrained(name, settings, signals), signals[0]
    chances = peer(model)
    agrees = np.allclose(model.predict_proba(record), chances(record), rtol=0, atol=1e-4)
    sides = (lambda: model.predict(record), lambda: model.classes[chances(record).argmax()])
    with measured() as usage:
        medians = [
            [statistics.median(timeit.repeat(side, number=1, repeat=calls)) for side in sides] for _ in range(rounds)
        ]
    usage.seconds, theirs = np.min(medians, axis=0).tolist()
    parts = model.network, model.method.preprocessing, model.window, model.variables
    usage.operations = operations(lambda x: record_logits(*parts, x), record)
    usage.traffic = record.nbytes + sum(leaf.nbytes for leaf in jax.tree.leaves(model.variables["params"]))
    return Row(f"one prediction, {name}", usage, "PyTorch", theirs, TARGET, agrees, "probabilities within 1e-4")


def rows(_: Options) -> Iterator[Row]:
    return map(compare, CASES)
