"""A model's fields in a folder: model.json and an Orbax checkpoint. docs/files.md describes the layout."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from hvdc_jax.diagnosis.calibration import Calibration
from hvdc_jax.diagnosis.novelty import Envelope
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike, check_format, refuse_existing, staged
from hvdc_jax.training import table

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
_ARRAYS = "checkpoint"
_PLAIN = ("channels", "units", "sample_rate", "samples", "healthy")


def check_target(path: PathLike, overwrite: bool) -> None:
    """Refuses to replace anything but a model, even when asked to overwrite."""
    target = Path(path)
    if target.is_dir() and not any(target.iterdir()):
        return
    refuse_existing(path, overwrite)
    require(
        not target.exists() or (target / DESCRIPTION).is_file(),
        f"{path} exists and is not a model, so it is not replaced. Choose another name.",
    )


def write(path: PathLike, fields: dict[str, Any], overwrite: bool) -> None:
    """Writes the fields of a `Model`."""
    from orbax.checkpoint import v1 as orbax

    check_target(path, overwrite)
    method, calibration, envelope = fields["method"], fields["calibration"], fields["envelope"]
    description = {
        "format": "hvdc_jax model",
        "format_version": FORMAT_VERSION,
        "method": method.name,
        "settings": method.settings,
        "classes": fields["classes"].tolist(),
        **{name: fields[name] for name in _PLAIN},
        "calibration": calibration and dataclasses.asdict(calibration),
    }
    arrays = {"variables": fields["variables"]}
    if envelope is not None:
        arrays["envelope"] = {name: part for name, part in vars(envelope).items() if part is not None}
    with staged(path) as draft:
        draft.mkdir()
        orbax.save(draft / _ARRAYS, arrays)
        (draft / DESCRIPTION).write_text(json.dumps(description, indent=1, ensure_ascii=False), "utf-8")


def read(path: PathLike) -> dict[str, Any]:
    """The arguments for `Model`."""
    from orbax.checkpoint import v1 as orbax

    folder = Path(path).resolve()  # Orbax takes no relative path.
    require(folder.exists(), f"{path}: no such model.")
    require((folder / DESCRIPTION).is_file(), f"{path} is not a hvdc_jax model: it has no {DESCRIPTION}.")
    try:
        description = json.loads((folder / DESCRIPTION).read_text("utf-8"))
        check_format(path, "model", description.get("format"), description.get("format_version"), FORMAT_VERSION)
        require(
            description["method"] in table.METHODS,
            f"{path} needs the method {description['method']!r}. Call hvdc_jax.register with it before loading.",
        )
        arrays: Any = orbax.load(folder / _ARRAYS)
        plain = {name: description[name] for name in _PLAIN}
        return plain | {
            "method": table.resolve(description["method"], description["settings"]),
            "variables": arrays["variables"],
            "classes": np.array(description["classes"]),
            "channels": tuple(plain["channels"]),
            "units": tuple(plain["units"]),
            "calibration": description["calibration"] and Calibration(**description["calibration"]),
            "envelope": Envelope(**arrays["envelope"]) if "envelope" in arrays else None,
        }
    except InputError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds, some of them plain `Exception`.
        cause = (str(error).splitlines() or [""])[0][:200]
        raise InputError(f"{path} is damaged: {type(error).__name__}: {cause}") from None
