"""What all figures share. Nothing here touches pyplot or its global state."""

import contextlib
import io
import logging
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hvdc_jax.files import PathLike, staged
from hvdc_jax.report import fonts, images

_STYLE = {
    "text.parse_math": False,  # Labels are users' text.
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
}
COLUMN, PAGE = 3.4, 7.0  # Inches: a column of a two-column paper, and both.
_MOST_POINTS = 1200
_LETTERS_PER_INCH = 14
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's.
_MARKERS = "osD^vP*X<>h"
_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Build and save figures inside it."""
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    with mpl.rc_context(_STYLE | {"font.family": fonts.families()}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class PrintFigure(Figure):
    """A figure that keeps its style when the user saves it, and that a notebook shows without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return rendered(self, ".png"), {"width": screen_width(self)}


def panels(count: int, columns: int, height: float, wide: bool = False, **sharing: bool) -> tuple[Figure, list[Axes]]:
    """A figure of a column's width, or of the page's, with `count` axes that are each `height` inches high."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = PrintFigure(figsize=(PAGE if wide else COLUMN, height * rows + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)  # type: ignore[call-overload]
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def screen_width(figure: Figure) -> int:
    """In CSS pixels, at which its text is easy to read."""
    return round(140 * figure.get_figwidth())


def looks(count: int) -> list[dict[str, Any]]:
    """Line styles that differ in marker and dashes, so that they can be told apart in grey."""
    return [
        {
            "color": _COLOURS[k % len(_COLOURS)],
            "marker": _MARKERS[k % len(_MARKERS)],
            "linestyle": _DASHES[k % len(_DASHES)],
            "markerfacecolor": "white" if k % 2 else _COLOURS[k % len(_COLOURS)],
        }
        for k in range(count)
    ]


def name_ticks(axes: Axes, places: Sequence[int], names: Sequence[object]) -> None:
    """Names places on the x axis, aslant if they would touch."""
    texts = [short(name, 20) for name in names]
    is_tight = len(texts) * (1 + max(map(len, texts))) > _LETTERS_PER_INCH * (
        axes.figure.bbox.width / axes.figure.dpi - 0.5
    )
    axes.set_xticks(places, texts)
    for label in axes.get_xticklabels() if is_tight else ():
        label.set(rotation=40, ha="right", rotation_mode="anchor")


def mark_time(axes: Axes, time: float, colour: object = "black") -> Any:
    """A dashed line across a panel, as at a fault's onset."""
    return axes.axvline(time, color=colour, linestyle="--", linewidth=0.8)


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
    columns = max(int(figure.get_figwidth() / (0.5 + 0.065 * max(len(short(name)) for name in names))), 1)
    figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(names) / columns))
    figure.legend(handles, [f" {short(name)}" for name in names], loc="outside lower center", ncols=columns)


def saved(figure: Figure, path: PathLike | None, overwrite: bool) -> Figure:
    """Writes a figure in the format that the name ends in, if there is one, and hands it back."""
    if path is not None:
        images.check_target(path, overwrite)
        with staged(path) as draft:
            draft.write_bytes(rendered(figure, Path(path).suffix.lower()))
    return figure


def set_title(figure: Figure, text: str) -> None:
    """Matplotlib's own wrapping takes $...$ for a formula, whatever the style says."""
    figure.suptitle(textwrap.fill(text, int(_LETTERS_PER_INCH * figure.get_figwidth())))


def rendered(figure: Figure, suffix: str) -> bytes:
    """The content of a figure's .png, .pdf or .svg file."""
    content = io.BytesIO()
    with fonts.telling_of_missing_letters():
        figure.savefig(content, format=suffix.removeprefix("."), metadata=images.metadata(suffix))
    return content.getvalue()
