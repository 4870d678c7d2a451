"""A model's fields as the plain values and arrays that `checkpoint` stores. docs/files.md describes them."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hvdc_jax.data.dataset import usual_healthy
from hvdc_jax.decision.baseline import Baseline
from hvdc_jax.decision.calibration import Calibration
from hvdc_jax.decision.estimates import EstimateRule
from hvdc_jax.decision.novelty import Envelope
from hvdc_jax.diagnosis import checkpoint, consistency
from hvdc_jax.diagnosis.consistency import Stored
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.channel_map import ChannelMap, Rule
from hvdc_jax.methods import table
from hvdc_jax.settings import to_values, with_values
from hvdc_jax.training.method import GROUPS
from hvdc_jax.trees import Tree

_PLAIN = ("channels", "units", "sample_rate", "samples", "healthy")
_TRAITS = {"envelope": Envelope, "baseline": Baseline}
# Version 1 kept no held-out logits to fit a rule's tail scale to. A flawless window model gets that of a sure one.
_FLAWLESS_TAIL_SCALE = 0.1
_STREAM_TAIL_SCALE = 3.0

Loaded = TypeVar("Loaded", bound=Stored)


def write(path: PathLike, model: Stored, overwrite: bool) -> None:
    """Writes a `Model`."""
    description = {
        "method": model.method.name,
        "settings": model.method.grouped_settings,
        "classes": model.classes.tolist(),
        **{name: getattr(model, name) for name in _PLAIN},
        "label_unit": model.label_unit,
        "rule": to_values(model.rule),
        "channel_map": [dataclasses.asdict(rule) for rule in model.channel_map.rules],
        "calibration": model.calibration and dataclasses.asdict(model.calibration),
    }
    arrays = {"variables": model.variables}
    for name in _TRAITS:
        if traits := getattr(model, name):
            arrays[name] = {field: part for field, part in vars(traits).items() if part is not None}
    checkpoint.write(path, description, arrays, overwrite)


def read(path: PathLike, build: Callable[..., Loaded]) -> Loaded:
    """The `Model` that `build` makes of the stored fields, if they fit one another."""
    description, arrays = checkpoint.read(path)
    name = description.get("method")
    require(
        not isinstance(name, str) or name in table.METHODS,
        f"{path} needs the method {name!r}. Name the file that registers it with --plugin, call hvdc_jax.register"
        " with it before loading, or upgrade hvdc_jax.",
    )
    with checkpoint.as_damage(path):
        if description["format_version"] == 1:
            description, arrays = _from_version_1(description, arrays)
        method, calibration = table.resolve(description["method"], description["settings"]), description["calibration"]
        plain = {name: description[name] for name in _PLAIN}
        unit = description.get("label_unit")
        model = build(
            label_unit=unit,
            method=dataclasses.replace(method, given=frozenset()),
            variables=arrays["variables"],
            classes=np.array(description["classes"]),
            channel_map=ChannelMap(tuple(Rule(**rule) for rule in description["channel_map"])),
            rule=with_values(method.rule if unit is None else EstimateRule(), description["rule"]),
            calibration=calibration
            and Calibration(calibration["right"], calibration["records"], tuple(calibration["never_held_out"])),
            **{name: kind(**arrays[name]) for name, kind in _TRAITS.items() if name in arrays},
            **plain | {"channels": tuple(plain["channels"]), "units": tuple(plain["units"])},
        )
        consistency.check(model)
    return model


def _from_version_1(description: dict[str, Any], arrays: Tree) -> tuple[dict[str, Any], Tree]:
    """It kept the settings in one group, and the rule's numbers among the weights and in the calibration."""
    method, network = table.resolve(description["method"]), dict(arrays["variables"])
    settings: dict[str, dict[str, object]] = {group: {} for group in GROUPS}
    # A field that a module has gained since then must default to what the module did before.
    for field in dataclasses.fields(method.module):
        if method.groups_with(field.name) == ["module"] and field.name not in description["settings"]:
            settings["module"][field.name] = field.default
    for name, value in description["settings"].items():
        # Of two settings with one name, it wrote the later group's over the module's.
        settings[(method.groups_with(name) or GROUPS)[-1]][name] = value
    variables, rule, calibration = (
        {"scaling": network.pop("scaling"), "network": network},
        {},
        description["calibration"],
    )
    if calibration:
        rule = {"temperature": calibration["temperature"]}
        if calibration["accuracy"] == 1:
            rule["tail_scale"] = _FLAWLESS_TAIL_SCALE
        calibration = {"right": calibration["accuracy"], "records": calibration["records"], "never_held_out": []}
    if "threshold" in to_values(method.rule):
        tail_scale = _STREAM_TAIL_SCALE / rule.get("temperature", 1)
        rule |= {"threshold": float(network["params"].pop("threshold")), "tail_scale": tail_scale, "ghost_margin": 0}
    healthy = description["healthy"]
    with contextlib.suppress(InputError):  # Two classes may have such names.
        healthy = usual_healthy(description["classes"]) if healthy is None else healthy
    changes = {"settings": settings, "rule": rule, "calibration": calibration, "healthy": healthy, "channel_map": []}
    return description | changes, arrays | {"variables": variables}
