"""The `mmc_field` scenario: open switches in links of every kind, at any load, among the events of a working day."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import CURRENTS, HEALTHY, OUTSIDE_EVENTS
from hvdc_jax.data.resampling import resample
from hvdc_jax.plants.mmc import draws
from hvdc_jax.plants.mmc.conditions import FieldConditions
from hvdc_jax.plants.mmc.recorder import LinkRecorder, fault_facts, placed, record_all, side_by_side
from hvdc_jax.plants.protocol import Variant

_STRESS_SUBMODULES = (9, 20, 50, 200)
_MOST_STRESS_RECORDS = 60  # A class. A large converter takes long to simulate.


@dataclasses.dataclass(frozen=True)
class LinkFieldScenario(FieldConditions):
    """One design of converter under the field's conditions. docs/mmc-plant.md describes each field."""

    name = "mmc_field"
    title = "Open-circuit faults in an MMC, in the field"

    submodules: int = 0  # In each arm, in place of the circuit's, whose stored energy is kept. 0 leaves it as it is.

    def simulate(self) -> Dataset:
        """Simulates `records_per_class` records of each label, which take turns, and then the outside events."""
        labels = np.tile(self.labels, self.records_per_class)
        return simulate_labels(self, labels, round(self.outside_share * len(labels)))

    def variants(self) -> Iterator[Variant]:
        """The same stored energy in more sub-modules, where one open switch shows less."""
        records = min(self.records_per_class, _MOST_STRESS_RECORDS)
        for count in _STRESS_SUBMODULES:
            yield Variant("submodules", count, dataclasses.replace(self, submodules=count, records_per_class=records))


def simulate_labels(scenario: LinkFieldScenario, labels: np.ndarray, outside: int = 0) -> Dataset:
    """Simulates a record for each label, then so many outside events. Record k depends on (seed, k) and its label."""
    if scenario.submodules:
        capacitance = scenario.circuit.capacitance * scenario.submodules / scenario.circuit.submodules
        circuit = dataclasses.replace(scenario.circuit, submodules=scenario.submodules, capacitance=capacitance)
        scenario = dataclasses.replace(scenario, circuit=circuit)
    recorder = LinkRecorder.of(scenario)
    rate = min(scenario.sample_rate, recorder.sample_rate)
    signals, count = recorder.blank(len(labels) + outside, rate), len(labels)
    labels = np.array([*labels, *[HEALTHY] * outside])
    # The two kinds run apart, since blocked converters need a slower program.
    kinds = [(0, [""] * count), (count, np.resize(OUTSIDE_EVENTS, outside).tolist())]
    facts = [
        _fill(scenario, recorder, signals[first:], labels[first : first + len(events)], events)
        for first, events in kinds
        if events
    ]
    return recorder.dataset(signals, labels, pd.concat(facts), scenario.name, rate)


def _fill(
    scenario: LinkFieldScenario, recorder: LinkRecorder, signals: np.ndarray, labels: np.ndarray, events: list[str]
) -> pd.DataFrame:
    """Records into the first rows of `signals`, and returns their `meta`."""
    generators = [np.random.default_rng([scenario.seed, k, 1 + bool(event)]) for k, event in enumerate(events)]
    cases, rows = zip(*(draws.draw(scenario, *pair) for pair in zip(generators, events, strict=True)), strict=True)
    meta, case = pd.DataFrame(rows), side_by_side(list(cases))
    at_grid = (meta["terminal"] == "grid").to_numpy()
    case = case._replace(fault=placed(case.fault, labels, at_grid))
    times = np.empty((2, len(labels)))
    for batch in record_all(recorder, case, at_grid):
        times[:, batch.rows], sensed = (batch.first_exposure, batch.bypass), batch.signals.copy()
        for record, generator in zip(sensed, generators[batch.rows], strict=True):
            _add_sensor_errors(scenario, record, generator)
        signals[batch.rows] = resample(sensed, recorder.sample_rate, min(scenario.sample_rate, recorder.sample_rate))
    return meta.assign(**fault_facts(recorder, case.fault), first_exposure=times[0], bypass=times[1])


def _add_sensor_errors(scenario: LinkFieldScenario, record: np.ndarray, generator: np.random.Generator) -> None:
    """The currents draw first, so they are the same with and without capacitor voltages."""
    amps, volts = scenario.circuit.rated_arm_current / 1e3, scenario.circuit.submodule_voltage / 1e3
    for values, offset, noise in (
        (record[:, : len(CURRENTS)], scenario.current_offset * amps, scenario.current_noise * amps),
        (record[:, len(CURRENTS) :], 0.0, scenario.voltage_noise * volts),
    ):
        gain, shift = generator.uniform(-1, 1, (2, values.shape[1])).astype(np.float32)
        values *= 1 + scenario.gain_error * gain
        values += noise * generator.standard_normal(values.shape, np.float32) + offset * shift
