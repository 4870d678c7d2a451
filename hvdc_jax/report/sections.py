"""What the report holds. Each section appears where the study has what it needs."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hvdc_jax.data import blocks
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.errors import unknown_name
from hvdc_jax.integrity import checksum
from hvdc_jax.methods import table
from hvdc_jax.report import data_figures, published, robustness_figures, score_figures, tables
from hvdc_jax.study import statistics
from hvdc_jax.study.folder import SweepFolder
from hvdc_jax.study.metrics import Score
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


def sections(results: Results, by: Sequence[str] = ()) -> Iterator[Section]:
    """In the order of the page. The score is broken down by each column of `meta` in `by`."""
    yield from _scores(results)
    if not results.table["diverged"].all():
        yield from _comparisons(results)
        for column in dict.fromkeys(filter(None, [results.config.get("split_by"), *by])):
            yield _breakdown(results, column)
        yield from _robustness(results)
        yield _predictions(results)
        first = results.table[~results.table["diverged"]].iloc[0]
        key = FitKey(first["method"], float(first["test_proportion"]), int(first["repeat"]))
        yield Section(
            "Training curves",
            f"Training loss at test proportion {key.test_proportion:g}: the median, and the range over repeats.",
            {"training_curves": score_figures.training_curves(results, key.test_proportion)},
        )
        yield from _features(results, key)
        yield from _channels(results, key)
    yield Section(
        "Time",
        "Medians. Fits run side by side, and each is charged its share of the wall-clock time.",
        {"time": score_figures.times(results.table)},
        {"time": tables.times(results)},
    )
    which = (
        "The records with the least, median and greatest label"
        if results.data.regression
        else "The first record of each class"
    )
    yield Section("Waveforms", f"{which}.", {"waveforms": data_figures.waveforms(results.data)})


def figure_named(results: Results, name: str) -> Figure:
    """One figure of the report, by the name of its file."""
    if name.startswith("by_"):
        return next(iter(_breakdown(results, name.removeprefix("by_")).figures.values()))
    names: list[str] = []
    for section in sections(results):
        if name in section.figures:
            return section.figures[name]
        names += section.figures
    raise unknown_name("figure", name, names)


def _scores(results: Results) -> Iterator[Section]:
    paper, rows = published.paper_of(results), results.table
    theirs: dict[str, dict[str, dict[float, float]]] = {"accuracy": {}, "detection_accuracy": {}}
    for column, values in paper.scores.items():
        for (method, share), value in values.items():
            theirs.setdefault(column, {}).setdefault(method, {})[share] = value
    score, text = results.score, "Mean ± standard deviation over the splits. "
    if results.data.regression:
        text += "MAE is the mean absolute error. An interval comes from a fit's own held-out errors, and aims at 90 %."
    else:
        text += "Precision, recall and F1 are macro averages."
    if paper.scores:
        text += (
            f" The paper's figures are from {paper.source}. Our data are simulated with our own model of the plant,"
            " and are not the authors', so the two sets of figures are not measured on the same records."
            f" {paper.remark}"
        ).rstrip()
    its_settings = [settings for name, settings in results.config["settings"].items() if name in theirs["accuracy"]]
    if any(settings["knee"] or settings["whitening"] for settings in its_settings):
        text += " To the paper's preprocessing we add logarithms and whitening."
    training = score._replace(column=f"train_{score.column}", name=f"training {score.name}")
    figures = {
        score.column: score_figures.means(rows, score._replace(name=f"test {score.name}"), theirs.get(score.column)),
        training.column: score_figures.means(rows, training),
    }
    both = {"scores": tables.scores(results), "other_scores": tables.other_scores(results)}
    yield Section("Error" if results.data.regression else "Accuracy", text, figures, both)
    if results.data.healthy is not None:
        yield Section(
            "Detection",
            f"Healthy ({results.data.healthy}) against faulty, taken from the predicted class.",
            {
                "detection": score_figures.means(
                    rows, Score("detection_accuracy", "detection accuracy"), theirs["detection_accuracy"]
                )
            },
        )
    if len(further := tables.further_targets(results)):
        text = "Over the faulty test records. A name counts as right only with the right label."
        yield Section("Further targets", text, tables={"further_targets": further})
    if results.config["repeats"] > 1:
        text = f"The standard deviation of test {score.name} over the splits."
        yield Section("Stability", text, {"standard_deviation": score_figures.spread(rows, score)})


def _comparisons(results: Results) -> Iterator[Section]:
    method = (
        "The test is the corrected resampled t test, which allows for the overlap of the splits, and Holm's"
        " adjustment covers the whole table."
    )
    if not results.data.regression and len(effects := statistics.main_effects(results.table)):
        yield Section(
            "Main effects",
            f"Mean accuracy of the eight networks with a switch, less that of the eight without. {method}",
            {"main_effects": score_figures.effects(effects)},
            {"main_effects": tables.comparisons(effects, results.score)},
        )
    methods = results.config["methods"]
    baseline = None if len(methods) <= _MOST_METHODS_IN_DETAIL else published.leading_method(results, methods)
    if len(tests := statistics.compare_methods(results.table, baseline)):
        yield Section(
            "Paired comparisons",
            f"Differences in test {results.score.name} on the same splits. {method}",
            tables={"comparisons": tables.comparisons(tests, results.score)},
        )


def _breakdown(results: Results, column: str) -> Section:
    by_level, score = results.by(column), results.score
    # The column's name is the user's text, and a file's name must be safe on every system.
    is_plain = re.fullmatch(r"[a-z0-9_]{1,40}", column)
    name = "by_" + (
        column if is_plain else re.sub(r"\W+", "_", column, flags=re.ASCII)[:40] + checksum(column.encode())[:6]
    )
    share = min(results.config["test_proportions"])
    text = f"Test {score.name} at test proportion {share:g}: mean ± s.d. over the splits that tested such records."
    if column == results.config.get("split_by"):
        text = f"Test {score.name} on each value, after training on the others."
    return Section(
        f"By {column}",
        text,
        {name: robustness_figures.by_level(by_level, column, score, joined=False)},
        {name: robustness_figures.level_table(by_level, {"level": column}, score)},
    )


def _robustness(results: Results) -> Iterator[Section]:
    if (stressed := Robustness.stored(results.workdir)) is None or stressed.accuracy.empty:
        return
    score, rows = results.score, stressed.accuracy
    figures = {
        "robustness_" + re.sub(r"\W+", "_", str(condition).lower(), flags=re.ASCII): robustness_figures.by_level(
            own, robustness_figures.axis(str(condition), score), score
        )
        for condition, own in rows.groupby("condition", sort=False)
        if own["level"].nunique() > 1
    }
    named = rows.assign(condition=[robustness_figures.axis(condition, score) for condition in rows["condition"]])
    spread = "Mean ± standard deviation over the splits" if f"{score.column}_std" in rows else "Mostly of one split"
    yield Section(
        "Robustness",
        f"{spread}, at test proportion {min(results.config['test_proportions']):g} but for the training records. Noise"
        " and lost sensors meet the models as they were trained. At each lower sample rate the methods are trained"
        " again, and so they are for each variant of the scenario, on a data set of its own.",
        figures,
        {"robustness": robustness_figures.level_table(named, {"condition": "condition", "level": "level"}, score)},
    )
    if len(stressed.delays):
        yield Section(
            "Detection delay",
            "From a fault's first exposure until the right arm is named. A streaming method answers with its first"
            " alarm. The others need the whole record, so they answer when it ends. An empty cell means never.",
            {"delay": robustness_figures.delays(stressed.delays)},
            {"delay": robustness_figures.delay_table(stressed.delays)},
        )


def _predictions(results: Results) -> Section:
    """Confusion matrices, or estimates against labels. A figure's name has its method, but for the leading one."""
    finished, is_estimate = results.table[~results.table["diverged"]], results.data.regression
    present = finished["test_proportion"].unique().tolist()
    shares = [share for share in _CONFUSION_PROPORTIONS if share in present] or present[:3]
    kind, draw = ("estimates", score_figures.estimates) if is_estimate else ("confusion", score_figures.confusion)
    figures, counts = {}, {}
    for share in shares:
        methods = finished["method"][finished["test_proportion"] == share].unique().tolist()
        leading = published.leading_method(results, methods)
        has_room = share == shares[0] and len(methods) <= _MOST_METHODS_IN_DETAIL and len(results.data.classes) <= 12
        for method in methods if has_room else [leading]:
            figure = figures[f"{kind}_{share:g}" + f"_{method}" * (method != leading)] = draw(results, method, share)
            figure.axes[0].set_title(method + f", test proportion {share:g}" * (len(present) > 1))
        for method in [] if is_estimate else methods:
            counts[f"confusion_{method}_{share:g}"] = tables.confusion(results, method, share)
    if is_estimate:
        return Section("Estimates", "Each test record's estimate against its label, over all repeats.", figures)
    text = "Per cent of each true class, over all repeats. The folder tables/ has the counts for every method."
    return Section("Confusion matrices", text, figures, files_only=counts)


def _features(results: Results, first: FitKey) -> Iterator[Section]:
    from sklearn.manifold import TSNE

    names = (published.paper_of(results).method, *results.config["methods"])
    keys = [first._replace(method=name, repeat=0) for name in names if name in table.METHODS]
    paths = {key: SweepFolder(results.workdir).checkpoint_path(key) for key in keys if results.workdir}
    key = next((key for key, path in paths.items() if key in results.fits and path.exists()), None)
    if key is None or results.data.regression:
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
