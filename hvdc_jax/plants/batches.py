"""Runs a simulation in batches of records, spread over the CPU's devices.

That holds beside an accelerator too. A simulator takes very many small steps, in loops with traced bounds that the host
must drive, and one of them solves in float64 and complex128.
"""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tqdm import tqdm

from hvdc_jax.loops import SMALL_STEPS

Settings = TypeVar("Settings", bound=Hashable)
Inputs = TypeVar("Inputs")
Outputs = TypeVar("Outputs")

_BY_DEVICE = PartitionSpec("device")


def devices() -> list[jax.Device]:
    """Where simulators run."""
    return jax.local_devices(backend="cpu")


def in_batches(
    function: Callable[[Settings, Inputs], Outputs],
    settings: Settings,
    inputs_of: Callable[[np.ndarray], Inputs],
    records: int,
    per_device: int,
    record_axis: int,
) -> Iterator[tuple[slice, Outputs]]:
    """Yields each span of records with its `function(settings, inputs_of(record numbers))`, as NumPy arrays.

    Args:
        function: Compiled once for each value of `settings`. Its inputs and outputs are trees of arrays.
        settings: What all records share.
        inputs_of: Gives the inputs of one device's batch. The last record is repeated to fill the last batch.
        records: How many there are in all.
        per_device: The records in one device's batch.
        record_axis: Of every output.
    """
    mesh = Mesh(devices()[: -(-records // per_device)], ("device",))
    size = per_device * mesh.size

    def start(first: int) -> Outputs:
        numbers = np.minimum(np.arange(first, first + size), records - 1).reshape(mesh.size, per_device)
        stacked = jax.tree.map(lambda *blocks: np.stack(blocks), *map(inputs_of, numbers))
        return _sharded(function, settings, mesh, jax.device_put(stacked, NamedSharding(mesh, _BY_DEVICE)))

    def joined(blocks: jax.Array, count: int) -> np.ndarray:
        return np.split(np.concatenate(np.asarray(blocks), record_axis), [count], record_axis)[0]

    with tqdm(total=records, desc="Simulating", unit="record", delay=2, leave=False, disable=None) as progress:
        running = start(0)
        for first in range(0, records, size):
            done, count = running, min(size, records - first)
            if first + size < records:  # The devices work on the next batch while the caller deals with this one.
                running = start(first + size)
            yield slice(first, first + count), jax.tree.map(functools.partial(joined, count=count), done)
            progress.update(count)


@functools.partial(jax.jit, static_argnames=("function", "settings", "mesh"), compiler_options=SMALL_STEPS)
def _sharded(
    function: Callable[[Settings, Inputs], Outputs], settings: Settings, mesh: Mesh, stacked: Inputs
) -> Outputs:
    def on_device(block: Inputs) -> Outputs:
        return jax.tree.map(lambda x: x[None], function(settings, jax.tree.map(lambda x: x[0], block)))

    return jax.shard_map(on_device, mesh=mesh, in_specs=_BY_DEVICE, out_specs=_BY_DEVICE, check_vma=False)(stacked)
