"""A model as an ONNX file that takes raw signals. docs/export.md describes the file."""

from typing import Any

import jax
import jax.numpy as jnp

from hvdc_jax.diagnosis.model import Model
from hvdc_jax.files import PathLike, refuse_existing, staged
from hvdc_jax.training.method import record_logits

FORMAT_VERSION = 1


def export(model: Model, path: PathLike, overwrite: bool = False) -> None:
    """Writes an ONNX file that gives `probabilities` and `label` for [record, time, channel] `signals`."""
    from hvdc_jax.diagnosis.onnx_graph import translate

    refuse_existing(path, overwrite)

    def of_record(record: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits = record_logits(model.network, model.method.preprocessing, model.window, model.variables, record)
        # The file cannot raise an error, and a network may turn NaN into a confident answer.
        chances = jnp.where(jnp.isfinite(record).all(), jax.nn.softmax(logits / model.temperature), jnp.nan)
        return chances, logits.argmax()

    content = translate(
        of_record,
        {"signals": jax.ShapeDtypeStruct((model.samples, len(model.channels)), jnp.float32)},
        ("probabilities", "label"),
        metadata(model),
        axis="record",
        lookups={"label": model.classes},
    )
    with staged(path, overwrite) as draft:
        draft.write_bytes(content)


def metadata(model: Model) -> dict[str, Any]:
    """What a program must know to feed the file and to read its answers."""
    return {
        "format": "hvdc_jax export",
        "format_version": FORMAT_VERSION,
        "method": model.method.name,
        "classes": model.classes.tolist(),
        "healthy": model.healthy,
        "channels": list(model.channels),
        "units": list(model.units),
        "sample_rate": model.sample_rate,
        "samples": model.samples,
    }
