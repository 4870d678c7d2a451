"""What the report holds. Each section appears where the study has what it needs."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hvdc_jax.data import blocks
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.methods import table
from hvdc_jax.report import data_figures, published, robustness_figures, score_figures, tables
from hvdc_jax.study import statistics
from hvdc_jax.study.folder import SweepFolder
from hvdc_jax.study.results import FitKey, Results
from hvdc_jax.study.robustness import Robustness
from hvdc_jax.training import preprocessing
from hvdc_jax.training.forward import over_windows

_CONFUSION_PROPORTIONS = (0.2, 0.5, 0.8)
_MOST_METHODS_IN_DETAIL = 5
_MOST_EMBEDDED, _MOST_BYTES = 1000, 2**27


@dataclasses.dataclass(frozen=True)
class Section:
    """Figures and tables by file name. Those in `files_only` are saved but not shown."""

    title: str
    text: str
    figures: Mapping[str, Figure] = dataclasses.field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    files_only: Mapping[str, pd.DataFrame] = dataclasses.field(default_factory=dict)


def sections(results: Results) -> Iterator[Section]:
    """In the order of the page."""
    yield from _scores(results)
    if not results.table["diverged"].all():
        yield from _comparisons(results)
        yield from _robustness(results)
        yield _confusions(results)
        first = results.table[~results.table["diverged"]].iloc[0]
        key = FitKey(first["method"], float(first["test_proportion"]), int(first["repeat"]))
        curves = score_figures.training_curves(results, key.test_proportion)
        yield Section(
            "Training curves",
            f"Training loss at test proportion {key.test_proportion:g}: the median, and the range over repeats.",
            {"training_curves": curves},
        )
        yield from _features(results, key)
        yield from _channels(results, key)
    yield Section(
        "Time",
        "Medians. Fits run side by side, and each is charged its share of the wall-clock time.",
        {"time": score_figures.times(results.table)},
        {"time": tables.times(results)},
    )
    yield Section("Waveforms", "The first record of each class.", {"waveforms": data_figures.waveforms(results.data)})


def _scores(results: Results) -> Iterator[Section]:
    paper, rows = published.paper_of(results), results.table
    theirs: dict[str, dict[str, dict[float, float]]] = {"accuracy": {}, "detection_accuracy": {}}
    for column, values in paper.scores.items():
        for (method, share), value in values.items():
            theirs.setdefault(column, {}).setdefault(method, {})[share] = value
    text = "Mean over the repeats, and one standard deviation. Precision, recall and F1 are macro averages."
    if paper.scores:
        text += (
            f" The paper's figures are from {paper.source}. Our data are simulated with our own model of the plant,"
            " and are not the authors', so the two sets of figures are not measured on the same records."
            f" {paper.remark}"
        ).rstrip()
    its_settings = [settings for name, settings in results.config["settings"].items() if name in theirs["accuracy"]]
    if any(settings["knee"] or settings["whitening"] for settings in its_settings):
        text += " To the paper's preprocessing we add logarithms and whitening."
    figures = {"accuracy": score_figures.accuracy(rows, theirs["accuracy"])}
    yield Section("Accuracy", text, figures, {"scores": tables.scores(results)})
    if results.data.healthy is not None:
        yield Section(
            "Detection",
            f"Healthy ({results.data.healthy}) against faulty, taken from the predicted class.",
            {"detection": score_figures.detection(rows, theirs["detection_accuracy"])},
        )
    if len(further := tables.further_targets(results)):
        text = "Over the faulty test records. A name counts as right only with the right label."
        yield Section("Further targets", text, tables={"further_targets": further})
    if results.config["repeats"] > 1:
        text = "The standard deviation of test accuracy over the repeats."
        yield Section("Stability", text, {"standard_deviation": score_figures.spread(rows)})


def _comparisons(results: Results) -> Iterator[Section]:
    method = (
        "The test is the corrected resampled t test, which allows for the overlap of the splits, and Holm's"
        " adjustment covers the whole table."
    )
    if len(effects := statistics.main_effects(results.table)):
        yield Section(
            "Main effects",
            f"Mean accuracy of the eight networks with a switch, less that of the eight without. {method}",
            {"main_effects": score_figures.effects(effects)},
            {"main_effects": tables.comparisons(effects)},
        )
    methods = results.config["methods"]
    baseline = None if len(methods) <= _MOST_METHODS_IN_DETAIL else published.leading_method(results, methods)
    if len(tests := statistics.compare_methods(results.table, baseline)):
        yield Section(
            "Paired comparisons",
            f"Differences in test accuracy on the same splits. {method}",
            tables={"comparisons": tables.comparisons(tests)},
        )


def _robustness(results: Results) -> Iterator[Section]:
    if (stressed := Robustness.stored(results.workdir)) is None:
        return
    yield Section(
        "Robustness",
        f"At test proportion {min(results.config['test_proportions']):g}, but for the training records. Noise and a"
        " lost sensor meet the first repeat's models as they were trained. Each lower sample rate has one fit of"
        " each method, and so has each variant of the scenario, on a data set of its own.",
        {"robustness": robustness_figures.accuracy(stressed.accuracy)},
        {"robustness": robustness_figures.accuracy_table(stressed.accuracy)},
    )
    if len(stressed.delays):
        yield Section(
            "Detection delay",
            "From a fault's first exposure until the right arm is named. A streaming method answers with its first"
            " alarm. The others need the whole record, so they answer when it ends. An empty cell means never.",
            {"delay": robustness_figures.delays(stressed.delays)},
            {"delay": robustness_figures.delay_table(stressed.delays)},
        )


def _confusions(results: Results) -> Section:
    finished = results.table[~results.table["diverged"]]
    present = finished["test_proportion"].unique().tolist()
    shares = [share for share in _CONFUSION_PROPORTIONS if share in present] or present[:3]
    figures = {}
    counts: dict[str, pd.DataFrame] = {}
    for share in shares:
        accuracy = finished[finished["test_proportion"] == share].groupby("method", sort=False)["accuracy"].mean()
        shown = (
            list(accuracy.index)
            if len(accuracy) <= _MOST_METHODS_IN_DETAIL
            else [published.leading_method(results, list(accuracy.index))]
        )
        if len(results.data.classes) <= 12:
            figures[f"confusion_{share:g}"] = score_figures.confusions(results, shown, share)
        else:  # Each of these fills the page's width.
            figures[f"confusion_{share:g}"] = score_figures.confusions(results, shown[:1], share)
        counts |= {f"confusion_{name}_{share:g}": tables.confusion(results, name, share) for name in accuracy.index}
    text = "Per cent of each true class, over all repeats. The folder tables/ has the counts for every method."
    return Section("Confusion matrices", text, figures, files_only=counts)


def _features(results: Results, first: FitKey) -> Iterator[Section]:
    from sklearn.manifold import TSNE

    names = (published.paper_of(results).method, *results.config["methods"])
    keys = [first._replace(method=name, repeat=0) for name in names if name in table.METHODS]
    paths = {key: SweepFolder(results.workdir).checkpoint_path(key) for key in keys if results.workdir}
    key = next((key for key, path in paths.items() if key in results.fits and path.exists()), None)
    if key is None:
        return
    model, rows = Model.load(paths[key]), results.fits[key].test_rows

    def features(weights: dict, inputs: jax.Array) -> jax.Array:
        logits, sown = model.network.apply(weights, inputs, train=False, mutable="intermediates")
        return sown.get("intermediates", {}).get("head", {}).get("features", [logits])[0]

    settings = model.method.preprocessing
    most = min(
        _MOST_EMBEDDED // settings.copies(model.samples // settings.decimation),
        _MOST_BYTES * settings.decimation // results.data.signals[0].nbytes,
    )
    rows = rows[:: -(-len(rows) // max(most, 8))]
    compute = jax.jit(
        lambda variables, signals: over_windows(
            functools.partial(features, variables["network"]),
            model.window,
            preprocessing.Scaling(**variables["scaling"]),
            signals,
        )
    )
    learned = np.asarray(compute(model.variables, blocks.gather(results.data.signals, rows, settings.decimate)))
    points = learned.reshape(-1, learned.shape[-1])
    if len(points) < 8 or not np.ptp(points, axis=0).any():
        return
    plane = TSNE(perplexity=min(30, len(points) / 4), max_iter=500, random_state=0).fit_transform(points)
    targets = np.repeat(results.data.targets[rows], learned.shape[1])
    title = f"{key.method}, test proportion {key.test_proportion:g}, first repeat"
    yield Section(
        "Learned features",
        "t-SNE of what enters the last layer, for the windows of test records.",
        {"tsne": score_figures.embedding(plane, targets, results.data.classes.tolist(), title)},
    )


def _channels(results: Results, key: FitKey) -> Iterator[Section]:
    data, fit, paper = results.data, results.fits[key], published.paper_of(results)
    limit = results.config["settings"][key.method]["max_correlation"]
    if limit == 1 and not paper.correlations:
        return
    rows = np.setdiff1d(np.arange(len(data)), fit.test_rows)
    centre = sum(
        block.mean(axis=1, dtype=np.float64).sum(axis=0) for _, block in blocks.each(data.signals, rows)
    ) / len(rows)
    centred = (block.reshape(-1, len(data.channels)) - centre for _, block in blocks.each(data.signals, rows))
    covariance = sum(x.T @ x for x in centred) / len(rows)
    r = np.array(preprocessing.correlation(jnp.asarray(covariance))).astype(float)
    kept = np.mean([other.kept_channels for other in results.fits_of(*key[:2])], axis=0)
    shares = pd.DataFrame({"channel": data.channels, "fits that keep it (%)": 100 * kept})
    credit = f" The paper's are from {paper.source}; our data are simulated." if paper.correlations else ""
    yield Section(
        "Channel selection",
        "Correlation over the training records of the first split, with masked channels in brackets; the pairs"
        f" that are most alike; and the channels that {key.method} does not always keep.{credit}",
        {"correlation": data_figures.correlation_matrix(r, data.channels, fit.kept_channels)},
        {
            "correlated_pairs": tables.correlated_pairs(r, results, min(limit, 0.9)),
            "masked_channels": shares[kept < 1],
        },
    )
