"""Runs a function of per-record arrays in batches, spread over every device."""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tqdm import tqdm

# On a CPU a batch should fill the vector lanes and stay in the cache; an accelerator wants far more.
_CPU_BATCH, _VECTOR_LANES = 64, 16
_ACCELERATOR_BATCH = 1024


def in_batches(
    function: Callable[[Any, Any], Any], settings: Hashable, inputs: Any, large: bool = False
) -> Iterator[tuple[slice, Any]]:
    """Yields each span of records with its `function(settings, inputs)`, as NumPy arrays.

    Records are the last axis of every input and output. Each device's batch has a fixed size, whatever the
    number of devices and records: rounding would otherwise differ, and with it the switching instants.
    Records with a `large` state go in smaller batches.
    """
    devices = jax.local_devices()
    per_device = (_VECTOR_LANES if large else _CPU_BATCH) if devices[0].platform == "cpu" else _ACCELERATOR_BATCH
    records = jax.tree.leaves(inputs)[0].shape[-1]
    mesh = Mesh(devices[: -(-records // per_device)], ("records",))
    size = per_device * mesh.size

    def start(first: int) -> Any:
        rows = np.minimum(np.arange(first, first + size), records - 1)  # The last record pads the last batch.
        # Devices split the leading axis, so each one's records are stacked there.
        batch = jax.tree.map(lambda x: np.stack(np.split(np.asarray(x)[..., rows], mesh.size, -1)), inputs)
        return _sharded(function, settings, mesh, jax.device_put(batch, NamedSharding(mesh, _BY_DEVICE)))

    with tqdm(total=records, desc="Simulating", unit="record", delay=2, leave=False, disable=None) as progress:
        running = start(0)
        for first in range(0, records, size):
            # The devices work on the next batch while the caller deals with this one.
            done, running = running, start(first + size) if first + size < records else None
            count = min(size, records - first)
            outputs = jax.tree.map(lambda x, count=count: np.concatenate(np.asarray(x), -1)[..., :count], done)
            yield slice(first, first + count), outputs
            progress.update(count)


_BY_DEVICE = PartitionSpec("records")


@functools.partial(jax.jit, static_argnames=("function", "settings", "mesh"))
def _sharded(function: Callable[[Any, Any], Any], settings: Hashable, mesh: Mesh, batch: Any) -> Any:
    def on_device(block: Any) -> Any:
        return jax.tree.map(lambda x: x[None], function(settings, jax.tree.map(lambda x: x[0], block)))

    return jax.shard_map(on_device, mesh=mesh, in_specs=_BY_DEVICE, out_specs=_BY_DEVICE, check_vma=False)(batch)
