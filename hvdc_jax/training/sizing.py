"""How many fits run at once, and whether the data go to the devices, from the memory at hand."""

import dataclasses
import functools
import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from hvdc_jax import runtime
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.training.method import Method

_CPU_CACHE = 2**22  # Bytes for each device. Fits that together outgrow the cache run slower than in turn.
_SMALLER = "Make the network, the batch or the window smaller, or raise decimation."


class Chunking(NamedTuple):
    """A chunk of `size` fits on some devices, or on as many threads that share one."""

    size: int
    devices: int

    @classmethod
    def of(cls, size: int) -> "Chunking":
        return cls(size, min(size, runtime.lanes()))

    @property
    def width(self) -> int:
        """The fits on each device, with padding."""
        return -(-self.size // self.devices)


@dataclasses.dataclass(frozen=True)
class Needs:
    """What a method needs on a data set.

    Attributes:
        name: The method's.
        example: The bytes of one example.
        batch: The examples in a step; 0 for a method that has no batches.
        network: The bytes of the network's variables.
        signals: The bytes of the decimated signals.
        in_pieces: Whether those stay on the host, which hands over a batch at a time.
    """

    name: str
    example: int
    batch: int
    network: int
    signals: int
    in_pieces: bool

    @classmethod
    def checked(cls, method: Method, data: Dataset) -> "Needs":
        """Traces the network, and refuses a method whose plainest needs are already too big."""
        record = method.preprocessing.decimate(data.signals[:1])
        _, samples, channels = record.shape
        example = jax.ShapeDtypeStruct((1, method.preprocessing.length(samples), channels), jnp.float32)
        network = _network_bytes(method.network(len(data.classes)), example)
        signals, batch = len(data) * record.nbytes, getattr(method.training, "batch_size", 0)
        if method.prepare:  # It takes the signals whole, and its fit then scales a copy.
            what = f"{method.name}, which cannot train in pieces,"
            runtime.require_memory(
                2 * signals, what, "Choose a method that trains on minibatches, or raise decimation.", _room()
            )
        # Weights, gradients and momentum.
        runtime.require_memory(3 * network + batch * 4 * example.size, f"One fit of {method.name}", _SMALLER, _room())
        # On their way to an accelerator, the host holds them once and briefly.
        in_pieces = not method.prepare and (runtime.is_large(signals, _room()) or signals > runtime.available_memory())
        return cls(method.name, 4 * example.size, batch, network, signals, in_pieces)

    def chunking(self, fits: int, examples: int) -> Chunking:
        """A guess at how many of the fits to run at once, spread evenly over the chunks."""
        budget = _CPU_CACHE if accelerator_memory() is None else self._free() // 2
        footprint = 8 * (min(self.batch or examples, examples) * self.example + self.network)
        devices = runtime.lanes()
        chunks = -(-fits // (devices * max(budget // footprint, 1)))
        return Chunking.of(min(devices * -(-fits // (chunks * devices)), fits))

    def corrected(self, chunking: Chunking, program: jax.stages.Compiled) -> Chunking:
        """The chunking, or a smaller one if the compiler's own account of its program is over half the memory."""
        fit = _program_bytes(program) // chunking.width
        runtime.require_memory(fit, f"One fit of {self.name}", _SMALLER, self._free())
        most = max(self._free() // 2 // max(fit, 1), 1)
        if accelerator_memory() is not None:  # Each has its own memory, while CPU devices share the host's.
            most *= chunking.devices
        if most >= chunking.width * chunking.devices:
            return chunking
        return Chunking.of(most if most < chunking.devices else most - most % chunking.devices)

    def _free(self) -> int:
        """On a CPU, the available memory already leaves out the placed signals."""
        return _room() - (0 if self.in_pieces or accelerator_memory() is None else self.signals)


def accelerator_memory() -> int | None:
    """The bytes that JAX may use on one GPU or TPU; None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


@functools.lru_cache(maxsize=64)  # Tracing can take longer than a small fit.
def _network_bytes(module: nn.Module, example: jax.ShapeDtypeStruct) -> int:
    variables = jax.eval_shape(lambda x: module.init(jax.random.key(0), x, train=False), example)
    return 4 * sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(variables))


@functools.lru_cache(maxsize=64)
def _program_bytes(program: jax.stages.Compiled) -> int:
    account = program.memory_analysis()
    return 0 if account is None else account.temp_size_in_bytes + account.output_size_in_bytes


def _room() -> int:
    memory = accelerator_memory()
    return runtime.available_memory() if memory is None else min(memory, runtime.memory_setting() or memory)
