"""The repeated-split study."""

import contextlib
import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.splits import Split, repeated_splits, split_seed
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.errors import listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.plants import scenarios
from hvdc_jax.settings import to_values, whole_number
from hvdc_jax.study import metrics
from hvdc_jax.study.folder import SweepFolder
from hvdc_jax.study.plan import Plan, differences
from hvdc_jax.study.progress import Progress
from hvdc_jax.study.results import FitKey, FitResult, Results, planned_keys, table_of
from hvdc_jax.training import table
from hvdc_jax.training.batches import Job, Outcome, Trainer
from hvdc_jax.training.method import Method, record_scores

_TABLE_INTERVAL = 2.0  # Seconds between rewrites of results.csv. Each fit's own file is written at once.
_logger = logging.getLogger("hvdc_jax")


def sweep(
    data: Dataset | scenarios.Scenario,
    methods: Sequence[str | Method] | str | Method = table.DEFAULT,
    test_proportions: Sequence[float] | float = 0.2,
    repeats: int = 20,
    seed: int = 0,
    *,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    workdir: PathLike | None = None,
    overwrite: bool = False,
    all_checkpoints: bool = False,
    chunk_size: int | None = None,
    progress: bool = True,
) -> Results:
    """Fits each method on the same repeated splits, and scores it.

    Args:
        data: A data set, or a scenario to simulate.
        methods: Names from the table of methods, or `Method`s.
        test_proportions: The shares of records to hold out.
        repeats: The random splits at each proportion.
        seed: Of the splits and the fits.
        settings: Changes by method, such as {"cnn": {"epochs": 10}}. Those under "all" go to every
            method that has the setting.
        workdir: Saves the study there as it goes, and resumes what it finds.
        overwrite: Starts afresh, whatever study the workdir holds.
        all_checkpoints: Keeps every fit's model, and not only the first repeat's.
        chunk_size: The fits that run at once. By default it follows from the memory at hand.
        progress: Whether to show a progress bar on standard error.
    """
    plan = Plan.checked(methods, test_proportions, repeats, seed, settings or {}, all_checkpoints)
    if chunk_size is not None:
        whole_number("chunk_size", chunk_size, least=1)
    simulated = not isinstance(data, Dataset)
    config = plan.to_values() | {"plant": scenarios.name_of(data) if simulated else ""}
    config["scenario"] = json.loads(json.dumps(to_values(data))) if simulated else {}
    folder = None if workdir is None else SweepFolder(Path(workdir))
    with contextlib.ExitStack() as stack:
        stored = None
        if folder:
            folder.check_usable()
            stack.enter_context(folder.locked())
            stored = None if overwrite else folder.description()
        if stored:
            _refuse_changes(workdir, list(differences(stored["config"], config)))
        if not isinstance(data, Dataset):
            kept = folder.data_path if folder and stored and folder.data_path.exists() else None
            data = Dataset.load(kept) if kept else scenarios.simulate(data)
        if stored and stored["data_fingerprint"] != data.fingerprint:
            _refuse_changes(workdir, ["the data differ"])
        splits = {share: repeated_splits(data, share, plan.repeats, plan.seed) for share in plan.test_proportions}
        for method in plan.methods:
            Trainer(method, data)  # Checks that it can run, before anything is written or trained.
        keys = planned_keys(config)
        fits = folder.read_fits(keys) if folder and stored else {}
        if folder and not stored:
            folder.start(config, data)
        if folder and not folder.data_path.exists():
            data.save(folder.data_path)
        written = time.monotonic()
        try:
            for key, fit in _run(plan, data, splits, set(fits), folder, chunk_size, progress):
                fits[key] = fit
                if folder and time.monotonic() > written + _TABLE_INTERVAL:
                    folder.write_table(table_of(fits, keys))
                    written = time.monotonic()
        finally:
            if folder and fits:
                folder.write_table(table_of(fits, keys))
        if folder:
            folder.finish()
    if diverged := [key.method for key, fit in fits.items() if fit.scores["diverged"]]:
        _logger.warning("%d fits of %s diverged, and have no score.", len(diverged), listed(dict.fromkeys(diverged)))
    return Results(config, data, fits, folder.path if folder else None)


def _refuse_changes(workdir: PathLike | None, changes: list[str]) -> None:
    require(
        not changes,
        f"{workdir} holds another study: {'; '.join(changes[:3])}. Choose another workdir, or pass --overwrite.",
    )


def _run(
    plan: Plan,
    data: Dataset,
    splits: Mapping[float, list[Split]],
    done: set[FitKey],
    folder: SweepFolder | None,
    chunk_size: int | None,
    show_progress: bool,
) -> Iterator[tuple[FitKey, FitResult]]:
    """Runs and saves the fits that are not done."""
    pending = [key for key in planned_keys(plan.to_values()) if key not in done]
    work = {key: len(splits[key.test_proportion][key.repeat].train) for key in pending}
    with Progress(work, len(done), show_progress) as progress:
        for method in plan.methods:
            trainer = Trainer(method, data, chunk_size)
            for share, repeats in splits.items():
                keys = [key for key in pending if key[:2] == (method.name, share)]
                jobs = [Job(repeats[key.repeat].train, split_seed(plan.seed, share, key.repeat)) for key in keys]
                progress.starting(method.name, share)
                outcomes = (one for chunk in trainer.run(jobs, max(len(s.train) for s in repeats)) for one in chunk)
                for key, outcome in zip(keys, outcomes, strict=False):
                    fit = _scored(data, repeats[key.repeat], outcome)
                    if folder:
                        if (plan.all_checkpoints or key.repeat == 0) and not outcome.diverged:
                            Model.of(method, outcome.variables(), data).save(folder.checkpoint_path(key), True)
                        folder.write_fit(key, fit)  # Last, since it marks the fit as done.
                    progress.finished(key, outcome.train_seconds + outcome.score_seconds)
                    yield key, fit


def _scored(data: Dataset, split: Split, outcome: Outcome) -> FitResult:
    predictions = record_scores(outcome.scores).argmax(axis=-1)
    targets = data.targets[split.test]
    scores: dict[str, Any] = metrics.score(targets, predictions[split.test], metrics.healthy_index(data))
    scores["train_accuracy"] = float(np.mean(predictions[split.train] == data.targets[split.train]))
    scores["window_accuracy"] = float(np.mean(outcome.scores[split.test].argmax(axis=-1) == targets[:, None]))
    if outcome.diverged:
        scores, predictions = dict.fromkeys(scores, np.nan), np.full_like(predictions, -1)
    scores |= {
        "diverged": outcome.diverged,
        "epochs": len(outcome.losses),
        "train_records": len(split.train),
        "test_records": len(split.test),
        "train_seconds": outcome.train_seconds,
        "test_seconds": outcome.score_seconds * len(split.test) / len(data),
    }
    return FitResult(scores, split.test, predictions[split.test], outcome.losses, outcome.kept_channels)
