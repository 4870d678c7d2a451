"""Many fits at once: repeats are a `vmap` axis, and devices a sharding of that axis."""

import concurrent.futures
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import threadpoolctl
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import InputError, require
from hvdc_jax.runtime import usable_cores
from hvdc_jax.training import preprocessing
from hvdc_jax.training.method import Method, window_scores
from hvdc_jax.training.preprocessing import kept_channels
from hvdc_jax.training.task import Fit, Task, Variables

_CPU_BUDGET = 2**22  # Bytes for each device. Fits that together outgrow the cache run slower than in turn.
_BLOWN_UP = 10.0  # A last loss this many times that of guessing counts as divergence.


class Job(NamedTuple):
    """One fit: its training rows and its source of randomness."""

    rows: np.ndarray
    seed: np.random.SeedSequence


class Outcome(NamedTuple):
    """A finished fit. The times are its share of its chunk's.

    Attributes:
        variables: Fetches the trained variables, with the scaling, from the device.
        losses: The training loss by epoch.
        scores: [record, window, class] log-probabilities of every record of the data set.
        kept_channels: [channel], false where the filters masked one.
        diverged: Whether training blew up, so that the scores mean nothing.
    """

    variables: Callable[[], Variables]
    losses: np.ndarray
    scores: np.ndarray
    kept_channels: np.ndarray
    diverged: bool
    train_seconds: float
    score_seconds: float


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """Runs fits of one method on one data set, which it places on each device once."""

    method: Method
    data: Dataset
    chunk_size: int | None = None

    def __post_init__(self) -> None:
        require(len(self.data.classes) > 1, "All records have the same label. Training needs at least 2 classes.")
        object.__setattr__(self, "method", self.method.adapted(self.data))
        try:
            self._sizes  # noqa: B018  Tracing the network shows settings that cannot work, before any training.
        except (TypeError, ValueError, ZeroDivisionError, IndexError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{self.method.name} cannot run on these records with its settings: {cause}") from error

    def run(self, jobs: Sequence[Job], most_rows: int) -> Iterator[list[Outcome]]:
        """Yields the outcomes chunk by chunk. No job has over `most_rows`, which fixes the shapes."""
        if not jobs:
            return
        method, (records, samples, _) = self.method, self._signals.shape
        classes, copies = len(self.data.classes), method.preprocessing.copies(samples)
        mesh = _mesh()
        size = self._chunk_size(len(jobs), most_rows * copies, mesh.size)
        signals, targets, facts = self._placed
        for first in range(0, len(jobs), size):
            chunk = list(jobs[first : first + size])
            started = time.perf_counter()
            filled = _fill(chunk, mesh.size * -(-size // mesh.size))
            seeds = np.stack([job.seed.generate_state(4).reshape(2, 2) for job in filled])
            rows = np.stack([np.resize(job.rows, records) for job in filled]).astype(np.int32)
            counts = np.array([len(job.rows) for job in filled], np.int32)
            examples = _program(_preprocess, mesh, method.preprocessing)(signals, (seeds[:, 0], rows, counts))
            prepared = self._prepared(examples, len(chunk), len(filled), most_rows * copies)
            program = _program(_fit, mesh, method, classes)
            fits = jax.block_until_ready(program((signals, targets, facts), (seeds[:, 1], examples, prepared)))
            trained = time.perf_counter()
            score = _program(_score, mesh, method.network(classes), method.preprocessing.length(samples))
            scores = np.asarray(score(signals, fits.variables))
            seconds = ((trained - started) / len(chunk), (time.perf_counter() - trained) / len(chunk))
            yield [_outcome(fits, scores, index, *seconds) for index in range(len(chunk))]

    @functools.cached_property
    def _signals(self) -> np.ndarray:
        return self.method.preprocessing.decimate(self.data.signals)

    @functools.cached_property
    def _placed(self) -> tuple[jax.Array, jax.Array, dict[str, jax.Array]]:
        facts = self.method.facts(self.data) if self.method.facts else {}
        facts = {name: np.asarray(column, np.float32) for name, column in facts.items()}
        return jax.device_put((self._signals, self.data.targets, facts), NamedSharding(_mesh(), PartitionSpec()))

    @functools.cached_property
    def _prepare(self) -> Callable[..., Any] | None:
        return self.method.prepare and self.method.prepare(self.method, self._signals)

    def _prepared(self, examples: preprocessing.Examples, jobs: int, size: int, capacity: int) -> Any:
        """The host's work for each job, a core to a job: LAPACK shares one small problem badly."""
        if (prepare := self._prepare) is None:
            return None
        examples = jax.device_get(examples)
        workers = min(jobs, usable_cores())
        with (
            _blas().limit(limits=usable_cores() // workers, user_api="blas"),
            concurrent.futures.ThreadPoolExecutor(workers) as pool,
        ):
            parts = list(pool.map(lambda index: prepare(_take(examples, index), capacity), range(jobs)))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *_fill(parts, size))

    def _chunk_size(self, jobs: int, examples: int, devices: int) -> int:
        """As many fits as the memory at hand takes, spread evenly over the chunks."""
        if self.chunk_size:
            return min(self.chunk_size, jobs)
        memory = jax.local_devices()[0].memory_stats()
        budget = (memory["bytes_limit"] - self._signals.nbytes) // 2 if memory else _CPU_BUDGET
        at_once = min(getattr(self.method.training, "batch_size", examples), examples)
        footprint = 4 * 8 * (at_once * self._sizes[0] + self._sizes[1])
        chunks = -(-jobs // (devices * max(budget // footprint, 1)))
        return devices * -(-jobs // (chunks * devices))

    @functools.cached_property
    def _sizes(self) -> tuple[int, int]:
        """The values in one example, and in the network."""
        _, samples, channels = self.method.preprocessing.decimate(self.data.signals[:1]).shape
        example = jax.ShapeDtypeStruct((1, self.method.preprocessing.length(samples), channels), jnp.float32)
        network = self.method.network(len(self.data.classes))
        variables = jax.eval_shape(lambda x: network.init(jax.random.key(0), x, train=False), example)
        return example.size, optax.tree.size(jax.tree.map(lambda leaf: np.broadcast_to(0, leaf.shape), variables))


def _mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), ("repeat",))


@functools.lru_cache(maxsize=64)
def _program(function: Callable[..., Any], mesh: Mesh, *static: Any) -> Callable[[Any, Any], Any]:
    """Compiles `function(*static, shared, own)` for a batch of `own` arguments, sharded over the mesh."""

    def on_device(shared: Any, batch: Any) -> Any:
        one = functools.partial(function, *static, shared)
        if len(jax.tree.leaves(batch)[0]) > 1:
            return jax.vmap(one)(batch)
        # `vmap` over one fit would still turn slices into gathers, and loop carries into selects.
        return jax.tree.map(lambda leaf: leaf[None], one(_take(batch, 0)))

    # With the check on, constant initial weights count as replicated, and devices would sum their gradients.
    own = PartitionSpec("repeat")
    return jax.jit(jax.shard_map(on_device, mesh=mesh, in_specs=(PartitionSpec(), own), out_specs=own, check_vma=False))


def _preprocess(settings: preprocessing.Preprocessing, signals: jax.Array, own: Any) -> preprocessing.Examples:
    seed, rows, count = own
    return preprocessing.fit(settings, _key(seed), signals, rows, count)


def _fit(method: Method, classes: int, shared: Any, own: Any) -> Fit:
    (signals, targets, facts), (seed, examples, prepared) = shared, own
    length = method.preprocessing.length(signals.shape[1])
    task = Task(method.network(classes), method.training, signals, targets, length, examples, prepared, facts)
    variables, losses = method.fit(task, _key(seed))
    scaling = {name: part for name, part in examples.scaling._asdict().items() if part is not None}
    return Fit(variables | {"scaling": scaling}, losses)


def _score(network: Any, length: int, signals: jax.Array, variables: Variables) -> jax.Array:
    return window_scores(network, length, variables, signals)


def _outcome(fits: Fit, scores: np.ndarray, index: int, train_seconds: float, score_seconds: float) -> Outcome:
    losses, gain = np.asarray(fits.losses)[index], np.asarray(fits.variables["scaling"]["gain"])[index]
    losses = losses[~np.isnan(losses)]
    blown_up = losses.size and losses[-1] > _BLOWN_UP * np.log(scores.shape[-1])
    return Outcome(
        variables=lambda: jax.tree.map(np.array, _take(jax.device_get(fits.variables), index)),
        losses=losses,
        scores=scores[index],
        kept_channels=kept_channels(gain),
        diverged=bool(blown_up or not np.isfinite(scores[index]).all()),
        train_seconds=train_seconds,
        score_seconds=score_seconds,
    )


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


def _key(seed: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def _fill(items: list[Any], size: int) -> list[Any]:
    return items + items[-1:] * (size - len(items))


def _take(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)
