"""The `mmc_field` scenario: open switches in links of every kind, at any load, among the events of a working day."""

import dataclasses

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import CURRENTS, HEALTHY, LABELS, OUTSIDE_EVENTS
from hvdc_jax.data.resampling import resample
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.plants.fields import check_fields
from hvdc_jax.plants.mmc import stations
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from hvdc_jax.plants.mmc.recorder import Recorder, fault_facts, placed, record_all, side_by_side

_SHARES = ("capacitor_tolerance", "inductor_tolerance", "gain_error", "disturbed_share", "most_reactive_power")


@dataclasses.dataclass(frozen=True)
class FieldScenario:
    """What to simulate. Times are in seconds, and the rest is per unit. docs/mmc-plant.md describes each field."""

    records_per_class: int = 200
    outside_share: float = 0.0  # Records of events outside the arms, labelled healthy, added for each of the others.
    labels: tuple[str, ...] = LABELS
    seed: int = 0
    submodules: int = 0  # In each arm, in place of the circuit's, whose stored energy is kept. 0 leaves it as it is.
    duration: float = 0.1
    sample_interval: float = 20e-6
    sample_rate: float = 5000.0  # Hz. What the sensors give every `sample_interval` is filtered down to this.
    step: float = 10e-6
    settling_time: float = 0.25
    earliest_onset: float = 0.03
    latest_onset: float = 0.07
    least_power: float = 0.1
    most_power: float = 1.0
    most_reactive_power: float = 0.3
    frequency_drift: float = 0.2  # Hz
    capacitor_tolerance: float = 0.05
    inductor_tolerance: float = 0.03
    modulations: tuple[str, ...] = stations.MODULATIONS
    disturbed_share: float = 1 / 3  # The chance of a disturbance in each interval.
    disturbance_interval: float = 2.0
    gain_error: float = 0.01  # Of every sensor, at most.
    current_offset: float = 0.01  # Of the rated arm current, at most.
    current_noise: float = 0.01  # Of the rated arm current, RMS.
    voltage_noise: float = 0.001  # Of a sub-module's rated voltage, RMS.
    capacitor_voltages: bool = False
    circuit: Circuit = dataclasses.field(default_factory=lambda: Circuit(bypass_level=1.5))
    control: Control = dataclasses.field(default_factory=Control)

    def __post_init__(self) -> None:
        errors = ("frequency_drift", "current_offset", "current_noise", "voltage_noise")
        optional = ("outside_share", "seed", "submodules", "earliest_onset", "latest_onset", "least_power")
        check_fields(self, may_be_zero=(*_SHARES, *errors, *optional))
        for name in (*_SHARES, "most_power"):
            require(getattr(self, name) <= 1, f"{name} is per unit, and at most 1, not {getattr(self, name)}.")
        require(self.least_power <= self.most_power, "least_power must not exceed most_power.")
        for kind, known in ("labels", LABELS), ("modulations", stations.MODULATIONS):
            require(getattr(self, kind), f"{kind} is empty. Choose from: {', '.join(known)}.")
            for name in set(getattr(self, kind)) - set(known):
                raise unknown_name(kind[:-1], name, known)
        require(
            not self.outside_share or self.duration <= self.disturbance_interval,
            "A record of an outside event must not outlast disturbance_interval.",
        )
        Recorder.of(self)


def simulate(scenario: FieldScenario) -> Dataset:
    """Simulates `records_per_class` records of each label, which take turns, and then the outside events."""
    labels = np.tile(scenario.labels, scenario.records_per_class)
    return simulate_labels(scenario, labels, round(scenario.outside_share * len(labels)))


def simulate_labels(scenario: FieldScenario, labels: np.ndarray, outside: int = 0) -> Dataset:
    """Simulates a record for each label, then so many outside events. Record k depends on (seed, k) and its label."""
    if scenario.submodules:
        capacitance = scenario.circuit.capacitance * scenario.submodules / scenario.circuit.submodules
        circuit = dataclasses.replace(scenario.circuit, submodules=scenario.submodules, capacitance=capacitance)
        scenario = dataclasses.replace(scenario, circuit=circuit)
    recorder = Recorder.of(scenario)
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
    return recorder.dataset(signals, labels, pd.concat(facts), "mmc_field", rate)


def _fill(
    scenario: FieldScenario, recorder: Recorder, signals: np.ndarray, labels: np.ndarray, events: list[str]
) -> pd.DataFrame:
    """Records into the first rows of `signals`, and returns their `meta`."""
    generators = [np.random.default_rng([scenario.seed, k, 1 + bool(event)]) for k, event in enumerate(events)]
    cases, rows = zip(*(stations.draw(scenario, *pair) for pair in zip(generators, events, strict=True)), strict=True)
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


def _add_sensor_errors(scenario: FieldScenario, record: np.ndarray, generator: np.random.Generator) -> None:
    """The currents draw first, so they are the same with and without capacitor voltages."""
    amps, volts = scenario.circuit.rated_arm_current / 1e3, scenario.circuit.submodule_voltage / 1e3
    for values, offset, noise in (
        (record[:, : len(CURRENTS)], scenario.current_offset * amps, scenario.current_noise * amps),
        (record[:, len(CURRENTS) :], 0.0, scenario.voltage_noise * volts),
    ):
        gain, shift = generator.uniform(-1, 1, (2, values.shape[1])).astype(np.float32)
        values *= 1 + scenario.gain_error * gain
        values += noise * generator.standard_normal(values.shape, np.float32) + offset * shift
