"""A model's fields as the plain values and arrays that `checkpoint` stores."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hvdc_jax.diagnosis import checkpoint, consistency
from hvdc_jax.diagnosis.calibration import Calibration
from hvdc_jax.diagnosis.novelty import Envelope
from hvdc_jax.errors import require
from hvdc_jax.files import PathLike
from hvdc_jax.methods import table

_PLAIN = ("channels", "units", "sample_rate", "samples", "healthy")

Loaded = TypeVar("Loaded")


def write(path: PathLike, fields: dict[str, Any], overwrite: bool) -> None:
    """Writes the fields of a `Model`."""
    method, calibration, envelope = fields["method"], fields["calibration"], fields["envelope"]
    description = {
        "method": method.name,
        "settings": method.settings,
        "classes": fields["classes"].tolist(),
        **{name: fields[name] for name in _PLAIN},
        "calibration": calibration and dataclasses.asdict(calibration),
    }
    arrays = {"variables": fields["variables"]}
    if envelope is not None:
        arrays["envelope"] = {name: part for name, part in vars(envelope).items() if part is not None}
    checkpoint.write(path, description, arrays, overwrite)


def read(path: PathLike, build: Callable[..., Loaded]) -> Loaded:
    """The `Model` that `build` makes of the stored fields, if they fit one another."""
    description, arrays = checkpoint.read(path)
    name = description.get("method")
    require(
        not isinstance(name, str) or name in table.METHODS,
        f"{path} needs the method {name!r}. Call hvdc_jax.register with it before loading, or upgrade hvdc_jax.",
    )
    with checkpoint.as_damage(path):
        plain = {name: description[name] for name in _PLAIN}
        model = build(
            method=table.resolve(description["method"], description["settings"]),
            variables=arrays["variables"],
            classes=np.array(description["classes"]),
            calibration=description["calibration"] and Calibration(**description["calibration"]),
            envelope=Envelope(**arrays["envelope"]) if "envelope" in arrays else None,
            **plain | {"channels": tuple(plain["channels"]), "units": tuple(plain["units"])},
        )
        consistency.check(model)
    return model
