"""How a study's methods hold up against noise, load, a lost sensor, a slower recorder and a changed plant."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.decision.streams import StreamRule
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.monitoring import Monitor
from hvdc_jax.errors import InputError
from hvdc_jax.files import PathLike
from hvdc_jax.methods.table import changed_settings
from hvdc_jax.plants import scenarios
from hvdc_jax.plants.protocol import Scenario
from hvdc_jax.study.folder import SweepFolder, load_results
from hvdc_jax.study.outputs import Outputs
from hvdc_jax.study.replacing import mark_stress_test
from hvdc_jax.study.results import FitKey, Results
from hvdc_jax.study.runner import sweep

FOLDER = "robustness"
LOAD_BANDS = (0.0, 0.25, 0.5, 0.75, 1.0)
_NOISE = (0.0, 1.0, 2.0, 5.0, 10.0, 20.0)  # Per cent of the RMS of all channels.

_Row = tuple[str, str, str, float, int]


@dataclasses.dataclass(frozen=True, eq=False)
class Robustness:
    """What the report's robustness section shows.

    Attributes:
        accuracy: A row for each `condition`, `level` and `method`, with its `accuracy` on so many `records`.
        delays: A row for each `method` and faulty test `record`: the `delay` in seconds from first exposure until
            the arm was named, or infinity.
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
        return cls(*(pd.read_csv(table, dtype={"level": str}, keep_default_na=False) for table in tables))


def robustness(
    study: Results | PathLike,
    sample_rates: Sequence[float] = (500, 1000, 2500),
    progress: bool = True,
) -> Robustness:
    """Stresses a saved study at its smallest test proportion, and stores the outcome for its report.

    Noise, a lost sensor and the delays use the first repeat's models as they are. Each lower sample rate, and
    each variant of the scenario, is a sweep of its own in the study's folder, which resumes as any does.
    """
    results = study if isinstance(study, Results) else load_results(study)
    if results.workdir is None:
        raise InputError("Robustness needs a study's checkpoints. Give the sweep a workdir.")
    config, data, folder = results.config, results.data, results.workdir / FOLDER
    share = min(config["test_proportions"])
    keys = [FitKey(method, share, 0) for method in config["methods"]]
    keys = [key for key in keys if key in results.fits and not results.fits[key].scores["diverged"]]
    models = {key.method: Model.load(SweepFolder(results.workdir).checkpoint_path(key)) for key in keys}
    test_rows = results.fits[keys[0]].test_rows if keys else np.arange(len(data))
    test = data.select(test_rows)

    def again(condition: str, level: float, what: Dataset | Scenario) -> Iterator[_Row]:
        workdir = folder / f"{condition.replace(' ', '_')}_{level:g}"
        settings = {name: changed_settings(name, values) for name, values in config["settings"].items()}
        mark_stress_test(workdir)
        done = sweep(
            what, config["methods"], share, 1, config["seed"], settings=settings, workdir=workdir, progress=progress
        )
        return _scores(condition, f"{level:g}", done, share)

    rows = [*_by_noise(models, test, config["seed"]), *_by_load(results, share), *_by_lost_sensor(models, test)]
    for rate in (rate for rate in sample_rates if rate < data.sample_rate):
        rows += again("sample rate", rate, data.resampled(rate))
    rows += _scores("sample rate", f"{data.sample_rate:g}", results, share)
    for proportion in sorted(config["test_proportions"], reverse=True):
        rows += _scores(
            "training records", f"{len(data) * (1 - proportion) / len(data.classes):.0f}", results, proportion
        )
    if config["plant"] in scenarios.SCENARIOS:
        for variant in scenarios.scenario(config["plant"], **config["scenario"]).variants():
            rows += again(*variant)

    outcome = Robustness(
        pd.DataFrame(rows, columns=["condition", "level", "method", "accuracy", "records"]),
        pd.DataFrame(
            _delays(models, test, data, np.setdiff1d(np.arange(len(data)), test_rows)),
            columns=["method", "record", "delay"],
        ),
    )
    for name, table in vars(outcome).items():
        Outputs(results.workdir).write(f"{FOLDER}/{name}.csv", table.to_csv(index=False).encode())
    return outcome


def load_bands(load: pd.Series) -> pd.Series:
    """Each record's band of per-unit power, as text that sorts."""
    names = [f"{low:g}-{high:g}" for low, high in itertools.pairwise(LOAD_BANDS)]
    return pd.cut(load, [*LOAD_BANDS[:-1], np.inf], labels=names, right=False)


def _scores(condition: str, level: str, results: Results, share: float) -> Iterator[_Row]:
    table = results.table[(results.table["test_proportion"] == share) & ~results.table["diverged"]]
    for method, fits in table.groupby("method", sort=False):
        yield condition, level, str(method), fits["accuracy"].mean(), int(fits["test_records"].sum())


def _tried(condition: str, level: str, models: dict[str, Model], signals: np.ndarray, test: Dataset) -> Iterator[_Row]:
    for method, model in models.items():
        yield condition, level, method, float(np.mean(model.predict(signals) == test.labels)), len(test)


def _by_noise(models: dict[str, Model], test: Dataset, seed: int) -> Iterator[_Row]:
    rms = np.sqrt(np.mean(test.signals**2, axis=(0, 1)))
    noise = rms / 100 * np.random.default_rng(seed).standard_normal(test.signals.shape, np.float32)
    for level in _NOISE:
        yield from _tried("noise", f"{level:g}", models, test.signals + level * noise, test)


def _by_lost_sensor(models: dict[str, Model], test: Dataset) -> Iterator[_Row]:
    """The sensors take turns within each class, so that no label goes with one."""
    turn = pd.Series(test.targets).groupby(test.targets).cumcount().to_numpy() % len(test.channels)
    yield from _tried("lost sensor", "none", models, test.signals, test)
    yield from _tried(
        "lost sensor", "one", models, test.signals * (turn[:, None, None] != np.arange(len(test.channels))), test
    )


def _by_load(results: Results, share: float) -> Iterator[_Row]:
    data = results.data
    if "load" not in data.meta or not pd.api.types.is_numeric_dtype(data.meta["load"]):
        return
    bands = load_bands(data.meta["load"])
    for method in results.config["methods"]:
        if fits := results.fits_of(method, share):
            rows = np.concatenate([fit.test_rows for fit in fits])
            right = pd.Series(np.concatenate([fit.predictions for fit in fits]) == data.targets[rows], rows)
            for band, hits in right.groupby(bands[rows], observed=True):
                yield "load", str(band), method, hits.mean(), len(hits)


def _delays(
    models: dict[str, Model], test: Dataset, data: Dataset, train: np.ndarray
) -> Iterator[tuple[str, int, float]]:
    """A streaming model answers with its first alarm, at the threshold of the `train` rows. Others, at the end."""
    if "first_exposure" not in test.meta:
        return
    faulty, exposure = np.flatnonzero(test.labels != test.healthy), test.meta["first_exposure"].to_numpy(float)
    for method, model in models.items():
        if isinstance(model.rule, StreamRule):
            watcher = Monitor(model, threshold=model.rule.fitted(model, data, train).threshold)
            channels = list(model.rule.framing(model).columns)
            raised = (watcher.step(watcher.start(), test.signals[row][:, channels])[1] for row in faulty)
            firsts = (next((alarm for alarm in alarms if not alarm.reason), None) for alarms in raised)
            answers = [(alarm.label, alarm.time) if alarm else (None, np.inf) for alarm in firsts]
        else:
            end = (test.signals.shape[1] - 1) / test.sample_rate
            answers = [(label, end) for label in model.predict(test.signals[faulty])]
        for row, (label, time) in zip(faulty, answers, strict=True):
            is_right = label == test.labels[row] and time >= exposure[row]
            yield method, int(row), time - exposure[row] if is_right else np.inf
