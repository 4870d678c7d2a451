"""The figures and tables of the robustness section, and of scores by a column of `meta`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hvdc_jax.report import drawing, score_figures
from hvdc_jax.study.metrics import Score

_AXES = {
    "SNR": "signal-to-added-noise ratio (dB)",
    "noise": "added noise (% of RMS)",  # In a folder of format version 1.
    "load": "load (per unit)",
    "lost sensor": "sensors that read zero",
    "sample rate": "sample rate (Hz), trained again",
    "training records": "training records a class",
}
_MOST_NAMED_LEVELS = 30


def axis(condition: str, score: Score) -> str:
    """What a condition's levels are. Any other than the usual ones is a variant of the scenario."""
    name = _AXES.get(condition, f"{condition}, trained again")
    return name if score.column == "accuracy" else name.removesuffix(" a class")


def by_level(table: pd.DataFrame, label: str, score: Score, joined: bool = True) -> Figure:
    """Each method's mean score with its deviation, at evenly spaced levels."""
    levels, methods = (table[column].unique().tolist() for column in ("level", "method"))
    figure, (panel,) = drawing.panels(1, 1, 2.0, wide=12 < len(levels) <= _MOST_NAMED_LEVELS)
    handles = []
    for place, (method, look) in enumerate(zip(methods, drawing.looks(len(methods)), strict=True)):
        own = table[table["method"] == method]
        x = own["level"].map(levels.index) + 0.3 * (place - (len(methods) - 1) / 2) / len(methods)
        deviation = own.get(f"{score.column}_std", 0 * own[score.column])
        style = look if joined else look | {"linestyle": ""}
        handles.append(score_figures.error_bars(panel, x, own[score.column], deviation, score, style))
    step = -(-len(levels) // _MOST_NAMED_LEVELS) if len(levels) <= _MOST_NAMED_LEVELS else len(levels) // 8
    drawing.name_ticks(panel, range(0, len(levels), step), levels[::step])
    panel.set(xlabel=drawing.short(label, 50), ylabel=f"test {score.heading}", xlim=(-0.5, len(levels) - 0.5))
    score_figures.finish(panel, score)
    drawing.legend(figure, handles, methods)
    return figure


def delays(table: pd.DataFrame) -> Figure:
    """The share of faults that each method has named by each time."""
    figure, (panel,) = drawing.panels(1, 1, 2.0)
    methods, lines = table["method"].unique().tolist(), []
    end = 1e3 * table["delay"].replace(np.inf, 0).clip(lower=0.02).max()
    for method, look in zip(methods, drawing.looks(len(methods)), strict=True):
        own = 1e3 * table["delay"][table["method"] == method].to_numpy()
        times = np.r_[0, np.sort(own[np.isfinite(own)]), end]
        shares = 100 * np.searchsorted(np.sort(own), times, "right") / len(own)
        lines += panel.step(times, shares, where="post", markevery=0.15, **look)
    panel.set(xlabel="delay from first exposure (ms)", ylabel="faults named rightly (%)", ylim=(0, 103), xlim=(0, end))
    panel.grid(alpha=0.3)
    drawing.legend(figure, lines, methods)
    return figure


def level_table(table: pd.DataFrame, keys: dict[str, str], score: Score) -> pd.DataFrame:
    """A row for each value of the `keys`, under their new names, and each method's mean and deviation."""
    rows = pd.MultiIndex.from_frame(table[list(keys)].drop_duplicates())
    wide = pd.DataFrame(index=rows)
    for method, own in table.drop_duplicates([*keys, "method"]).groupby("method", sort=False):
        own = own.set_axis(pd.MultiIndex.from_frame(own[list(keys)]))
        wide[score._replace(name=str(method)).heading] = score.factor * own[score.column]
        if f"{score.column}_std" in own:
            wide[f"{method} s.d."] = score.factor * own[f"{score.column}_std"]
    return wide.rename_axis(list(keys.values())).reset_index(allow_duplicates=True)


def delay_table(table: pd.DataFrame) -> pd.DataFrame:
    by_method = (1e3 * table["delay"]).groupby(table["method"], sort=False)
    quantiles = {"median (ms)": 0.5, "95th percentile (ms)": 0.95}
    columns = {name: by_method.quantile(q, "higher").replace(np.inf, np.nan) for name, q in quantiles.items()}
    return pd.DataFrame(columns | {"named (%)": 100 * by_method.agg(lambda x: np.isfinite(x).mean())}).reset_index()
