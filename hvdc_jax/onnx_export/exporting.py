"""A model as an ONNX file that takes raw signals. docs/export.md describes the file."""

from pathlib import Path

import jax
import jax.numpy as jnp

from hvdc_jax.decision.estimates import EstimateRule
from hvdc_jax.diagnosis.model import Model, as_model
from hvdc_jax.diagnosis.monitoring import stream_rule
from hvdc_jax.files import PathLike, check_output, staged

FORMAT_VERSION = 1


def export(model: Model | PathLike, path: PathLike, overwrite: bool = False, streaming: bool = False) -> None:
    """Writes an ONNX file that gives `probabilities` and `label` for [record, time, channel] `signals`.

    With `streaming`, a model that follows streams is written in the form that takes samples as they come.
    """
    check_target(path, overwrite)
    model = as_model(model)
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
        logits = model.apply(model.variables, record)
        # The file cannot raise an error, and a network may turn NaN into a confident answer.
        return jnp.where(jnp.isfinite(record).all(), jax.nn.softmax(logits), jnp.nan), logits.argmax()

    def estimate(record: jax.Array) -> tuple[jax.Array]:
        return (jnp.where(jnp.isfinite(record).all(), model.apply(model.variables, record)[0], jnp.nan),)

    inputs = {"signals": jax.ShapeDtypeStruct((model.samples, len(model.channels)), jnp.float32)}
    if model.label_unit is not None:
        return translate(estimate, inputs, ("estimate",), metadata(model), axis="record")
    return translate(
        of_record,
        inputs,
        ("probabilities", "label"),
        metadata(model),
        axis="record",
        lookups={"label": model.classes},
    )


def _streaming(model: Model) -> bytes:
    from hvdc_jax.onnx_export.graph import translate

    rule = stream_rule(model, "The streaming form")
    framing = rule.framing(model)

    def of_frame(history: jax.Array, samples: jax.Array) -> tuple[jax.Array, ...]:
        signals = jnp.concatenate([history, samples])
        evidence, score, lasting, flag = (part[0] for part in rule.judged_frames(model, signals))
        is_alarm = rule.alarms(score, lasting)
        site = jnp.where(is_alarm, score, -jnp.inf).argmax()
        alarm = jnp.where(is_alarm.any(), 1 + len(framing.variants) * site + evidence[site].argmax(), 0)
        return signals[len(samples) :], jax.nn.softmax(jnp.pad(evidence.ravel(), (1, 0))), alarm, flag

    lengths = {"history": framing.lead + framing.reach - framing.hop, "samples": framing.hop}
    shapes = {name: jax.ShapeDtypeStruct((size, len(framing.columns)), jnp.float32) for name, size in lengths.items()}
    outputs = "next_history", "probabilities", "alarm", "doubt"
    return translate(of_frame, shapes, outputs, metadata(model, streaming=True), axis="frame", carried=1)


def metadata(model: Model, streaming: bool = False) -> dict[str, object]:
    """What a program must know to feed the file and to read its answers."""
    about: dict[str, object] = {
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
    if isinstance(rule := model.rule, EstimateRule):
        about |= {"label_unit": model.label_unit, "half_width": rule.half_width, "coverage": rule.coverage}
    if not streaming:
        return about
    framing = stream_rule(model, "The streaming form").framing(model)
    faults = [f"{site} {variant}".rstrip() for site in framing.sites for variant in framing.variants]
    return about | {
        "classes": ["normal" if model.healthy is None else model.healthy, *faults],
        "channels": [model.channels[k] for k in framing.columns],
        "units": [model.units[k] for k in framing.columns],
        "samples": framing.hop,
        "history": framing.lead + framing.reach - framing.hop,
        "doubts": [flag.reason for flag in framing.flags],
    }
