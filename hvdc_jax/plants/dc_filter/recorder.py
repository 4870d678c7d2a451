"""Records any number of cases, in batches spread over all devices."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg  # noqa: F401  Loads the LAPACK that JAX calls, so that its threads can be limited.
from jax.sharding import Mesh, PartitionSpec
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from hvdc_jax.errors import require
from hvdc_jax.plants.dc_filter import measurement
from hvdc_jax.plants.dc_filter.parameters import Protection, Sensors
from hvdc_jax.plants.dc_filter.transient import Case, waveforms
from hvdc_jax.runtime import require_memory

RECORDS_PER_DEVICE = 16


class Recorder(NamedTuple):
    """What all records of a data set share. Sample k is taken at k / sample_rate seconds."""

    sample_rate: float
    steps_per_sample: int
    samples_per_cycle: int
    fault_sample: int
    first_sample: int
    end_sample: int  # One past the last that is stored.
    sensors: Sensors
    protection: Protection


def recorder_of(scenario: Any) -> Recorder:
    """The recorder that either scenario's fields describe. It runs on the nominal frequency."""
    rate, converter = scenario.sample_rate, scenario.plant.converter
    require(scenario.seed < 2**63, f"seed must be below 2**63, not {scenario.seed}.")
    highest = max(converter.orders) * converter.frequency
    require(2 * highest * scenario.step < 1, f"step is too long to carry the source's {highest:g} Hz.")
    return Recorder(
        sample_rate=rate,
        samples_per_cycle=_whole(rate / converter.frequency, "sample_rate / plant.converter.frequency"),
        steps_per_sample=_whole(1 / (rate * scenario.step), "1 / (sample_rate x step)"),
        fault_sample=_whole(scenario.fault_time * rate, "fault_time x sample_rate"),
        first_sample=_whole(scenario.stored_from * rate, "stored_from x sample_rate"),
        end_sample=_whole(scenario.stored_until * rate, "stored_until x sample_rate"),
        sensors=scenario.sensors,
        protection=scenario.protection,
    )


def record(recorder: Recorder, key: jax.Array, case: Case) -> jax.Array:
    """One record's [sample, channel] float32 signals. The flags also see the time before the stored span."""
    rate, steps, cycle = recorder.sample_rate, recorder.steps_per_sample, recorder.samples_per_cycle
    pieces = waveforms(
        case,
        step=1 / (rate * steps),
        fault_time=recorder.fault_sample / rate,
        steps_before=(cycle + recorder.fault_sample) * steps,  # The sample at 0 s needs the cycle before it.
        steps_after=max(recorder.end_sample - recorder.fault_sample, 1) * steps,
    )
    readings = measurement.one_cycle_rms(pieces, steps, cycle)[: recorder.end_sample].astype(jnp.float32)
    readings = measurement.with_sensor_errors(key, readings, recorder.sensors)
    return measurement.with_flags(readings, recorder.protection, rate)[recorder.first_sample :]


def record_all(recorder: Recorder, seed: int, count: int, case_at: Callable[[int], Case]) -> np.ndarray:
    """[record, sample, channel] signals. A record's sensor errors depend on the seed and its index alone."""
    devices = jax.local_devices()[:count]
    size = len(devices) * min(RECORDS_PER_DEVICE, -(-count // len(devices)))
    mesh = Mesh(np.array(devices), ("record",))
    shape = count, recorder.end_sample - recorder.first_sample, len(measurement.UNITS)
    # Each device also holds one record's waveforms, at every step and in float64.
    working = 2 * len(devices) * recorder.end_sample * recorder.steps_per_sample * shape[2]
    require_memory(4 * (math.prod(shape) + working), f"Simulating {count} records", "Simulate fewer or shorter ones.")
    signals = np.empty(shape, np.float32)
    progress = tqdm(total=count, desc="Simulating the DC filter", unit="record", delay=2, disable=None)
    # The matrices are small, and idle BLAS threads would spin on the cores that the devices need.
    with (
        progress,
        threadpool_limits(1, "blas"),
        jax.enable_x64(True),
        jax.default_matmul_precision("highest"),
    ):
        for start in range(0, count, size):
            kept = min(size, count - start)
            cases = [case_at(start + offset) for offset in range(kept)]
            cases += cases[-1:] * (size - kept)  # Padding spares the last batch a compilation of its own.
            batch = jax.tree.map(lambda *values: np.array(values), *cases)
            recorded = _record_batch(recorder, mesh, jax.random.key(seed), start + np.arange(size), batch)
            signals[start : start + kept] = np.asarray(recorded)[:kept]
            progress.update(kept)
    return signals


@functools.partial(jax.jit, static_argnums=(0, 1))
def _record_batch(recorder: Recorder, mesh: Mesh, key: jax.Array, indices: jax.Array, cases: Case) -> jax.Array:
    # A CPU core is fastest on one record at a time, and an accelerator on many.
    together = None if mesh.devices[0].platform == "cpu" else RECORDS_PER_DEVICE

    def on_device(keys: jax.Array, cases: Case) -> jax.Array:
        return jax.lax.map(lambda pair: record(recorder, *pair), (keys, cases), batch_size=together)

    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, indices)
    split = PartitionSpec("record")
    return jax.shard_map(on_device, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)(keys, cases)


def _whole(value: float, name: str) -> int:
    require(math.isclose(value, round(value), rel_tol=1e-9), f"{name} must be a whole number, not {value:.9g}.")
    return round(value)
