"""The kinds of file that a plot can be, and the mark by which we know our own."""

from pathlib import Path

from hvdc_jax.errors import require
from hvdc_jax.files import PathLike, as_path, check_output

_MAKER = "hvdc_jax plot"
# By suffix: the entry of the metadata that names the maker, and how Matplotlib opens such a file.
_FORMATS = {
    ".png": ("Software", b"\x89PNG"),
    ".pdf": ("Creator", b"%PDF-1.4\n%\xac\xdc \xab\xba"),  # A document that holds our plot opens otherwise.
    ".svg": ("Creator", b'<?xml version="1.0" encoding="utf-8" standalone="no"?>'),
}
SUFFIXES = tuple(_FORMATS)


def metadata(suffix: str) -> dict[str, str]:
    """What marks a plot as ours, for Matplotlib's `savefig`."""
    return {_FORMATS[suffix][0]: _MAKER}


def check_target(path: PathLike, overwrite: bool) -> None:
    """Refuses a path that cannot be written, and to replace anything but an earlier plot."""
    suffix = as_path(path, "The plot's name").suffix.lower()
    require(suffix in SUFFIXES, f"{path}: a plot's name ends in .png, .pdf or .svg.")
    check_output(path, overwrite, "plot", _is_plot)


def _is_plot(path: Path) -> bool:
    content = path.read_bytes()
    return content.startswith(_FORMATS[path.suffix.lower()][1]) and _MAKER.encode() in content
