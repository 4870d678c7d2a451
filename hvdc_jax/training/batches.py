"""Many fits of one method on one data set, a chunk at a time."""

import concurrent.futures
import dataclasses
import functools
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

import jax
import numpy as np
import threadpoolctl
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hvdc_jax.data import blocks, splits
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import InputError, require
from hvdc_jax.runtime import size_text, usable_cores
from hvdc_jax.training import preprocessing, programs, search
from hvdc_jax.training.forward import record_scores
from hvdc_jax.training.method import Method
from hvdc_jax.training.pieces import Pieces, Signals
from hvdc_jax.training.preprocessing import kept_channels
from hvdc_jax.training.sizing import Chunking, Needs
from hvdc_jax.training.task import ValidatedFit
from hvdc_jax.trees import Tree, Variables

_BLOWN_UP = 10.0  # A last loss this many times that of guessing counts as divergence.
_SMALL_MATRIX = 1000
Item = TypeVar("Item")


class Job(NamedTuple):
    """One fit: its training rows, its source of randomness and, during a search, the values to try."""

    rows: np.ndarray
    seed: np.random.SeedSequence
    candidate: Mapping[str, float] = {}


class Outcome(NamedTuple):
    """A finished fit. The times are its share of its chunk's.

    Attributes:
        variables: Fetches the trained variables, with the scaling, from the device.
        losses: The training loss by epoch.
        scores: [record, window, class] log-probabilities, or estimates, of every record of the data set.
        held_out: [record, class] scores of its training records by fits without them, if the method gives those.
        kept_channels: [channel], false where the filters masked one.
        diverged: Whether training blew up, so that the scores mean nothing.
        chosen: The value that it took for each setting that lists several.
    """

    variables: Callable[[], Variables]
    losses: np.ndarray
    scores: np.ndarray
    held_out: np.ndarray | None
    kept_channels: np.ndarray
    diverged: bool
    train_seconds: float
    score_seconds: float
    chosen: Mapping[str, float]


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """Runs fits of one method on one data set, which it places on each device once if it fits there.

    Without `scoring`, a method that gives held-out scores has those for its `scores`, and reads the records only once.
    """

    method: Method
    data: Dataset
    chunk_size: int | None = None
    scoring: bool = True
    _placed: dict[Mesh, Tree] = dataclasses.field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        labels = self.data.labels
        require((labels != labels[0]).any(), "All records have the same label. Training needs at least 2 classes.")
        object.__setattr__(self, "method", self.method.adapted(self.data))
        try:
            self.needs  # noqa: B018  Tracing the network shows settings that cannot work, before any training.
        except InputError:
            raise
        except (TypeError, ValueError, ZeroDivisionError, IndexError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{self.method.name} cannot run on these records with its settings: {cause}") from error

    @functools.cached_property
    def needs(self) -> Needs:
        return Needs.checked(self.method, self.data)

    def run(self, jobs: Sequence[Job], most_rows: int, planned: int = 0) -> Iterator[list[Outcome]]:
        """Yields the outcomes chunk by chunk. No job has over `most_rows`, which fixes the shapes.

        Where these jobs are what is left of `planned`, chunks are sized for all: their width affects rounding.
        """
        if not jobs:
            return
        candidates = search.candidates(self.method.training)
        fits = max(len(jobs), planned) * max(len(candidates), 1)
        examples = most_rows * self.method.preprocessing.copies(self._signals.shape[1])
        chunking = Chunking.of(min(self.chunk_size, fits)) if self.chunk_size else self.needs.chunking(fits, examples)
        fit = functools.partial(self._chunks, chunking=chunking, capacity=examples)
        if not candidates:
            yield from fit(jobs)
            return
        for first in range(0, len(jobs), chunking.size):
            yield self._search(jobs[first : first + chunking.size], candidates, fit)

    def _search(
        self, jobs: Sequence[Job], candidates: list[dict[str, float]], fit: Callable[..., Iterator[list[Outcome]]]
    ) -> list[Outcome]:
        """Tries each candidate on part of each job's rows, and fits the best to them all. One program does both."""
        started = time.perf_counter()
        parts = [splits.validation(self.data, job.rows, job.seed) for job in jobs]
        trials = [Job(part.train, job.seed, one) for job, part in zip(jobs, parts, strict=True) for one in candidates]
        balanced = getattr(self.method.training, "balanced", False)
        validation_losses = []
        for index, trial in enumerate(outcome for chunk in fit(trials) for outcome in chunk):
            held = parts[index // len(candidates)].test
            logits, targets = record_scores(trial.scores[held]), self._targets[held]
            validation_losses.append(
                search.validation_loss(logits, targets, balanced) if _sound(trial.losses, logits) else (np.inf, 0.0)
            )
        rows = np.reshape(validation_losses, (len(jobs), len(candidates), 2))
        best = [
            job._replace(candidate=candidates[np.lexsort(row.T[::-1])[0]]) for job, row in zip(jobs, rows, strict=True)
        ]
        seconds = (time.perf_counter() - started) / len(jobs)
        return [one._replace(train_seconds=one.train_seconds + seconds) for chunk in fit(best) for one in chunk]

    def _chunks(self, jobs: Sequence[Job], chunking: Chunking, capacity: int) -> Iterator[list[Outcome]]:
        while jobs:
            started = time.perf_counter()
            chunk, mesh = jobs[: chunking.size], programs.mesh(chunking.devices)
            shared, own = self._shared(mesh), self._own(chunk, chunking, capacity)
            program = self._compiled(
                programs.batched(programs.fit, mesh, self.method, len(self.data.classes)),
                (shared, programs.shares(own, chunking.devices)[0]),
            )
            if (smaller := self.needs.corrected(chunking, program)) != chunking:
                chunking = smaller
                continue
            # LAPACK's threads would take the cores from the other fits, and gain nothing on small matrices.
            is_shared = chunking.devices == 1 and capacity > _SMALL_MATRIX
            with _blas().limit(limits=None if is_shared else 1, user_api="blas"):
                fits = programs.run(program, shared, own, chunking.devices)
            trained = time.perf_counter()
            is_scored = self.scoring or fits.held_out is None or bool(chunk[0].candidate)
            scores = self._scores(fits.variables, mesh, chunking.devices) if is_scored else None
            seconds = ((trained - started) / len(chunk), (time.perf_counter() - trained) / len(chunk))
            yield [_outcome(fits, scores, index, job, len(self.data), seconds) for index, job in enumerate(chunk)]
            jobs = jobs[len(chunk) :]

    def _compiled(self, program: jax.stages.Wrapped, arguments: tuple[Tree, Tree]) -> jax.stages.Compiled:
        try:
            return programs.compiled(program, arguments)
        except (TypeError, AttributeError) as error:
            if Pieces.__name__ not in str(error):
                raise
            raise InputError(
                f"{self.method.name} cannot train in pieces, since it indexes task.signals, and their"
                f" {size_text(self.needs.signals)} are over a quarter of the memory. Use task.raw, or fewer records."
            ) from error

    @functools.cached_property
    def _signals(self) -> np.ndarray | Pieces:
        signals, settings = self.data.signals, self.method.preprocessing
        if not self.needs.in_pieces:
            return blocks.gather(signals, change=settings.decimate)
        return Pieces(
            weakref.ref(signals), (len(signals), *settings.decimate(signals[:1]).shape[1:]), settings.decimation
        )

    @property
    def _targets(self) -> np.ndarray:
        return self.data.labels.astype(np.float32) if self.data.regression else self.data.targets

    def _shared(self, mesh: Mesh) -> tuple[Signals, jax.Array, dict[str, jax.Array], jax.Array | None]:
        """What all fits read, on each device."""
        if mesh not in self._placed:
            facts = {name: np.asarray(fact, np.float32) for name, fact in self.method.targets.facts(self.data).items()}
            ids = None if self.method.folds else splits.bundles(self.data)
            bundles = ids if ids is not None and ids.max() + 1 < len(ids) else None
            self._placed.clear()
            everywhere = NamedSharding(mesh, PartitionSpec())
            self._placed[mesh] = jax.device_put((self._signals, self._targets, facts, bundles), everywhere)
        return self._placed[mesh]

    def _own(self, chunk: Sequence[Job], chunking: Chunking, capacity: int) -> tuple[Tree, ...]:
        """Each fit's seed, examples, prepared part and candidate, padded to fill the devices."""
        mesh, filled = programs.mesh(chunking.devices), _fill(chunk, chunking.devices * chunking.width)
        seeds = np.stack([job.seed.generate_state(4).reshape(2, 2) for job in filled])
        rows = np.stack([np.resize(job.rows, len(self.data)) for job in filled]).astype(np.int32)
        counts = np.array([len(job.rows) for job in filled], np.int32)
        preprocess = programs.batched(programs.preprocess, mesh, self.method.preprocessing)
        examples = programs.run(preprocess, self._shared(mesh)[0], (seeds[:, 0], rows, counts), chunking.devices)
        values = {name: np.array([job.candidate[name] for job in filled], np.float32) for name in chunk[0].candidate}
        return seeds[:, 1], examples, self._prepared(examples, len(chunk), len(filled), capacity), values

    @functools.cached_property
    def _prepare(self) -> Callable[..., Tree] | None:
        return self.method.prepare and self.method.prepare(self.method, np.asarray(self._signals))

    def _prepared(self, examples: preprocessing.Examples, jobs: int, size: int, capacity: int) -> Tree:
        """The host's work for each job, a core to a job: LAPACK shares one small problem badly."""
        if (prepare := self._prepare) is None:
            return None
        examples = jax.device_get(examples)
        workers = min(jobs, usable_cores())
        with (
            _blas().limit(limits=usable_cores() // workers, user_api="blas"),
            concurrent.futures.ThreadPoolExecutor(workers) as pool,
        ):
            parts = list(pool.map(lambda index: prepare(programs.take(examples, index), capacity), range(jobs)))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *_fill(parts, size))

    def _scores(self, variables: Variables, mesh: Mesh, lanes: int = 1) -> np.ndarray:
        """[fit, record, window, class]."""
        settings, network = self.method.preprocessing, self.method.network(len(self.data.classes))
        score = programs.batched(programs.score, mesh, network, settings.length(self._signals.shape[1]))
        if not self.needs.in_pieces:
            return np.asarray(programs.run(score, self._shared(mesh)[0], variables, lanes))
        parts = (settings.decimate(block) for _, block in blocks.each(self.data.signals))
        return np.concatenate([programs.run(score, part, variables, lanes) for part in parts], axis=1)


def _outcome(
    fits: ValidatedFit, scores: np.ndarray | None, index: int, job: Job, records: int, seconds: tuple[float, float]
) -> Outcome:
    losses, gain = np.asarray(fits.losses)[index], np.asarray(fits.variables["scaling"]["gain"])[index]
    losses, held_out = losses[~np.isnan(losses)], None
    if fits.held_out is not None:
        by_window = np.asarray(fits.held_out)[index].reshape(records, -1, fits.held_out.shape[-1])
        held_out = np.zeros_like(by_window[:, 0])
        held_out[job.rows] = record_scores(by_window[: len(job.rows)])
    own = cast(np.ndarray, held_out)[:, None] if scores is None else scores[index]
    return Outcome(
        variables=lambda: jax.tree.map(np.array, programs.take(jax.device_get(fits.variables), index)),
        losses=losses,
        scores=own,
        held_out=held_out,
        kept_channels=kept_channels(gain),
        diverged=not _sound(losses, own),
        train_seconds=seconds[0],
        score_seconds=seconds[1],
        chosen=job.candidate,
    )


def _sound(losses: np.ndarray, scores: np.ndarray) -> bool:
    blown_up = losses.size and losses[-1] > _BLOWN_UP * np.log(max(scores.shape[-1], 2))
    return bool(not blown_up and np.isfinite(scores).all())


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


def _fill(items: Sequence[Item], size: int) -> list[Item]:
    return [*items, *[items[-1]] * (size - len(items))]
