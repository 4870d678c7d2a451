"""The `mmc_paper` scenario: open switches in one terminal of a link at one operating point."""

import dataclasses
import math

import jax
import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import CURRENTS, LABELS
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.plants.fields import check_fields
from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.frames import ARM_AXES, TERMINALS
from hvdc_jax.plants.mmc.link import Case, settle
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from hvdc_jax.plants.mmc.recorder import Recorder, draw_fault, fault_facts, placed, record_all, side_by_side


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
        require(self.capacitor_spread < 1, f"capacitor_spread must be below 1, not {self.capacitor_spread}.")
        require(
            math.hypot(self.power, self.reactive_power) <= self.circuit.rated_power,
            f"power and reactive_power together exceed circuit.rated_power, {self.circuit.rated_power:g} VA.",
        )
        Recorder.of(self)


def simulate(scenario: PaperScenario) -> Dataset:
    """Simulates `records_per_class` records of each of the seven labels, which take turns."""
    return simulate_labels(scenario, np.tile(LABELS, scenario.records_per_class))


def simulate_labels(scenario: PaperScenario, labels: np.ndarray) -> Dataset:
    """Simulates a record for each of these labels. Record k's random numbers depend on (seed, k) alone."""
    recorder, circuit, spread = Recorder.of(scenario), scenario.circuit, scenario.capacitor_spread
    signals = recorder.blank(len(labels))
    generators = [np.random.default_rng([scenario.seed, record]) for record in range(len(labels))]
    at_grid = np.full(len(labels), scenario.terminal == "grid")
    fault = placed(side_by_side([draw_fault(scenario, generator) for generator in generators]), labels, at_grid)
    scale = side_by_side([g.uniform(1 - spread, 1 + spread, (circuit.submodules, *ARM_AXES)) for g in generators])

    # All records share one operating point and one past, so the link settles once.
    values = scenario.power, scenario.reactive_power, circuit.dc_voltage, circuit.frequency, 0.0
    point = OperatingPoint(*jax.device_put([np.array([value], np.float32) for value in values]))
    settled = settle(recorder.link, point, scenario.settling_time)
    point, state = jax.tree.map(lambda x: np.repeat(np.asarray(x), len(labels), -1), (point, settled))
    state = state._replace(circuit=state.circuit._replace(capacitor_voltage=state.circuit.capacitor_voltage * scale))

    exposure = np.empty(len(labels))
    for batch in record_all(recorder, Case(point, fault), at_grid, state):
        signals[batch.rows], exposure[batch.rows] = batch.signals, batch.first_exposure
        for record, generator in zip(signals[batch.rows], generators[batch.rows], strict=True):
            noise = generator.standard_normal((recorder.samples, len(CURRENTS)), np.float32)
            record[:, : len(CURRENTS)] += noise * (scenario.current_noise / 1e3)

    facts = {
        "terminal": scenario.terminal,
        "power_mw": scenario.power / 1e6,
        "reactive_power_mvar": scenario.reactive_power / 1e6,
        **fault_facts(recorder, fault),
        "first_exposure": exposure,
    }
    return recorder.dataset(signals, labels, pd.DataFrame(facts), "mmc_paper")
