"""How a study's methods hold up against noise, load, a lost sensor, a slower recorder and a changed plant."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hvdc_jax.data import blocks
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.decision.streams import StreamRule
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.monitoring import Monitor
from hvdc_jax.errors import InputError
from hvdc_jax.files import PathLike
from hvdc_jax.methods.table import changed_settings
from hvdc_jax.plants import scenarios
from hvdc_jax.plants.protocol import Scenario
from hvdc_jax.settings import with_values
from hvdc_jax.study import breakdown, metrics
from hvdc_jax.study.evaluation import predictions_of
from hvdc_jax.study.folder import SweepFolder, load_results
from hvdc_jax.study.outputs import Outputs
from hvdc_jax.study.replacing import mark_stress_test
from hvdc_jax.study.results import Results, planned_keys
from hvdc_jax.study.runner import sweep
from hvdc_jax.study.stress import Stress, disturbances

FOLDER = "robustness"
LOAD_BANDS = (0.0, 0.25, 0.5, 0.75, 1.0)

_Row = tuple[str, str, str, float, int]  # One fit's condition, level, method, score and test records.


@dataclasses.dataclass(frozen=True, eq=False)
class Robustness:
    """What the report's robustness section shows.

    Attributes:
        accuracy: A row for each `condition`, `level` and `method`, with the mean `accuracy` of so many `repeats`, its
            deviation `accuracy_std`, and their test `records`. Estimates have `mae` and `mae_std` instead.
        delays: A row for each `method`, `repeat` and faulty test `record`: the `delay` in seconds from first
            exposure until the arm was named, or infinity.
    """

    accuracy: pd.DataFrame
    delays: pd.DataFrame

    @classmethod
    def stored(cls, workdir: Path | None) -> "Robustness | None":
        """What `robustness` left in a sweep folder, if it has finished there."""
        if workdir is None or not (workdir / FOLDER / "delays.csv").exists():
            return None
        outputs, remedy = Outputs(workdir), "Delete it, and run the sweep again."
        tables = (outputs.checked_path(f"{FOLDER}/{field.name}.csv", remedy) for field in dataclasses.fields(cls))
        texts = dict.fromkeys(("level", "method"), str)
        return cls(*(pd.read_csv(table, converters=texts) for table in tables))


def robustness(
    study: Results | PathLike,
    sample_rates: Sequence[float] = Stress.sample_rates,
    progress: bool = True,
    *,
    noise_db: Sequence[float] = Stress.noise_db,
    lost_sensors: Sequence[int] = Stress.lost_sensors,
) -> Robustness:
    """Stresses every repeat of a saved study at its smallest test proportion, and stores the outcome for its report.

    Noise, lost sensors and the delays meet the models as they were trained; a fit that kept no checkpoint runs again.
    Each lower sample rate, and each variant of the scenario, is a sweep of its own in the study's folder, which
    resumes and grows as any does. `Stress` describes the levels.
    """
    levels = with_values(Stress(), {"noise_db": noise_db, "sample_rates": sample_rates, "lost_sensors": lost_sensors})
    results = study if isinstance(study, Results) else load_results(study)
    if (workdir := results.workdir) is None:
        raise InputError("Robustness needs a study's checkpoints. Give the sweep a workdir.")
    config, data = results.config, results.data
    share = min(config["test_proportions"])
    scenario = (
        scenarios.scenario(config["plant"], **config["scenario"]) if config["plant"] in scenarios.SCENARIOS else None
    )
    study_again = functools.partial(
        sweep,
        methods=config["methods"],
        test_proportions=share,
        repeats=config["repeats"],
        seed=config["seed"],
        settings={name: changed_settings(name, values) for name, values in config["settings"].items()},
        split_by=config.get("split_by"),
        progress=progress,
    )

    def again(condition: str, level: float, what: Dataset | Scenario) -> Iterator[_Row]:
        own = workdir / FOLDER / f"{condition.replace(' ', '_')}_{level:g}"
        mark_stress_test(own)
        done = study_again(what, workdir=own)
        return _scores(condition, f"{level:g}", done, min(done.config["test_proportions"]))

    keys = [key for key in planned_keys(config) if key.test_proportion == share]
    if not all(SweepFolder(workdir).checkpoint_path(key).exists() for key in keys):
        results = study_again(data, workdir=workdir, all_checkpoints=True)
    rows, delays = [], []
    for key in (key for key in keys if key in results.fits and not results.fits[key].scores["diverged"]):
        model, tested = Model.load(SweepFolder(workdir).checkpoint_path(key)), results.fits[key].test_rows
        for condition, level, change in disturbances(levels, data, tested, [config["seed"], key.repeat]):
            predictions = predictions_of(model, change(blocks.gather(data.signals, tested)))
            rows.append(
                (condition, level, key.method, metrics.record_values(data, tested, predictions).mean(), len(tested))
            )
        delays += [(key.method, key.repeat, *pair) for pair in _delays(model, data, tested)]
    rows += _by_load(results, share)
    if slower := sorted(rate for rate in levels.sample_rates if rate < data.sample_rate):
        rows += [row for rate in slower for row in again("sample rate", rate, data.resampled(rate))]
        rows += _scores("sample rate", f"{data.sample_rate:g}", results, share)
    for proportion in sorted(config["test_proportions"], reverse=True):
        count = len(data) * (1 - proportion) / max(len(data.classes), 1)
        rows += _scores("training records", f"{count:.0f}", results, proportion)
    for variant in scenario.variants() if scenario else ():
        rows += again(*variant)

    by_fit = pd.DataFrame(rows, columns=["condition", "level", "method", "score", "records"])
    outcome = Robustness(
        breakdown.over_repeats(by_fit, ["condition", "level", "method"], results.score.column),
        pd.DataFrame(delays, columns=["method", "repeat", "record", "delay"]),
    )
    for name, table in vars(outcome).items():
        Outputs(workdir).write(f"{FOLDER}/{name}.csv", table.to_csv(index=False).encode())
    return outcome


def load_bands(load: pd.Series) -> pd.Series:
    """Each record's band of per-unit power, as text that sorts."""
    names = [f"{low:g}-{high:g}" for low, high in itertools.pairwise(LOAD_BANDS)]
    return pd.cut(load, [*LOAD_BANDS[:-1], np.inf], labels=names, right=False)


def _scores(condition: str, level: str, results: Results, share: float) -> Iterator[_Row]:
    for method in results.config["methods"]:
        for fit in results.fits_of(method, share):
            yield condition, level, method, fit.scores[results.score.column], len(fit.test_rows)


def _by_load(results: Results, share: float) -> Iterator[_Row]:
    data = results.data
    if "load" not in data.meta or not pd.api.types.is_numeric_dtype(data.meta["load"]):
        return
    if data.meta["load"].between(0, 1.5).all():  # Then it is in per unit. The report's breakdown takes any other.
        bands = load_bands(data.meta["load"])
        for method in results.config["methods"]:
            fits = [(fit.test_rows, fit.predictions) for fit in results.fits_of(method, share)]
            for band, score, records in breakdown.by_level(data, bands, fits):
                yield "load", band, method, score, records


def _delays(model: Model, data: Dataset, tested: np.ndarray) -> Iterator[tuple[int, float]]:
    """A streaming model answers with its first alarm, at the threshold of its training rows. Others, at the end."""
    if "first_exposure" not in data.meta or data.regression:
        return
    faulty, exposure = tested[data.labels[tested] != data.healthy], data.meta["first_exposure"].to_numpy(float)
    if isinstance(model.rule, StreamRule):
        train = np.setdiff1d(np.arange(len(data)), tested)
        watcher = Monitor(model, threshold=model.rule.fitted(model, data, train).threshold)
        channels = list(model.rule.framing(model).columns)
        raised = (watcher.step(watcher.start(), data.signals[row][:, channels])[1] for row in faulty)
        firsts = (next((alarm for alarm in alarms if not alarm.reason), None) for alarms in raised)
        answers = [(alarm.label, alarm.time) if alarm else (None, np.inf) for alarm in firsts]
    else:
        end = (data.signals.shape[1] - 1) / data.sample_rate
        answers = [(label, end) for label in model.predict(data.signals[faulty])] if len(faulty) else []
    for row, (label, time) in zip(faulty, answers, strict=True):
        is_right = label == data.labels[row] and time >= exposure[row]
        yield int(row), time - exposure[row] if is_right else np.inf
