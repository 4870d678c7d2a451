"""Describing and drawing whatever a path holds: a recording, a folder of them, a data set, a model or a sweep."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hvdc_jax.data import time_axis
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.read import read_recording
from hvdc_jax.report import recording_facts
from hvdc_jax.report.recording_facts import Folder
from hvdc_jax.settings import to_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hvdc_jax.diagnosis.model import Model
    from hvdc_jax.study.results import Results

# JAX and Matplotlib are imported where they are needed, so that describing a file is quick.


def open_any(path: PathLike, **reading: Any) -> "Recording | Folder | Dataset | Model | Results":
    """Opens a path by what it holds. `reading` goes to `read_recording`."""
    place = Path(path)
    if (place / "model.json").is_file():
        from hvdc_jax.diagnosis.model import Model

        return Model.load(path)
    if (place / "study.json").is_file():
        from hvdc_jax.study.folder import load_results

        return load_results(path)
    if place.is_dir():
        return Folder(place, reading)
    return Dataset.load(path) if place.suffix.lower() in (".h5", ".hdf5", "") else read_recording(path, **reading)


def describe(subject: Any) -> dict[str, Any]:
    """The facts about a path, or about a recording, data set, model or results. Lists of dicts are tables."""
    subject = _opened(subject)
    if isinstance(subject, Recording):
        return _recording(subject)
    if isinstance(subject, Folder):
        return subject.facts()
    if isinstance(subject, Dataset):
        return _dataset(subject)
    return _model(subject) if hasattr(subject, "variables") else _sweep(subject)


def plot(
    subject: Any,
    path: PathLike | None = None,
    overwrite: bool = False,
    *,
    span: Sequence[float] | None = None,
    channels: Sequence[str] | None = None,
    figure: str | None = None,
) -> "Figure":
    """Draws what `describe` describes. With a path, it is also written to that .png, .pdf or .svg file.

    Of a recording, `span` chooses the seconds from and to, and `channels` names or patterns such as `I*`. Of a study,
    `figure` names any figure of its report, such as "confusion_0.2", or "by_COLUMN" for a column of `meta`.
    """
    from hvdc_jax.report import drawing

    subject = _opened(subject)
    require(figure is None or hasattr(subject, "fits"), "Only a study has figures to choose among.")
    with drawing.style():
        return drawing.saved(_figure(subject, span, channels, figure), path, overwrite)


def _opened(subject: Any) -> Any:
    subject = open_any(subject) if isinstance(subject, str | os.PathLike) else subject
    require(
        isinstance(subject, Recording | Folder | Dataset) or hasattr(subject, "variables") or hasattr(subject, "fits"),
        f"Expected a recording, a data set, a model, results, or the path of one, not {type(subject).__name__}.",
    )
    return subject


def _figure(subject: Any, span: Sequence[float] | None, channels: Sequence[str] | None, name: str | None) -> "Figure":
    from hvdc_jax.report import data_figures, recording_figure

    if isinstance(subject, Recording):
        return recording_figure.figure_of(subject, span, channels)
    require(not isinstance(subject, Folder), "A folder of recordings has no plot. Name a file in it.")
    require(span is None and channels is None, "Only a recording's plot takes a span or a choice of channels.")
    if isinstance(subject, Dataset):
        return data_figures.waveforms(subject)
    if hasattr(subject, "variables"):
        return data_figures.channel_levels(_model(subject)["channels"], repr(subject))
    from hvdc_jax.report import sections

    return sections.figure_named(subject, name or subject.score.column)


def _recording(recording: Recording) -> dict[str, Any]:
    channels = _channel_rows(recording.channels, recording.units, recording.values)
    if recording.to_primary is not None:
        channels = [
            row | {"to_primary": float(ratio)} for row, ratio in zip(channels, recording.to_primary, strict=True)
        ]
    return {
        "kind": "recording",
        "samples": len(recording.time),
        "from_s": float(recording.time[0]),
        "to_s": float(recording.time[-1]),
        "sample_rate_hz": float(time_axis.typical_rate(recording.time)),
        "evenly_sampled": bool(time_axis.even_rate(recording.time)),
        "start": recording.start and recording.start.isoformat(),
        "trigger": recording.trigger and recording.trigger.isoformat(),
        "status_channels": len(recording.status),
        "status_that_changes": [name for name, states in recording.status.items() if (states != states[0]).any()],
        "channels": channels,
        **recording_facts.events(recording),
    }


def _dataset(data: Dataset) -> dict[str, Any]:
    records, samples, width = data.signals.shape
    return {
        "kind": "data set",
        "records": records,
        "samples": samples,
        "sample_rate_hz": data.sample_rate,
        "simulated_by": data.scenario or None,
        "healthy": data.healthy,
        "groups": None if data.groups is None else len(np.unique(data.groups)),
        "duplicate_records": records - len(np.unique(data.digests)),
        "meta": list(data.meta.columns),
        "classes": [
            {"label": label, "records": int(np.sum(data.targets == k))} for k, label in enumerate(data.classes.tolist())
        ],
        **(
            {"label_range": [data.labels.min().item(), data.labels.max().item()], "label_unit": data.label_unit}
            if data.regression
            else {}
        ),
        "channels": _channel_rows(data.channels, data.units, data.signals.reshape(-1, width)),
    }


def _model(model: "Model") -> dict[str, Any]:
    from hvdc_jax.training.preprocessing import kept_channels

    used = kept_channels(model.variables["scaling"]["gain"]).tolist()
    rows = [
        {"channel": name, "unit": unit, "used": use}
        for name, unit, use in zip(model.channels, model.units, used, strict=True)
    ]
    if model.envelope is not None:
        levels = model.envelope.levels()
        rows = [
            row | {"lowest_rms": float(low), "highest_rms": float(high)}
            for row, low, high in zip(rows, *levels, strict=True)
        ]
    return {
        "kind": "model",
        "method": model.method.name,
        "settings": model.method.settings,
        "samples": model.samples,
        "sample_rate_hz": model.sample_rate,
        "shortest_recording_s": model.rule.shortest(model) / model.sample_rate,
        "rule": {name: value for name, value in to_values(model.rule).items() if not isinstance(value, dict)},
        "classes": model.classes.tolist(),
        "label_unit": model.label_unit,
        "healthy": model.healthy,
        "cross_validated_accuracy": model.calibration and model.calibration.accuracy,
        "never_held_out": model.calibration and list(model.calibration.never_held_out),
        "channels": rows,
        "channel_map": [vars(rule) for rule in model.channel_map.rules],
    }


def _sweep(results: "Results") -> dict[str, Any]:
    from hvdc_jax.study.results import planned_keys

    return {
        "kind": "sweep",
        "data": repr(results.data),
        "seed": results.config["seed"],
        "fits_finished": len(results.fits),
        "fits_planned": len(planned_keys(results.config)),
        "scores": results.summary().to_dict("records"),
    }


def _channel_rows(channels: tuple[str, ...], units: tuple[str, ...], values: np.ndarray) -> list[dict[str, Any]]:
    rows = []
    for name, unit, column in zip(channels, units, values.T, strict=True):
        known = column[np.isfinite(column)].astype(float)
        sizes = (known.min(), known.max(), _rms(known)) if known.size else (np.nan,) * 3
        facts = dict(zip(("min", "max", "rms"), map(float, sizes), strict=True))
        rows.append({"channel": name, "unit": unit, **facts, "missing": len(column) - len(known)})
    return rows


def _rms(values: np.ndarray) -> float:
    peak = np.abs(values).max() or 1.0  # The squares of huge values would overflow.
    return peak * np.sqrt(np.mean((values / peak) ** 2))
