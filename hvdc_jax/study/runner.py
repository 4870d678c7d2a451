"""The repeated-split study."""

import contextlib
import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.splits import Split, repeated_splits, split_seed, validation
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.errors import listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.methods import table
from hvdc_jax.plants import scenarios
from hvdc_jax.settings import to_values, whole_number
from hvdc_jax.study import changes
from hvdc_jax.study.fits import Finished, gathered, own_share
from hvdc_jax.study.folder import SweepFolder
from hvdc_jax.study.links import Hosts
from hvdc_jax.study.plan import Plan
from hvdc_jax.study.progress import Progress
from hvdc_jax.study.results import FitKey, FitResult, Results, planned_keys, table_of
from hvdc_jax.training import search
from hvdc_jax.training.batches import Trainer
from hvdc_jax.training.method import Method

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
    hosts: Hosts | None = None,
) -> Results:
    """Fits each method on the same repeated splits, and scores it.

    Args:
        data: A data set, or a scenario to simulate.
        methods: Names from the table of methods, or `Method`s.
        test_proportions: The shares of records to hold out.
        repeats: The random splits at each proportion.
        seed: Of the splits and the fits.
        settings: Changes by method, such as {"cnn": {"epochs": 10}}. Those under "all" go to every
            method that has the setting. Of several learning rates or penalties, each fit chooses one on
            part of its own training records.
        workdir: Saves the study there as it goes, and resumes what it finds.
        overwrite: Starts afresh, whatever study the workdir holds.
        all_checkpoints: Keeps every fit's model, and not only the first repeat's.
        chunk_size: The fits that run at once. By default it follows from the memory at hand.
        progress: Whether to show a progress bar on standard error.
        hosts: From `join_hosts`. Each host makes the same call and gets all results, but only host 0 uses the workdir.
    """
    plan = Plan.checked(methods, test_proportions, repeats, seed, settings or {}, all_checkpoints)
    if chunk_size is not None:
        whole_number("chunk_size", chunk_size, least=1)
    config = plan.to_values() | {"plant": "" if isinstance(data, Dataset) else scenarios.name_of(data)}
    config["scenario"] = {} if isinstance(data, Dataset) else json.loads(json.dumps(to_values(data)))
    hosts = hosts or Hosts()
    if hosts.index:
        return _assist(plan, config, data if isinstance(data, Dataset) else scenarios.simulate(data), hosts, chunk_size)
    folder = None if workdir is None else SweepFolder(Path(workdir))
    with contextlib.ExitStack() as stack:
        stored = None
        if folder:
            folder.check_usable()
            stack.enter_context(folder.locked())
            stored = None if overwrite else folder.description()
        if stored:
            _refuse_changes(workdir, changes.of_config(stored["config"], config))
        if not isinstance(data, Dataset):
            kept = folder.data_path if folder and stored and folder.data_path.exists() else None
            data = Dataset.load(kept) if kept else scenarios.simulate(data)
        if folder and stored:
            _refuse_changes(workdir, changes.of_data(folder.data_path, stored["data_fingerprint"], data, plan.methods))
        splits = _checked_splits(plan, data)
        keys = planned_keys(config)
        fits = folder.read_fits(keys) if folder and stored else {}
        pending = [key for key in keys if key not in fits]
        if hosts.count > 1:
            _brief(hosts, config, data, pending)
        if folder and not stored:
            folder.start(config, data)
        if folder and not folder.data_path.exists():
            data.save(folder.data_path)
        work = {key: len(splits[key.test_proportion][key.repeat].train) for key in pending}
        bar = stack.enter_context(Progress(work, len(fits), progress))
        running = gathered(own_share(plan, data, splits, pending, hosts, chunk_size, bar.starting), hosts, len(pending))
        keep = stack.enter_context(_keeping(folder, plan, data, fits))
        for finished in running:
            keep(finished)
            bar.finished(finished.key, finished.seconds)
    fits = {key: fits[key] for key in keys}  # In the table's order, whichever host was the quicker.
    if hosts.count > 1:
        hosts.send({"fits": [Finished(key, fit).to_message() for key, fit in fits.items()]})
    if diverged := [key.method for key, fit in fits.items() if fit.scores["diverged"]]:
        _logger.warning("%d fits of %s diverged, and have no score.", len(diverged), listed(dict.fromkeys(diverged)))
    return Results(config, data, fits, folder.path if folder else None)


def _refuse_changes(workdir: PathLike | None, found: list[str]) -> None:
    require(
        not found,
        f"{workdir} holds another study: {'; '.join(found[:3])}. Choose another workdir, or pass --overwrite.",
    )


def _checked_splits(plan: Plan, data: Dataset) -> dict[float, list[Split]]:
    """The splits by proportion. It refuses what cannot run on them, before anything is written or trained."""
    splits = {share: repeated_splits(data, share, plan.repeats, plan.seed) for share in plan.test_proportions}
    trainers = [Trainer(method, data) for method in plan.methods]
    if any(search.candidates(trainer.method.training) for trainer in trainers):
        for share, repeats in splits.items():
            for repeat, split in enumerate(repeats):
                validation(data, split.train, split_seed(plan.seed, share, repeat))
    return splits


@contextlib.contextmanager
def _keeping(
    folder: SweepFolder | None, plan: Plan, data: Dataset, fits: dict[FitKey, FitResult]
) -> Iterator[Callable[[Finished], None]]:
    """Yields the function that adds a fit to `fits` and saves it. However the run ends, the table has them all."""
    methods, keys = {method.name: method for method in plan.methods}, planned_keys(plan.to_values())
    written = time.monotonic()

    def keep(finished: Finished) -> None:
        nonlocal written
        key, fit, variables, _ = finished
        if folder:
            if variables is not None:
                model = Model.of(methods[key.method].configured(fit.chosen), variables, data)
                model.save(folder.checkpoint_path(key), overwrite=True)
            folder.write_fit(key, fit)  # Last, since it marks the fit as done.
        fits[key] = fit
        if folder and time.monotonic() > written + _TABLE_INTERVAL:
            folder.write_table(table_of(fits, keys))
            written = time.monotonic()

    try:
        yield keep
    finally:
        if folder and fits:
            folder.write_table(table_of(fits, keys))
    if folder:
        folder.finish()


def _brief(hosts: Hosts, config: dict[str, Any], data: Dataset, pending: list[FitKey]) -> None:
    """Host 0 checks that all hosts were given one study, and tells them what is left of it."""
    for _ in range(hosts.count - 1):
        theirs = hosts.receive()
        found = changes.of_config(config, theirs["config"]) or ["the data differ"] * (
            theirs["data"] != data.fingerprint
        )
        require(
            not found,
            f"Host {theirs['host']} has another study than host 0: {'; '.join(found[:3])}. Give all the same one.",
        )
    hosts.send({"pending": [list(key) for key in pending]})


def _assist(plan: Plan, config: dict[str, Any], data: Dataset, hosts: Hosts, chunk_size: int | None) -> Results:
    """The sweep on any other host. It touches no folder, so the hosts need share no file system."""
    splits = _checked_splits(plan, data)
    hosts.send({"host": hosts.index, "config": config, "data": data.fingerprint})
    pending = [FitKey(*key) for key in hosts.receive()["pending"]]
    for finished in own_share(plan, data, splits, pending, hosts, chunk_size):
        hosts.send(finished.to_message())
    fits = {one.key: one.fit for one in map(Finished.from_message, hosts.receive()["fits"])}
    return Results(config, data, fits, None)
