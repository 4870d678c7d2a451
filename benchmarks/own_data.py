"""How far a verdict can be trusted: calibration, false "unknown"s, broken records, and measured currents.

    python -m benchmarks.own_data [--motor=FOLDER]

Models train on one seed of a simulated plant and diagnose held-out records. FOLDER is the unzipped
Cropped_Signals_SF.zip of https://github.com/ibarram/ITSC.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import hvdc_jax as hj
from hvdc_jax.data.splits import folds
from hvdc_jax.decision.calibration import calibration_error


def broken(record: np.ndarray, sensors: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """The record with each kind of damage. A sensor that reads zero anyway cannot be broken."""
    level = np.sqrt(np.mean(record**2, axis=0))
    noise = level * rng.standard_normal(record.shape, np.float32)
    one = np.arange(record.shape[1]) == rng.choice(np.flatnonzero(sensors & (level > 0)))
    factor = rng.choice([1e3, 1e-3])
    yield "dead sensor", np.where(one, rng.choice([0, 0.003]) * noise, record)
    yield "reversed sensor", np.where(one, -record, record)
    yield "1000x, one channel", np.where(one, factor * record, record)
    yield "1000x, all channels", np.where(sensors, factor * record, record)
    yield "de-energised", rng.choice([0, 0.003]) * noise * sensors
    yield "noise", noise


def verdict_on(model: hj.Model, values: np.ndarray) -> hj.Verdict:
    time = np.arange(len(values)) / model.sample_rate
    return model.diagnose(hj.Recording(time, values, model.channels, model.units))


def trust(name: str, trials: Iterable[tuple[hj.Model, hj.Dataset]]) -> None:
    """Pools the verdicts of each model on its held-out records, and on broken copies of a seventh of them."""
    rng, verdicts, labels, caught = np.random.default_rng(0), [], [], {}
    for model, held_out in trials:
        verdicts += [verdict_on(model, record) for record in held_out.signals]
        labels += held_out.labels.tolist()
        sensors = np.array([not channel.startswith("SER") for channel in model.channels])
        for row in rng.choice(len(held_out), len(held_out) // 7):
            for kind, values in broken(held_out.signals[row], sensors, rng):
                caught.setdefault(kind, []).append(not verdict_on(model, values).known)
    right = np.array([verdict.label == label for verdict, label in zip(verdicts, labels, strict=True)])
    error = calibration_error(np.array([verdict.confidence for verdict in verdicts]), right)
    unknown = np.mean([not verdict.known for verdict in verdicts])
    print(f"{name}: {len(right)} records, accuracy {right.mean():.4f}")
    print(f"  calibration error {error:.4f}, unknown {unknown:.2%}")
    shares = ", ".join(f"{kind} {np.mean(flags):.0%}" for kind, flags in caught.items())
    print(f"  broken and unknown: {np.mean(list(caught.values())):.1%} ({shares})", flush=True)


def dc_filter() -> None:
    """Another seed of this plant differs in sensor errors only, so five folds hold out whole records."""
    data = hj.simulate("dc_filter_paper")
    for method, settings in {"blend": {}, "drncnn": {"decimation": 20}}.items():
        trials = (
            (hj.train(data.select(train), method, settings=settings, progress=False), data.select(test))
            for train, test in folds(data, 5, seed=0)
        )
        trust(f"DC filter, {method}", trials)


def motor(folder: str, method: str, seeds: int) -> None:
    """Leaves one repetition out, and counts "unknown" as wrong."""
    data = hj.import_recordings(folder, sample_rate=1000)
    repetition = np.array([Path(file).stem[-3:] for file in data.meta["file"]])
    scores = []
    for seed in range(seeds):
        right = []
        for left_out in np.unique(repetition):
            model = hj.train(data.select(repetition != left_out), method, seed, progress=False)
            rows = np.flatnonzero(repetition == left_out)
            right += [verdict_on(model, data.signals[row]).label == data.labels[row] for row in rows]
        scores.append(np.mean(right))
    print(f"motor, {method}: mean {np.mean(scores):.3f}; by seed {np.round(scores, 3).tolist()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--motor")
    arguments = parser.parse_args()
    hj.configure()
    if arguments.motor:
        motor(arguments.motor, "blend", seeds=5)
        motor(arguments.motor, "drncnn", seeds=1)
    mmc, new = hj.simulate("mmc_paper"), hj.simulate("mmc_paper", seed=2)
    trust("MMC, blend", [(hj.train(mmc, progress=False), new)])
    trust("MMC, blend, 10 records a class", [(hj.train(mmc.select(np.arange(70)), progress=False), new)])
    trust("MMC, cnn", [(hj.train(mmc, "cnn", progress=False), new)])
    dc_filter()


if __name__ == "__main__":
    main()
