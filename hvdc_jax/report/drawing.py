"""What all figures share. Nothing here touches pyplot or its global state."""

import contextlib
import io
import logging
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hvdc_jax.files import PathLike, staged
from hvdc_jax.report import fonts, images

_STYLE = {
    "text.parse_math": False,  # Labels are users' text.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "savefig.dpi": 110,
    "pdf.fonttype": 42,
}
_MOST_POINTS = 1200
_LETTERS_PER_INCH = 11


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Build and save figures inside it."""
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with mpl.rc_context(_STYLE | {"font.family": fonts.families()}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, columns: int, size: tuple[float, float], **sharing: bool) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, each of `size` inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)  # type: ignore[call-overload]
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def colours(count: int) -> list:
    """That many colours that can be told apart."""
    if count <= 20:
        return [mpl.colormaps["tab10" if count <= 10 else "tab20"](k) for k in range(count)]
    return list(mpl.colormaps["turbo"](np.linspace(0.03, 0.97, count)))


def short(text: object, most: int = 28) -> str:
    """A label cut to fit a figure."""
    words = " ".join(str(text).split())
    return words if len(words) <= most else f"{words[: most // 2]}…{words[-(most // 2) :]}"


def with_unit(channel: str, unit: str) -> str:
    """A channel's name and unit, cut to fit a figure."""
    return f"{short(channel)} ({short(unit)})" if unit else short(channel)


def trace(axes: Axes, time: np.ndarray, values: np.ndarray, **line: object) -> list:
    """Plots one signal. A long one is drawn by the extremes of each run of samples, so no spike is lost."""
    if len(time) > 2 * _MOST_POINTS:
        starts = np.linspace(0, len(time), _MOST_POINTS, endpoint=False).astype(int)
        extremes = np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)], axis=1)
        time, values = np.repeat(time[starts], 2), extremes.ravel()
    return axes.plot(time, values, linewidth=0.8, **line)  # type: ignore[arg-type]


def legend(figure: Figure, handles: Sequence, names: Sequence[object]) -> None:
    """One legend under all panels. Names are passed as they are, so one that starts with _ still shows."""
    columns = max(int(figure.get_figwidth() / (0.8 + 0.07 * max(len(short(name)) for name in names))), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(names) / columns))
    figure.legend(handles, [f" {short(name)}" for name in names], loc="outside lower center", ncols=columns)


def save(figure: Figure, path: PathLike, overwrite: bool) -> None:
    """Writes a figure in the format that the name ends in."""
    images.check_target(path, overwrite)
    with staged(path) as draft:
        draft.write_bytes(rendered(figure, Path(path).suffix.lower()))


def rendered(figure: Figure, suffix: str) -> bytes:
    """The content of a figure's .png, .pdf or .svg file."""
    for title in figure.texts:
        if title.get_wrap():  # Matplotlib's own wrapping takes $...$ for a formula, whatever the style says.
            title.set(wrap=False, text=textwrap.fill(title.get_text(), int(_LETTERS_PER_INCH * figure.get_figwidth())))
    content = io.BytesIO()
    with fonts.telling_of_missing_letters():
        figure.savefig(content, format=suffix.removeprefix("."), metadata=images.metadata(suffix))
    return content.getvalue()
