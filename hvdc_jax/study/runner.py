"""The repeated-split study."""

import contextlib
import dataclasses
import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from hvdc_jax.data.dataset import Dataset, as_dataset, usual_healthy
from hvdc_jax.data.splits import Split, split_seed, validation
from hvdc_jax.diagnosis import checkpoint
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.files import PathLike, as_path, check_writable
from hvdc_jax.integrity import Description
from hvdc_jax.methods import table
from hvdc_jax.plants import scenarios
from hvdc_jax.settings import to_values, whole_number
from hvdc_jax.study import changes, replacing
from hvdc_jax.study.fits import Finished, from_all_hosts, own_share
from hvdc_jax.study.folder import TABLE, SweepFolder, as_studied
from hvdc_jax.study.hosts import Hosts
from hvdc_jax.study.plan import Plan
from hvdc_jax.study.progress import Progress
from hvdc_jax.study.results import FitKey, FitResult, Results, planned_keys, table_of
from hvdc_jax.training import search
from hvdc_jax.training.batches import Trainer
from hvdc_jax.training.method import Method

_TABLE_INTERVAL = 2.0  # Seconds between rewrites of results.csv. Each fit's own file is written at once.
_logger = logging.getLogger("hvdc_jax")


def sweep(
    data: Dataset | PathLike | scenarios.Scenario,
    methods: Sequence[str | Method] | str | Method = table.DEFAULT,
    test_proportions: Sequence[float] | float = 0.2,
    repeats: int = 20,
    seed: int = 0,
    *,
    settings: Mapping[str, Mapping[str, object]] | None = None,
    split_by: str | None = None,
    workdir: PathLike | None = None,
    overwrite: bool = False,
    all_checkpoints: bool = False,
    chunk_size: int | None = None,
    progress: bool = True,
    hosts: Hosts | None = None,
) -> Results:
    """Fits each method on the same repeated splits, and scores it.

    Args:
        data: A data set or its path, or a scenario to simulate.
        methods: Names from the table of methods, or `Method`s.
        test_proportions: The shares of records to hold out.
        repeats: The random splits at each proportion.
        seed: Of the splits and the fits.
        settings: Changes by method, such as {"cnn": {"epochs": 10}}. Those under "all" go to every
            method that has the setting. Of several learning rates or penalties, each fit chooses one on
            part of its own training records.
        split_by: A column of `meta`. Each of its values is left out in turn, in place of the random splits.
        workdir: Saves the study there as it goes. A study that is there resumes, or grows by the new methods,
            proportions and repeats. The results are then of all of it.
        overwrite: Starts afresh, in place of the study that the workdir holds. If every fit diverges, that one stays.
        all_checkpoints: Keeps every fit's model, and not only the first repeat's.
        chunk_size: The fits that run at once. By default it follows from the memory at hand.
        progress: Whether to show a progress bar on standard error.
        hosts: From `join_hosts`. Each host makes the same call and gets all results, but only host 0 uses the workdir.
    """
    source = data if isinstance(data, scenarios.Scenario) else as_dataset(data)
    plan = Plan.checked(
        methods, test_proportions, repeats, seed, {} if settings is None else settings, all_checkpoints, split_by
    )
    if chunk_size is not None:
        whole_number("chunk_size", chunk_size, least=1)
    config = plan.to_values() | {"plant": "" if isinstance(source, Dataset) else scenarios.name_of(source)}
    config["scenario"] = {} if isinstance(source, Dataset) else json.loads(json.dumps(to_values(source)))
    hosts = Hosts() if hosts is None else hosts
    require(isinstance(hosts, Hosts), "hosts must be what `join_hosts` yields.")
    folder = None if workdir is None or hosts.index else SweepFolder(as_path(workdir, "The workdir"))
    with contextlib.ExitStack() as stack:
        stored = stack.enter_context(_opened(folder, config, overwrite)) if folder else None
        if folder and stored:
            records = _resumed_data(folder, stored, source)
        else:
            records = source if isinstance(source, Dataset) else scenarios.simulate(source)
        plan = plan.over(records)
        asked = config | plan.to_values()
        splits, config = _checked_splits(plan, records), changes.grown(stored["config"], asked) if stored else asked
        is_changed = not stored or config != stored["config"]
        if folder and is_changed:
            replacing.check_room(folder, config, replaces=not stored)
        fits = _finished_fits(folder, config, asked) if folder and stored else {}
        if hosts.count > 1:
            config, records, fits = _agreed(hosts, asked, config, records, fits)
        if folder and not stored:
            replacing.start(folder, config, records)
        elif folder and stored and is_changed:
            folder.write_config(stored, config)
        plan = dataclasses.replace(plan, all_checkpoints=plan.all_checkpoints or bool(config["all_checkpoints"]))
        if folder and not folder.data_path.exists():
            records.save(folder.data_path)
        pending = [key for key in planned_keys(asked) if key not in fits]
        work = {key: len(splits[key.test_proportion][key.repeat].train) for key in pending}
        bar = stack.enter_context(Progress(work, len(planned_keys(asked)) - len(pending), progress and not hosts.index))
        keep = stack.enter_context(_keeping(folder, plan, config, records, fits))
        own = own_share(plan, records, splits, pending, hosts, chunk_size, bar.starting)
        for finished in from_all_hosts(own, hosts, len(pending)):
            keep(finished)
            bar.finished(finished.key, finished.seconds)
    fits = {key: fits[key] for key in planned_keys(config) if key in fits}  # In order, whichever host was the quicker.
    if diverged := [key.method for key, fit in fits.items() if fit.scores["diverged"]]:
        _logger.warning("%d fits of %s diverged, and have no score.", len(diverged), listed(dict.fromkeys(diverged)))
    return Results(config, records, fits, folder.path if folder else None)


@contextlib.contextmanager
def _opened(folder: SweepFolder, config: Description, overwrite: bool) -> Iterator[Description | None]:
    """Locks a folder that can take this study. It yields the description of the study to resume, if there is one."""
    require(not folder.path.is_file(), f"{folder.path} is a file. The workdir is a folder.")
    check_writable(folder.path)
    with folder.locked():
        stored = None if overwrite else folder.description()
        if stored:
            _refuse_changes(folder.path, changes.conflicts(stored["config"], config))
        elif not config["split_by"]:  # Before the simulation, unless only the data tell which fits there are.
            replacing.check_room(folder, config)
        yield stored


def _resumed_data(folder: SweepFolder, stored: Description, source: Dataset | scenarios.Scenario) -> Dataset:
    """The data of a study that goes on. Simulated ones are taken from its folder, and others must be the same."""
    if not isinstance(source, Dataset) and folder.data_path.exists():
        return folder.read_data(stored)
    data = source if isinstance(source, Dataset) else scenarios.simulate(source)
    _refuse_changes(folder.path, changes.of_data(folder, stored, data))
    return as_studied(data, stored) or data


def _finished_fits(folder: SweepFolder, config: Description, asked: Description) -> dict[FitKey, FitResult]:
    """A fit whose checkpoint is now wanted, and was not kept, has to run again."""
    wanted = set(planned_keys(asked) if asked["all_checkpoints"] else ())
    return {
        key: fit
        for key, fit in folder.read_fits(planned_keys(config)).items()
        if key not in wanted
        or fit.scores["diverged"]
        or (folder.checkpoint_path(key) / checkpoint.DESCRIPTION).exists()
    }


def _refuse_changes(workdir: Path, found: list[str]) -> None:
    require(
        not found,
        f"{workdir} holds another study: {'; '.join(found[:3])}. Choose another workdir, or pass --overwrite.",
    )


def _checked_splits(plan: Plan, data: Dataset) -> dict[float, list[Split]]:
    """The splits by proportion. It refuses what cannot run on them, before anything is written or trained."""
    splits = plan.splits_of(data)
    trainers = [Trainer(method, data) for method in plan.methods]
    if any(search.candidates(trainer.method.training) for trainer in trainers):
        for share, repeats in splits.items():
            for repeat, split in enumerate(repeats):
                validation(data, split.train, split_seed(plan.seed, share, repeat))
    return splits


@contextlib.contextmanager
def _keeping(
    folder: SweepFolder | None, plan: Plan, config: Description, data: Dataset, fits: dict[FitKey, FitResult]
) -> Iterator[Callable[[Finished], None]]:
    """Yields the function that adds a fit to `fits` and saves it. However the run ends, the table has them all."""
    methods = {method.name: method for method in plan.methods}
    written = time.monotonic()

    def keep(finished: Finished) -> None:
        nonlocal written
        key, fit, variables, _ = finished
        if folder:
            if variables is not None:
                model = Model.of(methods[key.method].configured(fit.chosen), variables, data)
                with checkpoint.replacing(folder.checkpoint_path(key)) as draft:
                    model.save(draft)
            folder.write_fit(key, fit)  # Last, since it marks the fit as done.
        fits[key] = fit
        if folder and time.monotonic() > written + _TABLE_INTERVAL:
            folder.write_table(table_of(fits, config))
            written = time.monotonic()

    try:
        yield keep
    finally:
        if folder and fits and not folder.write_table(table_of(fits, config)):
            _logger.warning(
                "%s is open in another program, so it is out of date. Every fit is saved. Close it, and run the sweep"
                " again without --overwrite.",
                folder.path / TABLE,
            )
    if folder:
        if all(fit.scores["diverged"] for fit in fits.values()) and replacing.restore(folder):
            raise InputError(
                f"Every fit diverged, so {folder.path} keeps the study that it held. Check the data and the settings."
            )
        replacing.finish(folder)


def _agreed(
    hosts: Hosts, asked: Description, config: Description, data: Dataset, fits: Mapping[FitKey, FitResult]
) -> tuple[Description, Dataset, dict[FitKey, FitResult]]:
    """Checks that all hosts were asked for one study. Each gets the stored config, healthy class and fits of host 0."""
    finished = [Finished(key, fit).to_message() for key, fit in fits.items()]
    first = hosts.exchange({"config": config, "healthy": data.healthy, "fits": finished})[0]
    if first["healthy"] is None and data.healthy == usual_healthy(data.classes):  # As `as_studied` did on host 0.
        data = dataclasses.replace(data, healthy=None)
    studies = hosts.exchange({"config": asked, "data": data.fingerprint})
    for index, study in enumerate(studies):
        found = changes.of_config(studies[0]["config"], study["config"])
        found += ["the data differ"] * (study["data"] != studies[0]["data"])
        require(
            not found, f"Host {index} has another study than host 0: {'; '.join(found[:3])}. Give all the same one."
        )
    return first["config"], data, {one.key: one.fit for one in map(Finished.from_message, first["fits"])}
