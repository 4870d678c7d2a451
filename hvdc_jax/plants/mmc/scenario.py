"""The `mmc_paper` scenario: open switches in one terminal of a link at one operating point."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import listed, require, unknown_name
from hvdc_jax.plants.fields import check_fields
from hvdc_jax.plants.mmc.batches import in_batches
from hvdc_jax.plants.mmc.circuit import NEVER, CircuitState, Fault, ac_current
from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.frames import ARM_AXES, PHASES, SIDES, TERMINALS
from hvdc_jax.plants.mmc.link import Link, LinkState, run, settle
from hvdc_jax.plants.mmc.parameters import Circuit, Control, whole_ratio

HEALTHY = "normal"
LABELS = (HEALTHY, "a_lower", "a_upper", "b_lower", "b_upper", "c_lower", "c_upper")
_ARM_NAMES = tuple(f"{phase}{side}" for side in "pn" for phase in PHASES)
CURRENT_CHANNELS = (*(f"I{phase}" for phase in PHASES), *(f"i{arm}" for arm in _ARM_NAMES))


@dataclasses.dataclass(frozen=True)
class PaperScenario:
    """What to simulate, in SI units. docs/mmc-plant.md describes each field."""

    records_per_class: int = 100
    seed: int = 0
    terminal: str = "grid"  # The one that is faulted and recorded: "grid" or "wind_farm".
    duration: float = 0.1
    sample_interval: float = 20e-6
    step: float = 2e-6
    settling_time: float = 0.5  # Before t = 0.
    earliest_onset: float = 0.03
    latest_onset: float = 0.07
    power: float = 400e6  # From the wind farm into the link.
    reactive_power: float = 0.0  # From each converter into its AC source.
    capacitor_spread: float = 0.02  # At t = 0 each capacitor's voltage is moved by up to this fraction.
    current_noise: float = 2.0  # RMS, on every current channel.
    capacitor_voltages: bool = False  # Whether to add a channel for each capacitor of the terminal.
    circuit: Circuit = dataclasses.field(default_factory=Circuit)
    control: Control = dataclasses.field(default_factory=Control)

    def __post_init__(self) -> None:
        check_fields(
            self,
            may_be_zero=("seed", "earliest_onset", "latest_onset", "capacitor_spread", "current_noise"),
            signed=("power", "reactive_power"),
        )
        if self.terminal not in TERMINALS:
            raise unknown_name("terminal", self.terminal, TERMINALS)
        require(
            self.earliest_onset <= self.latest_onset < self.duration,
            f"Expected earliest_onset <= latest_onset < duration, but they are {self.earliest_onset:g},"
            f" {self.latest_onset:g} and {self.duration:g} s.",
        )
        require(self.capacitor_spread < 1, f"capacitor_spread must be below 1, not {self.capacitor_spread}.")
        require(
            math.hypot(self.power, self.reactive_power) <= self.circuit.rated_power,
            f"power and reactive_power together exceed circuit.rated_power, {self.circuit.rated_power:g} VA.",
        )
        _recorder(self)  # Checks that the time spans divide each other.


class _Recorder(NamedTuple):
    """The part of a scenario that is compiled, so that another seed or operating point reuses the program."""

    link: Link
    terminal: int
    samples: int
    periods_per_sample: int
    capacitor_voltages: bool


class _Draws(NamedTuple):
    """What chance decides about each record. The label has no part in it."""

    submodule: np.ndarray
    t1_open: np.ndarray
    onset: np.ndarray  # In control periods.
    capacitor_scale: np.ndarray


def simulate(scenario: PaperScenario) -> Dataset:
    """Simulates `records_per_class` records of each of the seven labels, which take turns."""
    return simulate_labels(scenario, np.tile(LABELS, scenario.records_per_class))


def simulate_labels(scenario: PaperScenario, labels: np.ndarray) -> Dataset:
    """Simulates a record for each of these labels. Record k's random numbers depend on (seed, k) alone."""
    recorder = _recorder(scenario)
    generators = [np.random.default_rng([scenario.seed, record]) for record in range(len(labels))]
    draws = _Draws(*(np.stack(x, -1) for x in zip(*(_draw(scenario, g) for g in generators), strict=True)))
    fault = _fault(labels, draws, recorder.terminal)

    # All records share one operating point and one past, so the link settles once.
    circuit = scenario.circuit
    values = scenario.power, scenario.reactive_power, circuit.dc_voltage, circuit.frequency, 0.0
    point = OperatingPoint(*jax.device_put([np.array([value], np.float32) for value in values]))
    settled = settle(recorder.link, point, scenario.settling_time)
    point, state = jax.tree.map(lambda x: np.repeat(np.asarray(x), len(labels), -1), (point, settled))
    spread = state.circuit.capacitor_voltage * draws.capacitor_scale
    state = state._replace(circuit=state.circuit._replace(capacitor_voltage=spread))

    channels = _channels(scenario)
    signals = np.empty((len(labels), recorder.samples, len(channels)), np.float32)
    exposure = np.empty(len(labels), np.int32)
    for rows, (readings, exposed_at, is_sound) in in_batches(_record, recorder, (point, fault, state)):
        require(
            is_sound.all(),
            f"The simulation diverged or emptied a capacitor in records"
            f" {listed(rows.start + np.flatnonzero(~is_sound))}. Shorten duration or step, or check the"
            " circuit and control values.",
        )
        signals[rows], exposure[rows] = np.moveaxis(readings, -1, 0), exposed_at
        for record, generator in zip(signals[rows], generators[rows], strict=True):
            noise = generator.standard_normal((recorder.samples, len(CURRENT_CHANNELS)), np.float32)
            record[:, : len(CURRENT_CHANNELS)] += noise * (scenario.current_noise / 1e3)

    return Dataset.from_arrays(
        signals,
        labels,
        sample_rate=round(1 / scenario.sample_interval, 6),
        channels=channels,
        units=["kA" if name in CURRENT_CHANNELS else "kV" for name in channels],
        meta=_meta(scenario, draws, labels != HEALTHY, exposure),
        scenario="mmc_paper",
    )


def _recorder(scenario: PaperScenario) -> _Recorder:
    interval, period = scenario.sample_interval, scenario.control.period
    link = Link(scenario.circuit, scenario.control, scenario.step)
    periods_per_sample = whole_ratio("sample_interval", interval, "control.period", period)
    samples = 1 + whole_ratio("duration", scenario.duration, "sample_interval", interval)
    require(
        samples * periods_per_sample * link.steps_per_period < NEVER,
        f"duration holds more than {NEVER} steps. Shorten it, or lengthen step.",
    )
    terminal = TERMINALS.index(scenario.terminal)
    return _Recorder(link, terminal, samples, periods_per_sample, scenario.capacitor_voltages)


def _draw(scenario: PaperScenario, generator: np.random.Generator) -> _Draws:
    submodules, spread = scenario.circuit.submodules, scenario.capacitor_spread
    onset = generator.uniform(scenario.earliest_onset, scenario.latest_onset) / scenario.control.period
    return _Draws(
        submodule=np.array(generator.integers(submodules), np.int32),
        t1_open=np.array(generator.random() < 0.5),
        onset=np.array(round(onset), np.int32),
        capacitor_scale=generator.uniform(1 - spread, 1 + spread, (submodules, *ARM_AXES)).astype(np.float32),
    )


def _fault(labels: np.ndarray, draws: _Draws, terminal: int) -> Fault:
    arm = np.zeros(len(labels), np.int32)
    for label in set(labels.tolist()) - {HEALTHY}:
        if label not in LABELS:
            raise unknown_name("label", label, LABELS)
        phase, side = label.split("_")
        arm[labels == label] = np.ravel_multi_index((SIDES.index(side), PHASES.index(phase), terminal), ARM_AXES)
    onset = np.where(labels == HEALTHY, NEVER, draws.onset)
    return Fault(*jax.device_put([arm, draws.submodule, draws.t1_open, onset]))


def _channels(scenario: PaperScenario) -> list[str]:
    numbers = range(1, scenario.circuit.submodules + 1) if scenario.capacitor_voltages else ()
    return [*CURRENT_CHANNELS, *(f"v{arm}{number}" for arm in _ARM_NAMES for number in numbers)]


def _record(
    recorder: _Recorder, inputs: tuple[OperatingPoint, Fault, LinkState]
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """[time, channel, record] in kA and kV, each record's first exposure, and whether it stayed finite."""

    def measure(state: CircuitState, tick: jax.Array) -> jax.Array:
        arms = state.arm_current[:, :, recorder.terminal]
        rows = [ac_current(arms), arms]
        if recorder.capacitor_voltages:
            rows.append(jnp.moveaxis(state.capacitor_voltage[:, :, :, recorder.terminal], 0, 2))
        return jnp.concatenate([row.reshape(-1, row.shape[-1]) for row in rows]) / 1e3

    end, readings = run(recorder.link, *inputs, measure, recorder.samples, recorder.periods_per_sample)
    is_sound = jnp.isfinite(end.circuit.capacitor_voltage).all(axis=(0, 1, 2, 3))
    return readings, end.exposure, is_sound


def _meta(scenario: PaperScenario, draws: _Draws, is_faulty: np.ndarray, exposure: np.ndarray) -> pd.DataFrame:
    # The link runs on for one sample after the last, and what happens there is not in the record.
    is_exposed = exposure < round(scenario.duration / scenario.step)
    return pd.DataFrame(
        {
            "terminal": scenario.terminal,
            "power_mw": scenario.power / 1e6,
            "reactive_power_mvar": scenario.reactive_power / 1e6,
            "switch": np.where(is_faulty, np.where(draws.t1_open, "T1", "T2"), "none"),
            "submodule": np.where(is_faulty, draws.submodule + 1, 0),
            "onset": np.where(is_faulty, draws.onset * scenario.control.period, np.nan).round(12),
            "first_exposure": np.where(is_exposed, exposure * scenario.step, np.nan).round(12),
        }
    )
