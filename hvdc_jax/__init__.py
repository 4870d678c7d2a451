"""Learned fault diagnosis for HVDC converter stations."""

import importlib
from typing import Any

# Resolved on first use, so that `--help` and the file readers do not wait for JAX.
_HOMES = {
    "ChannelMap": "formats.channel_map",
    "Classifier": "diagnosis.classifier",
    "Dataset": "data.dataset",
    "InputError": "errors",
    "Method": "training.method",
    "Minibatch": "training.minibatch",
    "Model": "diagnosis.model",
    "Monitor": "diagnosis.monitoring",
    "Paper": "plants.protocol",
    "Preprocessing": "training.preprocessing",
    "Recording": "data.recording",
    "Results": "study.results",
    "Scenario": "plants.protocol",
    "Station": "station.nameplate",
    "Variant": "plants.protocol",
    "Verdict": "decision.verdict",
    "Finding": "decision.verdict",
    "StreamRule": "decision.streams",
    "Target": "training.method",
    "WindowRule": "decision.windows",
    "commission": "station.commissioning",
    "condition": "station.wear",
    "configure": "runtime",
    "describe": "report.inspection",
    "evaluate": "study.evaluation",
    "evaluate_sweep": "study.evaluation",
    "export": "onnx_export.exporting",
    "import_recordings": "formats.importing",
    "join_hosts": "study.hosts",
    "load_config": "configs.loading",
    "load_results": "study.folder",
    "monitor": "diagnosis.following",
    "plot": "report.inspection",
    "plot_condition": "report.valve_map",
    "plot_verdict": "report.explanation",
    "read_recording": "formats.read",
    "register": "methods.table",
    "register_scenario": "plants.scenarios",
    "robustness": "study.robustness",
    "scenario": "plants.scenarios",
    "simulate": "plants.scenarios",
    "sweep": "study.runner",
    "train": "diagnosis.fitting",
    "write_pages": "report.verdict_pages",
    "write_report": "report.page",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
