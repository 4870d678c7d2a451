"""What the scenarios share: from cases to the signals and facts of one terminal of each."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import (
    ARMS,
    CURRENTS,
    SUMMARIES,
    TERMINAL_VOLTAGES,
    capacitor_channel,
    command_channel,
    summary_channel,
)
from hvdc_jax.errors import listed, require
from hvdc_jax.plants.batches import devices, in_batches
from hvdc_jax.plants.fields import whole_ratio
from hvdc_jax.plants.mmc.circuit import ac_current, dc_voltage, is_bypassed
from hvdc_jax.plants.mmc.frames import PHASES, Array, total
from hvdc_jax.plants.mmc.link import Link, LinkCase, LinkState, circuit_of, load_flow_state, run, source_voltage
from hvdc_jax.plants.mmc.open_switch import NEVER, Exposure
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from hvdc_jax.plants.protocol import Scenario
from hvdc_jax.runtime import require_memory

# A batch should fill the vector lanes, and stay in the cache.
_BATCH, _BATCH_OF_LARGE, _LARGE = 64, 16, 32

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
    terminal_voltages: bool = False  # Whether to add the AC system's phase voltages and the DC voltage.
    circuit: Circuit = dataclasses.field(default_factory=Circuit)
    control: Control = dataclasses.field(default_factory=Control)


class LinkRecorder(NamedTuple):
    """The part of a scenario that is compiled, so that another seed or operating point reuses the program."""

    link: Link
    samples: int
    periods_per_sample: int
    settling_periods: int
    capacitor_voltages: bool
    terminal_voltages: bool
    arm_summaries: bool = False
    commands: bool = False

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
        return cls(link, samples, periods_per_sample, settling, scenario.capacitor_voltages, scenario.terminal_voltages)

    @property
    def sample_rate(self) -> float:
        return round(1 / (self.periods_per_sample * self.link.control.period), 6)

    @property
    def batch_size(self) -> int:
        """For one device. It does not follow the count of records: rounding would, and the switching instants."""
        return _BATCH_OF_LARGE if self.link.circuit.submodules > _LARGE else _BATCH

    @property
    def channels(self) -> dict[str, str]:
        """Names and units."""
        places = list(itertools.product(range(len(ARMS)), range(1, self.link.circuit.submodules + 1)))
        capacitors = [capacitor_channel(*place) for place in places * self.capacitor_voltages]
        summaries = [summary_channel(arm, name) for arm in range(len(ARMS)) for name in SUMMARIES * self.arm_summaries]
        voltages = [*capacitors, *summaries, *TERMINAL_VOLTAGES * self.terminal_voltages]
        commands = [command_channel(*place) for place in places * self.commands]
        return dict.fromkeys(CURRENTS, "kA") | dict.fromkeys(voltages, "kV") | dict.fromkeys(commands, "")

    def rated_values(self, circuit: Circuit) -> np.ndarray:
        """[channel], in the channels' units: the RMS arm current, and each voltage's rating, RMS for a phase."""
        in_arm = circuit.submodules * self.capacitor_voltages + len(SUMMARIES) * self.arm_summaries
        capacitors = [circuit.submodule_voltage] * (len(ARMS) * in_arm)
        terminal = [*[circuit.ac_voltage / math.sqrt(3)] * len(PHASES), circuit.dc_voltage] * self.terminal_voltages
        measured = np.array([*[circuit.rated_arm_current] * len(CURRENTS), *capacitors, *terminal]) / 1e3
        return np.r_[measured, np.ones(len(ARMS) * circuit.submodules * self.commands)]

    def blank(self, records: int, rate: float | None = None) -> np.ndarray:
        """Room for the signals, at the recorder's rate or a lower one."""
        samples = int((self.samples - 1) * (rate or self.sample_rate) / self.sample_rate + 1e-6) + 1
        # A batch is held a few times over: on the device, turned round, and with its sensors' errors.
        batches = min(-(-records // self.batch_size), len(devices()))
        size = 4 * len(self.channels) * (records * samples + 4 * batches * self.batch_size * self.samples)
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
    """Some records, without sensor errors. Times are in seconds, and NaN for what did not happen.

    The four after the signals are [fault, record].
    """

    rows: slice
    signals: np.ndarray  # [record, time, channel]
    first_exposure: np.ndarray
    exposed_time: np.ndarray
    stray_charge: np.ndarray  # As a share of the capacitor's rated charge.
    # When the fault's sub-module shorted itself out. The first fault also answers for the terminal's sound ones.
    bypass: np.ndarray
    block_time: np.ndarray  # [record]


def record_all(
    recorder: LinkRecorder, case: LinkCase, at_grid: np.ndarray, start: LinkState | None = None
) -> Iterator[Recorded]:
    """Records one terminal of each case from t = 0. Without a `start`, each first settles on its own."""
    inputs = jax.tree.map(np.asarray, (case, at_grid, start))
    chex.assert_tree_shape_suffix(inputs, at_grid.shape)

    def inputs_of(numbers: np.ndarray) -> _Inputs:
        return jax.tree.map(lambda x: x[..., numbers], inputs)

    batches = in_batches(_record, recorder, inputs_of, len(at_grid), recorder.batch_size, record_axis=-1)
    for rows, (readings, exposures, counts, is_sound) in batches:
        require(
            is_sound.all(),
            f"The simulation diverged in records {listed(rows.start + np.flatnonzero(~is_sound))}. Shorten step, or"
            " check the circuit and control values.",
        )
        first, periods, stray_charge = np.stack(exposures, axis=1, dtype=float)
        signals = np.empty((len(is_sound), recorder.samples, len(recorder.channels)), np.float32)
        *bypass, block_time = np.where(counts < recorder.samples, counts / recorder.sample_rate, np.nan).round(12)
        yield Recorded(
            rows,
            np.concatenate([np.transpose(part, (2, 0, 1)) for part in readings], axis=2, out=signals),
            np.where(first < NEVER, first * recorder.link.step, np.nan).round(12),
            (periods * recorder.link.control.period).round(12),
            stray_charge,
            np.array(bypass),
            block_time,
        )


def side_by_side(records: Sequence[Tree]) -> Tree:
    """One tree of arrays with a last axis of records, from a tree for each."""
    return jax.tree.map(lambda *leaves: _narrowed(np.moveaxis(np.array(leaves), 0, -1)), *records)


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype({"f": np.float32, "i": np.int32}.get(values.dtype.kind, values.dtype))


def _record(recorder: LinkRecorder, inputs: _Inputs) -> tuple[list[jax.Array], list[Exposure], Array, Array]:
    """[time, channel, record] readings and commands; each fault's exposure; counts of samples; if all is finite.

    The counts are of the samples before each fault's bypass, and then of those before the terminal blocks.
    """
    (case, at_grid, start), link = inputs, recorder.link
    circuit, further = circuit_of(link, case), case.faults[1:]

    def at_terminal(values: jax.Array) -> jax.Array:
        return jnp.where(at_grid, values[..., 1, :], values[..., 0, :])

    def as_channels(values: jax.Array) -> jax.Array:
        """[channel, record] of [item, side, phase, terminal, record] values, arm by arm."""
        return jnp.moveaxis(at_terminal(values), 0, 2).reshape(-1, len(at_grid))

    def measure(link_state: LinkState, tick: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array | None]:
        state = link_state.circuit
        arms, voltages = at_terminal(state.arm_current), state.capacitor_voltage
        out_of_service = jnp.broadcast_to(is_bypassed(circuit_of(link, case, tick), voltages), voltages.shape)
        rows = [ac_current(arms), arms]
        if recorder.capacitor_voltages:
            rows.append(as_channels(voltages))
        if recorder.arm_summaries:
            rows.append(as_channels(_summaries(voltages, ~out_of_service)))
        if recorder.terminal_voltages:
            rows += [at_terminal(source_voltage(link, case, tick)), at_terminal(dc_voltage(state.cable_voltage))]
        readings = jnp.concatenate([row.reshape(-1, row.shape[-1]) for row in rows]) / 1e3
        blocked = jnp.zeros_like(at_grid) if link_state.blocked is None else at_terminal(link_state.blocked)
        is_out = jnp.vstack([bypassed(out_of_service), blocked])
        return readings, is_out, as_channels(last_gates(link_state)) if recorder.commands else None

    def last_gates(state: LinkState) -> jax.Array:
        assert state.gates is not None
        return (state.gates > 0) & (True if state.blocked is None else ~state.blocked)

    def bypassed(out_of_service: jax.Array) -> jax.Array:
        own = [fault.in_submodule(out_of_service) & (fault.onset != NEVER) for fault in case.faults]
        if circuit.sound_ones_bypass:
            for fault in further:
                out_of_service &= ~fault.submodule_mask(circuit.submodules, fault.onset != NEVER)
            own[0] = at_terminal(out_of_service.astype(jnp.float32)).max(axis=(0, 1, 2)) > 0
        return jnp.stack(own)

    lead = recorder.settling_periods if start is None else 0
    start = start or load_flow_state(link, case, -lead)
    end, (readings, is_out, gates) = run(
        link, case, start, measure, recorder.samples, recorder.periods_per_sample, 0, lead
    )
    if gates is not None:  # A sample's commands are those of the period after it. The last sample repeats its own.
        gates = jnp.concatenate([gates[1:], gates[-1:]])
    rated_charge = circuit.capacitance * circuit.submodule_voltage
    exposures = [one._replace(stray_charge=one.stray_charge / rated_charge) for one in end.exposures]
    is_sound = jnp.isfinite(end.circuit.capacitor_voltage).all(axis=(0, 1, 2, 3))
    return [readings] if gates is None else [readings, gates], exposures, jnp.sum(~is_out, axis=0), is_sound


def _summaries(voltages: jax.Array, in_service: jax.Array) -> jax.Array:
    """The `SUMMARIES` along the leading axis. An arm with nothing in service gives zeros."""
    highest = jnp.where(in_service, voltages, 0)
    lowest = jnp.minimum(jnp.where(in_service, voltages, jnp.inf).min(axis=0), highest.max(axis=0))
    return jnp.stack([highest.max(axis=0), lowest, total(highest) / jnp.maximum(total(in_service * 1.0), 1)])
