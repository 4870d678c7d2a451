"""The `mmc_paper` scenario: open switches in one terminal of a link at one operating point."""

import dataclasses
import math

import jax
import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import CURRENTS, LABELS
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.plants.batches import devices
from hvdc_jax.plants.fields import check_fields
from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.fault_plan import draw_fault, fault_facts, placed
from hvdc_jax.plants.mmc.frames import ARM_AXES, TERMINALS
from hvdc_jax.plants.mmc.link import LinkCase, settle
from hvdc_jax.plants.mmc.published import MMC_PAPER
from hvdc_jax.plants.mmc.recorder import (
    LinkRecorder,
    LinkScenario,
    record_all,
    side_by_side,
)


@dataclasses.dataclass(frozen=True)
class PaperScenario(LinkScenario):
    """What to simulate, in SI units. docs/mmc-plant.md describes each field."""

    name = "mmc_paper"
    title = "Open-circuit faults in an MMC"
    paper = MMC_PAPER

    terminal: str = "grid"  # The one that is faulted and recorded: "grid" or "wind_farm".
    power: float = 400e6  # From the wind farm into the link.
    reactive_power: float = 0.0  # From each converter into its AC source.
    capacitor_spread: float = 0.02  # At t = 0 each capacitor's voltage is moved by up to this fraction.
    current_noise: float = 2.0  # RMS, on every current channel.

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
        LinkRecorder.of(self)

    def simulate(self) -> Dataset:
        return simulate(self)


def simulate(scenario: PaperScenario) -> Dataset:
    """Simulates `records_per_class` records of each of the seven labels, which take turns."""
    return simulate_labels(scenario, np.tile(LABELS, scenario.records_per_class))


def simulate_labels(scenario: PaperScenario, labels: np.ndarray) -> Dataset:
    """Simulates a record for each of these labels. Record k's random numbers depend on (seed, k) alone."""
    recorder, circuit, spread = LinkRecorder.of(scenario), scenario.circuit, scenario.capacitor_spread
    signals = recorder.blank(len(labels))
    generators = [np.random.default_rng([scenario.seed, record]) for record in range(len(labels))]
    at_grid = np.full(len(labels), scenario.terminal == "grid")
    faults = placed([side_by_side([draw_fault(scenario, generator) for generator in generators])], labels, at_grid)
    scale = side_by_side([g.uniform(1 - spread, 1 + spread, (circuit.submodules, *ARM_AXES)) for g in generators])

    # All records share one operating point and one past, so the link settles once.
    values = scenario.power, scenario.reactive_power, circuit.dc_voltage, circuit.frequency, 0.0
    point = OperatingPoint(*jax.device_put([np.array([value], np.float32) for value in values], devices()[0]))
    settled = settle(recorder.link, point, scenario.settling_time)
    point, state = jax.tree.map(lambda x: np.repeat(np.asarray(x), len(labels), -1), (point, settled))
    state = state._replace(circuit=state.circuit._replace(capacitor_voltage=state.circuit.capacitor_voltage * scale))

    exposure = np.empty(len(labels))
    for batch in record_all(recorder, LinkCase(point, faults), at_grid, state):
        signals[batch.rows], exposure[batch.rows] = batch.signals, batch.first_exposure[0]
        for record, generator in zip(signals[batch.rows], generators[batch.rows], strict=True):
            noise = generator.standard_normal((recorder.samples, len(CURRENTS)), np.float32)
            record[:, : len(CURRENTS)] += noise * (scenario.current_noise / 1e3)

    facts = {
        "terminal": scenario.terminal,
        "power_mw": scenario.power / 1e6,
        "reactive_power_mvar": scenario.reactive_power / 1e6,
        **fault_facts(faults[0], scenario.control.period),
        "first_exposure": exposure,
    }
    return recorder.dataset(signals, labels, pd.DataFrame(facts), scenario.name)
