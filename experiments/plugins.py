"""Running the Python that a user names with --plugin. Nothing that is stored can name any."""

import importlib
import runpy
import sys
import traceback
from pathlib import Path

from hvdc_jax.errors import InputError, require


def load(name: str) -> None:
    """Runs a file, or imports a module. As with `python FILE`, it can import the modules beside it."""
    path = Path(name)
    is_file = path.is_file()
    require(is_file or (path.suffix != ".py" and path.name == name), f"--plugin={name}: no such file.")
    sys.path.append(str(path.resolve().parent))  # Last, so that a file there hides no installed package.
    try:
        if is_file:
            runpy.run_path(name, run_name=f"hvdc_jax_plugin_{path.stem}")
        else:
            importlib.import_module(name)
    except Exception as error:  # It is the user's own code.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == name]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"--plugin={name}{place}: {type(error).__name__}: {error}") from None
