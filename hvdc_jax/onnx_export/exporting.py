"""A model as an ONNX file that takes raw signals. docs/export.md describes the file."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from hvdc_jax.data.mmc_names import ARMS, CURRENTS, HEALTHY, SWITCHES
from hvdc_jax.diagnosis import frames
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.files import PathLike, check_output, staged
from hvdc_jax.training.method import record_logits

FORMAT_VERSION = 1


def export(model: Model, path: PathLike, overwrite: bool = False, streaming: bool = False) -> None:
    """Writes an ONNX file that gives `probabilities` and `label` for [record, time, channel] `signals`.

    With `streaming`, an `arm_net` model is written in the form that takes samples as they come.
    """
    check_target(path, overwrite)
    content = _streaming(model) if streaming else _by_record(model)
    with staged(path) as draft:
        draft.write_bytes(content)


def check_target(path: PathLike, overwrite: bool) -> None:
    """Refuses a path that cannot be written, and to replace anything but an earlier export."""
    check_output(path, overwrite, "ONNX file", _is_export)


def _is_export(path: Path) -> bool:
    """Whether a file opens with the tag of ONNX's first field, and holds our entry `format` in its metadata."""
    content = path.read_bytes()
    return content.startswith(b"\x08") and b'\x06format\x12\x11"hvdc_jax export"' in content


def _by_record(model: Model) -> bytes:
    from hvdc_jax.onnx_export.graph import translate

    def of_record(record: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits = record_logits(model.network, model.method.preprocessing, model.window, model.variables, record)
        # The file cannot raise an error, and a network may turn NaN into a confident answer.
        chances = jnp.where(jnp.isfinite(record).all(), jax.nn.softmax(logits / model.temperature), jnp.nan)
        return chances, logits.argmax()

    return translate(
        of_record,
        {"signals": jax.ShapeDtypeStruct((model.samples, len(model.channels)), jnp.float32)},
        ("probabilities", "label"),
        metadata(model),
        axis="record",
        lookups={"label": model.classes},
    )


def _streaming(model: Model) -> bytes:
    from hvdc_jax.onnx_export.graph import translate

    about, network = metadata(model, streaming=True), model.network

    def of_frame(history: jax.Array, samples: jax.Array) -> tuple[jax.Array, ...]:
        currents = jnp.concatenate([history, samples])
        frame = frames.frames_of(network, model.method.preprocessing, model.variables, currents)
        logits = jnp.concatenate([jnp.zeros(1), frame.evidence.ravel()])
        arm = frame.alarm[0].argmax()
        named = 1 + len(SWITCHES) * arm + frame.evidence[0, arm].argmax()
        alarm = jnp.where(frames.strength(frame)[0] > frames.threshold_of(model), named, 0)
        return currents[len(samples) :], jax.nn.softmax(logits), alarm, frame.doubt[0]

    shapes = {name: jax.ShapeDtypeStruct((about[name], len(CURRENTS)), jnp.float32) for name in ("history", "samples")}
    outputs = "next_history", "probabilities", "alarm", "doubt"
    return translate(of_frame, shapes, outputs, about, axis="frame", carried=1)


def metadata(model: Model, streaming: bool = False) -> dict[str, Any]:
    """What a program must know to feed the file and to read its answers."""
    about = {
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
    if not streaming:
        return about
    network = frames.require_causal(model, "The streaming form")
    (hop, reach), (channels, units) = frames.sizes(model), frames.currents_of(model)
    switches = [f" {switch}" * network.knows_switch for switch in SWITCHES]
    faults = [f"{frames.label_of(model, arm)}{switch}" for arm in range(len(ARMS)) for switch in switches]
    return about | {
        "classes": [HEALTHY if model.healthy is None else model.healthy, *faults],
        "channels": channels,
        "units": units,
        "samples": hop,
        "history": len(frames.lead(model)) + reach - hop,
        "doubts": ["", *frames.REASONS.values()],
    }
