"""Makes the model that ships, from simulated converters alone. `make model` runs this file.

Each stage has seeds of its own, and the manual's figures are measured on yet others.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np
import pandas as pd

from hvdc_jax import runtime
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS, HEALTHY, LABELS
from hvdc_jax.decision.streams import threshold_over
from hvdc_jax.diagnosis import fitting
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.methods import table
from hvdc_jax.methods.arm_net.coverage import Coverage
from hvdc_jax.methods.arm_net.rule import ArmRule
from hvdc_jax.plants.mmc.family import FamilyScenario
from hvdc_jax.station import shipped

# Frames of 2 ms halve the work, which buys a wider network.
_NETWORK = {"stride": 10, "dilations": (1, 2, 4, 4), "width": 64, "half_cycle": True}
SETTINGS = _NETWORK | {"epochs": 22, "batch_size": 32, "l2": 3e-5, "added_noise": 0.015}
# Nearest-level modulation is the harder. The tail of healthy running sets the false alarms, so there is much of it.
TRAINING = FamilyScenario(
    labels=(*LABELS, HEALTHY, HEALTHY),
    records_per_class=2640,
    submodules=(3, 5, 7, 7, 10, 14, 14, 20, 20, 30, 30, 60),
    modulations=("nearest_level",) * 3 + ("phase_shifted",) * 2,
    outside_share=0.05,
    disturbed_share=0.5,
)
_TRAINING_SEEDS = (0, 10)
_SIZES = (3, 5, 7, 10, 14, 20, 30)
CALIBRATION = FamilyScenario(seed=20, records_per_class=420, submodules=_SIZES, least_power=0.1)
# An hour in all, with four times the disturbances of the hours that test it.
HEALTHY_RUNNING = FamilyScenario(
    seed=30,
    labels=(HEALTHY,),
    records_per_class=448,
    submodules=_SIZES,
    duration=8.0,
    disturbed_share=1.0,
    disturbance_interval=0.5,
    multiple_fault_share=0.0,
    sample_interval=2e-4,
)
# This margin finds more second faults than 0 does. With none at all, sound arms get blamed.
_RULE = {"alarm_hours": 10.0, "ghost_margin": 10.0, "lasting_frames": 15}
_COVERED_SIZES = (3, 6, 10, 16, 24, 36, 60, 120, 400)
_COVERED_LEVELS = (0.0, 0.12, 0.4)
_COVERED_CYCLES = (5.0, 15.0)
_COVERAGE_SEED = 40


def build() -> Model:
    """Trains the network, and then measures the numbers of its rule on other records."""
    parts = [dataclasses.replace(TRAINING, seed=seed).simulate() for seed in _TRAINING_SEEDS]
    model = fitting.fit_once(joined(parts), table.resolve("arm_net", SETTINGS), seed=0, progress=True)
    model = calibrated(with_threshold(model, HEALTHY_RUNNING.simulate()), CALIBRATION.simulate())
    return with_coverage(model, (joined([one.simulate() for one in pair]) for pair in coverage_scenarios()))


def joined(parts: list[Dataset]) -> Dataset:
    """Data sets of one scenario, as one."""
    return dataclasses.replace(
        parts[0],
        signals=np.concatenate([part.signals for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        meta=pd.concat([part.meta for part in parts], ignore_index=True),
    )


def with_threshold(model: Model, healthy: Dataset) -> Model:
    """With the alarm thresholds that follow from long healthy records."""
    rule = dataclasses.replace(cast(ArmRule, model.rule), **_RULE)  # type: ignore[arg-type]
    model = dataclasses.replace(model, rule=rule)
    scans = (rule.scan(model, record) for record in healthy.signals)
    peaks = np.array([(frames.score.max(), frames.lasting.max()) for frames in scans])
    hours = healthy.signals[..., 0].size / healthy.sample_rate / 3600
    at_once, lasting = (threshold_over(column, hours, rule.alarm_hours) for column in peaks.T)
    return dataclasses.replace(
        model, rule=dataclasses.replace(rule, threshold=at_once, lasting_discount=at_once - lasting)
    )


def calibrated(model: Model, data: Dataset) -> Model:
    """With its temperature, and the envelope that names a broken sensor."""
    rows = np.arange(len(data))
    model = fitting.calibrated(model, data, [fitting.Trial(model, rows, model.logits(data.signals))])
    traits = fitting.Traits.of(data, aligned=False)
    # One detection rate for the whole family would say little. The coverage has it by size.
    rule = dataclasses.replace(cast(ArmRule, model.rule), detection=1.0)
    return dataclasses.replace(model, rule=rule, envelope=traits.envelope.spanning(traits.of_all))


def coverage_scenarios() -> Iterator[tuple[FamilyScenario, FamilyScenario]]:
    """For each size, single faults at any load and at nearly none. Large converters are dear, and get fewer."""
    for count in _COVERED_SIZES:
        share = min(24 / count, 1)
        loaded = FamilyScenario(
            seed=_COVERAGE_SEED + count,
            labels=ARM_LABELS,
            records_per_class=max(round(128 * share), 8),
            submodules=(count,),
            duration=_COVERED_CYCLES[-1] / 50,
            multiple_fault_share=0.0,
        )
        idle = {"most_power": 0.1, "most_reactive_power": 0.05, "records_per_class": max(round(20 * share), 2)}
        yield loaded, dataclasses.replace(loaded, seed=loaded.seed + 1000, **idle)  # type: ignore[arg-type]


def with_coverage(model: Model, by_size: Iterable[Dataset]) -> Model:
    """With the share of faults that its rule finds, by size, load, length and channels. An empty band gets 0."""
    rule, rates = cast(ArmRule, model.rule), []
    for data in by_size:
        found: dict[tuple[int, float, bool], list[bool]] = collections.defaultdict(list)
        for record in data.signals[data.meta["bypass"].ne(0)]:  # One that was bypassed before is no open switch.
            # The load that a healthy record would have shown: that of the first cycle.
            level = np.sqrt(np.mean(record[: round(data.sample_rate / 50), -len(ARMS) :] ** 2))
            band = int(np.searchsorted(_COVERED_LEVELS, level, "right")) - 1
            for cycles, has_ac in itertools.product(_COVERED_CYCLES, (False, True)):
                signals = record[: round(cycles * data.sample_rate / 50) + 1]
                signals = signals if has_ac else rule.completed(signals[:, -len(ARMS) :])
                found[band, cycles, has_ac].append(bool(rule.decide(model, signals).findings))
        cells = itertools.product(range(len(_COVERED_LEVELS)), _COVERED_CYCLES, (False, True))
        rates += [round(float(np.mean(found[cell] or [False])), 4) for cell in cells]
    coverage = Coverage(_COVERED_SIZES, _COVERED_LEVELS, _COVERED_CYCLES, tuple(rates))
    return dataclasses.replace(model, rule=dataclasses.replace(rule, coverage=coverage))


if __name__ == "__main__":
    runtime.configure()
    build().save(shipped.FOLDER, overwrite=True)
