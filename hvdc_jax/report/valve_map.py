"""A map of the valve, with a cell for each sub-module, and the figure of its capacitors' condition."""

from collections.abc import Iterable

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hvdc_jax.data.mmc_names import ARM_LABELS
from hvdc_jax.errors import require
from hvdc_jax.files import PathLike
from hvdc_jax.report import drawing
from hvdc_jax.station.wear import WORN_OUT, Condition

_LEAST_SPAN = 10.0  # Per cent on either side, so that a sound valve looks pale.
_MOST_TRENDS = 7


def draw_valve(axes: Axes, values: np.ndarray, label: str, marked: Iterable[tuple[int, int]] = ()) -> None:
    """Draws [arm, sub-module] departures in per cent, grey where NaN, and rings each marked (arm, number)."""
    span = max(_LEAST_SPAN, np.max(np.abs(values), where=np.isfinite(values), initial=0))
    edges = np.arange(values.shape[1] + 1) + 0.5, np.arange(len(ARM_LABELS) + 1) - 0.5
    colours = mpl.colormaps["RdBu"].with_extremes(bad="0.7")
    cells = axes.pcolormesh(*edges, values, cmap=colours, vmin=-span, vmax=span)
    for arm, number in marked:
        axes.plot(number, arm, "o", markersize=7, markerfacecolor="none", markeredgecolor="black", clip_on=False)
    axes.set(yticks=range(len(ARM_LABELS)), yticklabels=ARM_LABELS, xlabel="sub-module", ylim=edges[1][[-1, 0]])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.figure.colorbar(cells, ax=axes, label=label, pad=0.01)


def plot_condition(found: Condition, path: PathLike | None = None, overwrite: bool = False) -> Figure:
    """The valve's latest capacitances with the worn ones ringed and, over dated recordings, the worst ones' trend."""
    latest, table = found.latest, found.table
    require(len(latest), "No recording shows a capacitance, so there is nothing to draw.")
    arms, numbers = latest["arm"].map(ARM_LABELS.index).to_numpy(int), latest["submodule"].to_numpy(int)
    has_rating = latest["of_nameplate"].notna().all()
    shares = latest["of_nameplate"] if has_rating else latest["capacitance"] / latest["capacitance"].median()
    values = np.full((len(ARM_LABELS), max(found.station.submodules, numbers.max())), np.nan)
    values[arms, numbers - 1] = 100 * (shares - 1)
    worst = latest.dropna(subset="loss").nlargest(_MOST_TRENDS, "loss")
    with drawing.style():
        figure, axes = drawing.panels(1 + bool(len(worst)), 1, 2.2, wide=True)
        worn = zip(arms[latest["worn"]], numbers[latest["worn"]], strict=True)
        draw_valve(axes[0], values, f"% from the {'nameplate' if has_rating else 'median'}", worn)
        axes[0].set_title(f"{found.station.name or 'Capacitance'}: {latest['worn'].sum()} worn out, ringed")
        for arm, number, look in zip(worst["arm"], worst["submodule"], drawing.looks(len(worst)), strict=True):
            own = (
                table[(table["arm"] == arm) & (table["submodule"] == number)].dropna(subset="loss").sort_values("date")
            )
            axes[1].plot(own["date"], 100 * own["loss"], label=f"{arm} {number}", **look)
        if len(worst):
            axes[1].axhline(100 * WORN_OUT, color="black", linestyle="--", linewidth=0.8)
            axes[1].set(ylabel="loss since the first recording, %", title="The capacitors that have lost most")
            axes[1].legend(loc="lower right", ncols=2)
            axes[1].xaxis.set_major_formatter(ConciseDateFormatter(axes[1].xaxis.get_major_locator()))
        return drawing.saved(figure, path, overwrite)
