"""The picture of a verdict."""

import numpy as np
from matplotlib.figure import Figure

from hvdc_jax.decision.verdict import Verdict
from hvdc_jax.diagnosis.attribution import attribution
from hvdc_jax.diagnosis.model import Model, as_model
from hvdc_jax.errors import require
from hvdc_jax.files import PathLike
from hvdc_jax.report import data_figures, drawing


def plot_verdict(
    model: Model | PathLike, verdict: Verdict, path: PathLike | None = None, overwrite: bool = False
) -> Figure:
    """Draws the window that decided, shaded where the evidence lies, with each channel's share of it.

    With a path, the figure is also written to that .png, .pdf or .svg file.
    """
    require(isinstance(verdict, Verdict), f"Expected the Verdict that `diagnose` gave, not {type(verdict).__name__}.")
    model, signals = as_model(model), verdict.signals
    time = verdict.signals_start + np.arange(len(signals)) / model.sample_rate
    shares = np.zeros_like(signals)
    if verdict.known:
        shares = attribution(model, signals, model.classes.tolist().index(verdict.label) if len(model.classes) else 0)
    shown = np.sort(np.argsort(-shares.sum(axis=0), kind="stable")[: data_figures.MOST_CHANNELS])
    onset = {"onset": float(verdict.details["onset"])} if "onset" in verdict.details else {}
    with drawing.style():
        names, units = ([column[index] for index in shown] for column in (model.channels, model.units))
        figure = data_figures.channel_traces(time, signals[:, shown], names, units, onset)
        if verdict.known:
            for panel, index in zip(figure.axes, shown, strict=True):
                limits = (time[0], time[-1], *panel.get_ylim())
                panel.imshow(
                    shares[None, :, index],
                    "Oranges",
                    vmin=0,
                    vmax=1.3 * shares.max(),
                    aspect="auto",
                    extent=limits,
                )
                panel.set_title(f"{shares[:, index].sum():.0%}", loc="right")
        drawing.set_title(figure, _title(verdict))
        return drawing.saved(figure, path, overwrite)


def _title(verdict: Verdict) -> str:
    label, told = drawing.short(verdict.label, 60), verdict.details
    if not verdict.known:
        return f"{label}: {verdict.reason}"
    if "low" in told and "high" in told:
        label = f"{verdict.label:.4g} ({told['low']:.4g} to {told['high']:.4g}) {told.get('unit', '')}".rstrip()
    return f"{label}: confidence {verdict.confidence:.3f}. Darker parts decided more. At right, each channel's share."
