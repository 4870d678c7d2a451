"""What both scenarios share: their timing and sensors, and the way from cases to signals."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg  # noqa: F401  Loads the LAPACK that JAX calls, so that its threads can be limited.
from threadpoolctl import threadpool_limits

from hvdc_jax.errors import require
from hvdc_jax.plants.batches import devices, in_batches
from hvdc_jax.plants.dc_filter import measurement
from hvdc_jax.plants.dc_filter.network import Array
from hvdc_jax.plants.dc_filter.parameters import Plant, Protection, Sensors
from hvdc_jax.plants.dc_filter.transient import FilterCase, waveforms
from hvdc_jax.plants.fields import whole_ratio
from hvdc_jax.plants.protocol import Scenario
from hvdc_jax.runtime import require_memory

RECORDS_PER_DEVICE = 16

_Inputs = tuple[Array, Array, FilterCase]  # The seed, the records' numbers, and their cases.


class FilterRecorder(NamedTuple):
    """What all records of a data set share. Sample k is taken at k / sample_rate seconds."""

    sample_rate: float
    steps_per_sample: int
    samples_per_cycle: int
    fault_sample: int
    first_sample: int
    end_sample: int  # One past the last that is stored.
    sensors: Sensors
    protection: Protection


@dataclasses.dataclass(frozen=True)
class FilterScenario(Scenario):
    """The fields of every scenario of the DC filter. Times are in seconds."""

    seed: int = 0
    fault_time: float = 1.0
    stored_from: float = 2.1
    stored_until: float = 4.1
    sample_rate: float = 2000.0
    step: float = 50e-6
    plant: Plant = dataclasses.field(default_factory=Plant)
    sensors: Sensors = dataclasses.field(default_factory=Sensors)
    protection: Protection = dataclasses.field(default_factory=Protection)

    def recorder(self) -> FilterRecorder:
        """The recorder that the fields describe. It runs on the nominal frequency."""
        converter, interval = self.plant.converter, ("1 / sample_rate", 1 / self.sample_rate)
        require(self.seed < 2**63, f"seed must be below 2**63, not {self.seed}.")
        highest = max(converter.orders) * converter.frequency
        require(2 * highest * self.step < 1, f"step is too long to carry the source's {highest:g} Hz.")
        return FilterRecorder(
            sample_rate=self.sample_rate,
            samples_per_cycle=whole_ratio("1 / plant.converter.frequency", 1 / converter.frequency, *interval),
            steps_per_sample=whole_ratio(*interval, "step", self.step),
            fault_sample=whole_ratio("fault_time", self.fault_time, *interval),
            first_sample=whole_ratio("stored_from", self.stored_from, *interval),
            end_sample=whole_ratio("stored_until", self.stored_until, *interval),
            sensors=self.sensors,
            protection=self.protection,
        )


def record(recorder: FilterRecorder, key: jax.Array, case: FilterCase) -> jax.Array:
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


def record_all(recorder: FilterRecorder, seed: int, count: int, case_at: Callable[[int], FilterCase]) -> np.ndarray:
    """[record, sample, channel] signals. A record's sensor errors depend on the seed and its index alone."""
    lanes = min(len(devices()), count)
    shape = count, recorder.end_sample - recorder.first_sample, len(measurement.UNITS)
    # Each device also holds one record's waveforms, at every step and in float64.
    working = 2 * lanes * recorder.end_sample * recorder.steps_per_sample * shape[2]
    require_memory(4 * (math.prod(shape) + working), f"Simulating {count} records", "Simulate fewer or shorter ones.")
    signals = np.empty(shape, np.float32)

    def inputs_of(numbers: np.ndarray) -> _Inputs:
        cases = jax.tree.map(lambda *values: np.array(values), *map(case_at, numbers.tolist()))
        return np.array(seed, np.int64), numbers, cases

    per_device = min(RECORDS_PER_DEVICE, -(-count // lanes))
    # The matrices are small, and idle BLAS threads would spin on the cores that the devices need.
    with threadpool_limits(1, "blas"), jax.enable_x64(True), jax.default_matmul_precision("highest"):
        for rows, recorded in in_batches(_record_batch, recorder, inputs_of, count, per_device, record_axis=0):
            chex.assert_equal_shape([recorded, signals[rows]])
            signals[rows] = recorded
    return signals


def _record_batch(recorder: FilterRecorder, inputs: _Inputs) -> jax.Array:
    """[record, sample, channel] signals."""
    seed, numbers, cases = inputs
    chex.assert_tree_shape_prefix(cases, numbers.shape)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), numbers)
    # A core is fastest on one record at a time.
    return jax.lax.map(lambda pair: record(recorder, *pair), (keys, cases))
