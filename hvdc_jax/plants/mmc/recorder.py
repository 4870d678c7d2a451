"""What both scenarios share: from cases to the signals and facts of one terminal of each."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS, CURRENTS, HEALTHY, LABELS, SWITCHES, capacitor_channel
from hvdc_jax.errors import listed, require, unknown_name
from hvdc_jax.plants.batches import in_batches
from hvdc_jax.plants.fields import whole_ratio
from hvdc_jax.plants.mmc.circuit import NEVER, CircuitState, Fault, ac_current, is_bypassed
from hvdc_jax.plants.mmc.frames import TERMINALS, Array
from hvdc_jax.plants.mmc.link import Link, LinkCase, LinkState, load_flow_state, run
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from hvdc_jax.plants.protocol import Scenario
from hvdc_jax.runtime import require_memory

# On a CPU a batch should fill the vector lanes and stay in the cache; an accelerator wants far more.
_CPU_BATCH, _VECTOR_LANES, _ACCELERATOR_BATCH = 64, 16, 1024
_MOST_SUBMODULES_IN_CPU_BATCH = 32

Tree = TypeVar("Tree")
_Inputs = tuple[LinkCase, Array, LinkState | None]  # With whether each record is of the grid's end, and its start.


@dataclasses.dataclass(frozen=True)
class LinkScenario(Scenario):
    """The fields of every scenario of the link. Times are in seconds."""

    records_per_class: int = 100
    seed: int = 0
    duration: float = 0.1
    sample_interval: float = 20e-6
    step: float = 2e-6
    settling_time: float = 0.5  # Before t = 0.
    earliest_onset: float = 0.03
    latest_onset: float = 0.07
    capacitor_voltages: bool = False  # Whether to add a channel for each capacitor of the terminal.
    circuit: Circuit = dataclasses.field(default_factory=Circuit)
    control: Control = dataclasses.field(default_factory=Control)


class LinkRecorder(NamedTuple):
    """The part of a scenario that is compiled, so that another seed or operating point reuses the program."""

    link: Link
    samples: int
    periods_per_sample: int
    settling_periods: int
    capacitor_voltages: bool

    @classmethod
    def of(cls, scenario: LinkScenario) -> "LinkRecorder":
        """Checks that the scenario's time spans divide each other, and that its onsets lie within a record."""
        interval, period = scenario.sample_interval, scenario.control.period
        link = Link(scenario.circuit, scenario.control, scenario.step)
        require(
            scenario.earliest_onset <= scenario.latest_onset < scenario.duration,
            f"Expected earliest_onset <= latest_onset < duration, but they are {scenario.earliest_onset:g},"
            f" {scenario.latest_onset:g} and {scenario.duration:g} s.",
        )
        periods_per_sample = whole_ratio("sample_interval", interval, "control.period", period)
        samples = 1 + whole_ratio("duration", scenario.duration, "sample_interval", interval)
        require(
            samples * periods_per_sample * link.steps_per_period < NEVER,
            f"duration holds more than {NEVER} steps. Shorten it, or lengthen step.",
        )
        settling = whole_ratio("settling_time", scenario.settling_time, "control.period", period)
        return cls(link, samples, periods_per_sample, settling, scenario.capacitor_voltages)

    @property
    def sample_rate(self) -> float:
        return round(1 / (self.periods_per_sample * self.link.control.period), 6)

    @property
    def batch_size(self) -> int:
        """For one device. It does not follow the count of records: rounding would, and the switching instants."""
        if jax.default_backend() != "cpu":
            return _ACCELERATOR_BATCH
        return _CPU_BATCH if self.link.circuit.submodules <= _MOST_SUBMODULES_IN_CPU_BATCH else _VECTOR_LANES

    @property
    def channels(self) -> dict[str, str]:
        """Names and units."""
        numbers = range(1, self.link.circuit.submodules + 1) if self.capacitor_voltages else ()
        capacitors = [capacitor_channel(arm, number) for arm in range(len(ARMS)) for number in numbers]
        return dict.fromkeys(CURRENTS, "kA") | dict.fromkeys(capacitors, "kV")

    def blank(self, records: int, rate: float | None = None) -> np.ndarray:
        """Room for the signals, at the recorder's rate or a lower one."""
        samples = int((self.samples - 1) * (rate or self.sample_rate) / self.sample_rate + 1e-6) + 1
        # A batch is held a few times over: on the device, turned round, and with its sensors' errors.
        size = 4 * len(self.channels) * (records * samples + 4 * min(max(records, 64), 128) * self.samples)
        require_memory(size, f"Simulating {records} records", "Simulate fewer or shorter ones.")
        return np.empty((records, samples, len(self.channels)), np.float32)

    def dataset(
        self, signals: np.ndarray, labels: np.ndarray, meta: pd.DataFrame, scenario: str, rate: float | None = None
    ) -> Dataset:
        names, units = zip(*self.channels.items(), strict=True)
        return Dataset.from_arrays(
            signals, labels, rate or self.sample_rate, names, units, meta=meta, scenario=scenario
        )


class Recorded(NamedTuple):
    """Some records, without sensor errors. Times are in seconds, and NaN for what did not happen."""

    rows: slice
    signals: np.ndarray  # [record, time, channel]
    first_exposure: np.ndarray
    bypass: np.ndarray  # When a sub-module of the recorded terminal first shorted itself out.


def record_all(
    recorder: LinkRecorder, case: LinkCase, at_grid: np.ndarray, start: LinkState | None = None
) -> Iterator[Recorded]:
    """Records one terminal of each case from t = 0. Without a `start`, each first settles on its own."""
    inputs = jax.tree.map(np.asarray, (case, at_grid, start))
    chex.assert_tree_shape_suffix(inputs, at_grid.shape)

    def inputs_of(numbers: np.ndarray) -> _Inputs:
        return jax.tree.map(lambda x: x[..., numbers], inputs)

    batches = in_batches(_record, recorder, inputs_of, len(at_grid), recorder.batch_size, record_axis=-1)
    for rows, (readings, exposure, bypass, is_sound) in batches:
        require(
            is_sound.all(),
            f"The simulation diverged in records {listed(rows.start + np.flatnonzero(~is_sound))}. Shorten step, or"
            " check the circuit and control values.",
        )
        yield Recorded(
            rows,
            np.transpose(readings, (2, 0, 1)),
            np.where(exposure < NEVER, exposure * recorder.link.step, np.nan).round(12),
            np.where(bypass < recorder.samples, bypass / recorder.sample_rate, np.nan).round(12),
        )


def draw_fault(scenario: LinkScenario, generator: np.random.Generator) -> Fault:
    """What chance decides about one record's fault. `placed` gives it an arm, or takes it away."""
    onset = generator.uniform(scenario.earliest_onset, scenario.latest_onset) / scenario.control.period
    values = 0, generator.integers(scenario.circuit.submodules), generator.random() < 0.5, round(onset)
    return Fault(*map(np.array, values, (np.int32, np.int32, bool, np.int32)))  # type: ignore[arg-type]


def placed(fault: Fault, labels: np.ndarray, at_grid: np.ndarray) -> Fault:
    """The drawn faults in the arms that their labels name."""
    for label in set(labels.tolist()) - set(LABELS):
        raise unknown_name("label", label, LABELS)
    arm = np.array([0 if label == HEALTHY else ARM_LABELS.index(label) for label in labels])
    arm, onset = arm * len(TERMINALS) + at_grid, np.where(labels == HEALTHY, NEVER, fault.onset)
    return fault._replace(arm=jnp.asarray(arm, jnp.int32), onset=jnp.asarray(onset, jnp.int32))


def fault_facts(recorder: LinkRecorder, fault: Fault) -> dict[str, np.ndarray]:
    """Columns of `meta`."""
    submodule, t1_open, onset = map(np.asarray, fault[1:])
    is_faulty = onset != NEVER
    return {
        "switch": np.where(is_faulty, np.where(t1_open, *SWITCHES), "none"),
        "submodule": np.where(is_faulty, submodule + 1, 0),
        "onset": np.where(is_faulty, onset * recorder.link.control.period, np.nan).round(12),
    }


def side_by_side(records: Sequence[Tree]) -> Tree:
    """One tree of arrays with a last axis of records, from a tree for each."""
    return jax.tree.map(lambda *leaves: _narrowed(np.stack(leaves, -1)), *records)


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype({"f": np.float32, "i": np.int32}.get(values.dtype.kind, values.dtype))


def _record(recorder: LinkRecorder, inputs: _Inputs) -> tuple[Array, ...]:
    """[time, channel, record] in kA and kV; the first exposure; the samples before a bypass; whether all is finite."""
    (case, at_grid, start), link = inputs, recorder.link

    def measure(state: CircuitState, tick: jax.Array) -> tuple[jax.Array, jax.Array]:
        arms, capacitors = (jnp.where(at_grid, x[..., 1, :], x[..., 0, :]) for x in state[1::-1])
        rows = [ac_current(arms), arms] + [jnp.moveaxis(capacitors, 0, 2)] * recorder.capacitor_voltages
        bypassed = jnp.broadcast_to(is_bypassed(link.circuit, capacitors.max(axis=(0, 1, 2))), at_grid.shape)
        return jnp.concatenate([row.reshape(-1, row.shape[-1]) for row in rows]) / 1e3, bypassed

    lead = recorder.settling_periods if start is None else 0
    start = start or load_flow_state(link, case, -lead)
    end, (readings, bypassed) = run(link, case, start, measure, recorder.samples, recorder.periods_per_sample, 0, lead)
    is_sound = jnp.isfinite(end.circuit.capacitor_voltage).all(axis=(0, 1, 2, 3))
    return readings, end.exposure, jnp.sum(~bypassed, axis=0), is_sound
