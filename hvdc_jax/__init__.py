"""Learned fault diagnosis for HVDC converter stations."""

import importlib
from typing import Any

# Resolved on first use, so that `--help` and the file readers do not wait for JAX.
_HOMES = {
    "Dataset": "data.dataset",
    "InputError": "errors",
    "Recording": "data.recording",
    "configure": "runtime",
    "read_recording": "formats.read",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
