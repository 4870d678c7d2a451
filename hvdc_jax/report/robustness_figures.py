"""The figures and tables of the robustness section."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hvdc_jax.report import drawing

_AXES = {
    "noise": "added noise (% of RMS)",
    "load": "load (per unit)",
    "lost sensor": "sensors that read zero",
    "sample rate": "sample rate (Hz), trained again",
    "training records": "training records a class",
}


def _axis(condition: str) -> str:
    """Any other condition is a variant of the scenario."""
    return _AXES.get(condition, f"{condition}, trained again")


def accuracy(table: pd.DataFrame) -> Figure:
    """A panel for each condition. Levels are evenly spaced."""
    methods = table["method"].unique().tolist()
    figure, panels = drawing.panels(table["condition"].nunique(), 3, (3.3, 2.5), sharey=True)
    lines = {}
    for panel, (condition, rows) in zip(panels, table.groupby("condition", sort=False), strict=True):
        for method, colour in zip(methods, drawing.colours(len(methods)), strict=True):
            own = rows[rows["method"] == method]
            (lines[method],) = panel.plot(
                own["level"].tolist(), 100 * own["accuracy"], "o-", color=colour, markersize=3
            )
        panel.set(xlabel=_axis(str(condition)), ylim=(0, 103))
        panel.grid(axis="y", alpha=0.3)
    figure.supylabel("test accuracy (%)", fontsize=9)
    drawing.legend(figure, list(lines.values()), methods)
    return figure


def delays(table: pd.DataFrame) -> Figure:
    """The share of faults that each method has named by each time."""
    figure, (panel,) = drawing.panels(1, 1, (6.5, 2.8))
    methods, lines = table["method"].unique().tolist(), []
    end = (
        1e3 * max(table["delay"][np.isfinite(table["delay"])].max(), 0.02) if np.isfinite(table["delay"]).any() else 20
    )
    for method, colour in zip(methods, drawing.colours(len(methods)), strict=True):
        own = 1e3 * table["delay"][table["method"] == method].to_numpy()
        times = np.r_[0, np.sort(own[np.isfinite(own)]), end]
        lines += panel.step(times, [100 * np.mean(own <= time) for time in times], where="post", color=colour)
    panel.set(xlabel="delay from first exposure (ms)", ylabel="faults named rightly (%)", ylim=(0, 103), xlim=(0, end))
    panel.grid(alpha=0.3)
    drawing.legend(figure, lines, methods)
    return figure


def accuracy_table(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each method."""
    named = table.assign(condition=table["condition"].map(_axis), method=table["method"] + " (%)")
    wide = named.pivot_table("accuracy", ["condition", "level"], "method", sort=False)
    wide = wide.reindex(pd.MultiIndex.from_frame(named[["condition", "level"]].drop_duplicates()))
    return (100 * wide).reset_index().rename_axis(columns=None)


def delay_table(table: pd.DataFrame) -> pd.DataFrame:
    by_method = (1e3 * table["delay"]).groupby(table["method"], sort=False)
    quantiles = {"median (ms)": 0.5, "95th percentile (ms)": 0.95}
    columns = {name: by_method.quantile(q, "higher").replace(np.inf, np.nan) for name, q in quantiles.items()}
    return pd.DataFrame(columns | {"named (%)": 100 * by_method.agg(lambda x: np.isfinite(x).mean())}).reset_index()
