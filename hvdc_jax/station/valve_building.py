"""Makes the valve's networks, from simulated converters alone. `make valve-model` runs this file.

Each stage has seeds of its own, and the manual's figures are measured on yet others.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from tqdm import tqdm

from hvdc_jax import runtime
from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS, CURRENTS, fault_column
from hvdc_jax.decision.streams import tail_of
from hvdc_jax.models.valve_net import CLASSES
from hvdc_jax.plants.chance import log_uniform
from hvdc_jax.plants.mmc.family import FamilyScenario
from hvdc_jax.plants.mmc.parameters import Control
from hvdc_jax.trees import Variables
from hvdc_jax.valve import balance, features, networks
from hvdc_jax.valve.networks import NETWORK, RECORD_CYCLES, Networks, Trained

_CYCLE = 0.02  # Seconds, on the family's stretched axis.
_FAMILY = FamilyScenario(
    duration=RECORD_CYCLES * _CYCLE,
    earliest_onset=0.0,
    latest_onset=0.22,
    settling_time=0.1,
    submodules=(3,),  # Each of `_CONVERTERS` sets its own.
    capacitor_voltages=True,
    fault_kinds=("open_switch",) * 4 + ("bypass",),
    multiple_fault_share=0.75,
    modulations=("nearest_level",) * 3 + ("phase_shifted",),
    disturbed_share=0.5,
    aged_share=0.05,
    gain_error=0.0,  # `_sensed` adds sensor errors of every size.
    voltage_noise=0.0,
)
# Sub-modules in an arm, records of each label, most faults in one, and seconds of a control period and of a sample.
_CONVERTERS = (
    (3, 54, 2, 5e-5, 1e-4),
    (5, 72, 3, 1e-4, 1e-4),
    (10, 72, 4, 5e-5, 2e-4),
    (20, 72, 6, 1e-4, 1e-4),
    (48, 45, 6, 5e-5, 2e-4),
    (160, 18, 6, 1e-4, 2e-4),
)
_TRAINING_SEEDS, _THRESHOLD_SEED = (100, 101, 102), 110
_MOST_GAIN_ERROR, _FRAME_NOISE_RANGE = 0.01, (3e-5, 1e-3)
_PART_SHARE = 0.15  # Of the arms: those of which only a few sub-modules are recorded.
_LEAST_STRAY = 0.02  # An open switch with less stray charge teaches nothing.
_IGNORED = -1
_RANDOM_KEPT, _HARDEST_KEPT = 2, 4  # Sound sub-modules, or arms, of each record.
_STEPS, _BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 5000, 128, 8e-3, 0.02
_SOUND_WEIGHT = 3.0  # There are thousands of sound sub-modules for each that is not, so a false blame costs more.
_FALSE_SHARE = 0.003  # Of the records, which the threshold is to give a false finding.


class Simulated(NamedTuple):
    """One record, without sensor errors."""

    voltages: np.ndarray  # [frame, cycle, arm, sub-module]
    targets: np.ndarray  # [cycle, arm, sub-module]: an index into CLASSES, or _IGNORED.
    in_service: np.ndarray  # [frame, cycle, arm, sub-module]


class Examples(NamedTuple):
    """Sub-modules or arms, each through a whole record."""

    features: np.ndarray  # [example, cycle, frame, feature]
    targets: np.ndarray  # [example, cycle]

    def select(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.targets[rows])


Reader = Callable[[Simulated, np.random.Generator], Examples]


def build() -> Networks:
    rounds, held_out = [simulated(seed) for seed in _TRAINING_SEEDS], simulated(_THRESHOLD_SEED)
    return Networks(*(with_threshold(trained(rounds, read), held_out, read) for read in (by_submodule, by_arm)))


def simulated(seed: int) -> list[Simulated]:
    records = []
    for count, per_label, faults, period, interval in _CONVERTERS:
        timing = {"control": Control(period=period), "sample_interval": interval, "sample_rate": 1 / interval}
        sizes = {"submodules": (count,), "records_per_class": per_label, "most_faults": faults}
        data = dataclasses.replace(_FAMILY, seed=1000 * seed + count, **sizes, **timing).simulate()  # type: ignore[arg-type]
        for signals, (_, facts) in zip(data.signals, data.meta.assign(arm=data.labels).iterrows(), strict=True):
            cycles = signals[:-1, len(CURRENTS) :].reshape(RECORD_CYCLES, -1, len(ARMS), count)
            records.append(_labelled(features.frames_of(cycles.swapaxes(0, 1)), facts, faults))
    return records


def _labelled(voltages: np.ndarray, facts: pd.Series, faults: int) -> Simulated:
    targets, in_service = np.zeros(voltages.shape[1:], np.int8), np.ones(voltages.shape, bool)
    times = (np.arange(RECORD_CYCLES) + np.arange(features.FRAMES)[:, None] / features.FRAMES) * _CYCLE
    for number in range(1, faults + 1):
        arm, submodule, kind, switch, onset, stray, bypass = (
            facts[fault_column(name, number)]
            for name in ("arm", "submodule", "kind", "switch", "onset", "stray_charge", "bypass")
        )
        if kind != "none":
            place = ARM_LABELS.index(arm), submodule - 1
            is_bypass = kind == "bypass" or bypass == 0  # An open switch may have ended so before the record.
            target = CLASSES.index("bypass" if is_bypass else switch) if is_bypass or stray > _LEAST_STRAY else _IGNORED
            targets[times[-1] > onset, *place] = target
            in_service[times >= bypass, *place] = False
    return Simulated(voltages, targets, in_service)


def by_submodule(record: Simulated, generator: np.random.Generator) -> Examples:
    voltages, targets = _sensed(record.voltages, generator), record.targets
    if generator.random() < _PART_SHARE:
        # The faulty ones are likelier to be among those that were recorded.
        order = np.argsort(generator.random(targets.shape[1:]) - 0.8 * targets.any(axis=0), axis=1)
        kept = np.arange(len(ARMS))[:, None], order[:, : generator.integers(features.LEAST_SUBMODULES, 9)]
        voltages, targets = voltages[:, :, *kept], targets[:, *kept]
    return _examples(features.of_submodules(voltages), targets)


def by_arm(record: Simulated, generator: np.random.Generator) -> Examples:
    """Some controllers leave a bypassed sub-module out of the summary, and then it cannot show."""
    voltages, leaves_out = _sensed(record.voltages, generator), generator.random() < 0.5
    counted = record.in_service | (not leaves_out) | ~record.in_service.any(axis=-1, keepdims=True)
    highest, lowest = voltages.max(-1, where=counted, initial=0), voltages.min(-1, where=counted, initial=np.inf)
    summaries = np.stack([highest, lowest, voltages.mean(-1, where=counted)], axis=-1)
    summaries = _sensed(summaries, generator) if generator.random() < 0.5 else summaries
    has = {target: (record.targets == target).any(axis=-1) for target in (1, 2, 3, _IGNORED)}
    targets = np.select(list(has.values()), [1, 2, _IGNORED if leaves_out else 3, _IGNORED])
    return _examples(features.of_summaries(summaries), targets)


def _sensed(voltages: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    gains = 1 + _MOST_GAIN_ERROR * generator.random() * generator.uniform(-1, 1, voltages.shape[2:])
    noise = log_uniform(generator, *_FRAME_NOISE_RANGE) * generator.standard_normal(voltages.shape, np.float32)
    # An arm without spares may empty its capacitors. `watch` takes such readings for a dead sensor's.
    return np.maximum(voltages * gains + noise, balance.LEAST_LEVEL).astype(np.float32)


def _examples(values: np.ndarray, targets: np.ndarray) -> Examples:
    """From [frame, cycle, ..., feature] values and [cycle, ...] targets."""
    values = values.reshape(*values.shape[:2], -1, values.shape[-1])
    return Examples(values.transpose(2, 1, 0, 3), targets.reshape(RECORD_CYCLES, -1).T.astype(np.int8))


def trained(rounds: list[list[Simulated]], read: Reader) -> Variables:
    """Each round adds its records' faults, and the sound examples that the network so far finds hardest."""
    generator, variables, kept = np.random.default_rng(0), None, []
    for number, records in enumerate(rounds, 1):
        for record in tqdm(records, "Choosing examples", leave=False, disable=None):
            examples = read(record, generator)
            is_faulty = (examples.targets > 0).any(axis=1)
            sound = generator.permutation(np.flatnonzero(~is_faulty))
            hardest = sound if variables is None else sound[np.argsort(-_peaks(variables, examples)[sound])]
            rows = np.unique(np.r_[np.flatnonzero(is_faulty), sound[:_RANDOM_KEPT], hardest[:_HARDEST_KEPT]])
            kept.append(Examples(examples.features[rows].astype(np.float16), examples.targets[rows]))
        pool = Examples(*(np.concatenate(parts) for parts in zip(*kept, strict=True)))
        variables = _fit(pool, variables, _STEPS * number // len(rounds), generator)
    assert variables is not None
    return variables


def _fit(pool: Examples, variables: Variables | None, steps: int, generator: np.random.Generator) -> Variables:
    if variables is None:
        variables = dict(NETWORK.init(jax.random.key(0), NETWORK.start(()), pool.features[0, 0].astype(np.float32)))
    schedule = optax.warmup_cosine_decay_schedule(0, _LEARNING_RATE, steps // 20, steps)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=_WEIGHT_DECAY))

    def loss(variables: Variables, batch: Examples) -> jax.Array:
        logits = jnp.pad(_log_odds(variables, batch.features), [(0, 0), (0, 0), (1, 0)])
        weights = jnp.where(batch.targets == 0, _SOUND_WEIGHT, batch.targets != _IGNORED)
        return jnp.mean(
            weights * optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(batch.targets, 0))
        )

    @jax.jit
    def update(variables: Variables, state: optax.OptState, batch: Examples) -> tuple[Variables, optax.OptState]:
        updates, state = optimiser.update(jax.grad(loss)(variables, batch), state, variables)
        return optax.apply_updates(variables, updates), state

    state = optimiser.init(variables)
    for _ in tqdm(range(steps), "Training", leave=False, disable=None):
        variables, state = update(variables, state, pool.select(generator.integers(len(pool.targets), size=_BATCH)))
    return jax.device_get(variables)


@jax.jit
def _log_odds(variables: Variables, values: jax.Array) -> jax.Array:
    """[example, cycle, fault] of [example, cycle, frame, feature] values."""
    step = functools.partial(networks.judge, variables, is_known=jnp.ones(len(values), bool))
    by_cycle = values.astype(jnp.float32).transpose(1, 2, 0, 3)
    return jax.lax.scan(step, NETWORK.start((len(values),)), by_cycle)[1].swapaxes(0, 1)


def _peaks(variables: Variables, examples: Examples) -> np.ndarray:
    """[example]: the highest log-odds of any fault, in the cycles where there is none."""
    scores = np.logaddexp.reduce(np.asarray(_log_odds(variables, examples.features)), axis=-1)
    is_judged = np.arange(RECORD_CYCLES) >= networks.LEAST_CYCLES - 1
    return scores.max(axis=1, where=is_judged & (examples.targets == 0), initial=-np.inf)


def with_threshold(variables: Variables, records: Iterable[Simulated], read: Reader) -> Trained:
    """Extends each record's highest score of a sound sub-module, or arm, along an exponential tail."""
    generator = np.random.default_rng(1)
    peaks = np.array([_peaks(variables, read(record, generator)).max() for record in records])
    base, scale, count = tail_of(peaks)
    return Trained(variables, base + scale * float(np.log(count / (_FALSE_SHARE * len(peaks)))), scale)


if __name__ == "__main__":
    runtime.configure()
    build().save(networks.FILE)
