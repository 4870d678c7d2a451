"""The default method beside aeon: its accuracy against MultiRocket-Hydra's, and its speed against MiniRocket's.

    python -m benchmarks.default_method speed --aeon=PYTHON
    python -m benchmarks.default_method accuracy --aeon=PYTHON --ucr=FOLDER [--sets=development]

PYTHON is an interpreter that has aeon and PyTorch. FOLDER is the UCR archive of 2018, with NAME/NAME_TRAIN.tsv in it.
aeon's predictions are kept there, since they take the longest.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import hvdc_jax as hj

# The archive's smaller sets of equal length, dealt out in alphabetical order before the method was designed.
SETS = {
    "development": "ACSF1 ArrowHead CBF Chinatown CricketX ECGFiveDays FaceFour Fish Ham Herring InsectEPGRegularTrain"
    " LargeKitchenAppliances Lightning7 MedicalImages Plane RefrigerationDevices ShapeletSim SmoothSubspace"
    " SonyAIBORobotSurface2 SyntheticControl ToeSegmentation2 UMD Worms",
    "held_back": "Adiac BME Car Computers ECG200 Earthquakes FiftyWords GunPoint Haptics HouseTwenty ItalyPowerDemand"
    " Lightning2 Meat OSULeaf PowerCons ScreenType SmallKitchenAppliances SonyAIBORobotSurface1 SwedishLeaf"
    " ToeSegmentation1 Trace WordSynonyms",
}
SHAPES = ((60, 150, 1), (60, 1000, 3), (600, 1000, 3), (60, 10_000, 3))
_RUNS = 4  # The first compiles, on both sides, and the best of the others counts.


def peer(
    python: str, name: str, target: Path, train: np.ndarray, labels: np.ndarray, test: np.ndarray, runs: int
) -> np.ndarray:
    """Writes aeon's predictions to `target`, and gives the [run, 4] seconds that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        copies = {f"{kind}_{k}": x for k in range(runs) for kind, x in (("train", train), ("labels", labels))}
        np.savez(source := Path(folder, "splits.npz"), test=test, **copies)
        command = [python, Path(__file__).with_name("aeon_peer.py"), source, target, name]
        return np.loadtxt(subprocess.check_output(command, text=True).splitlines(), ndmin=2)


def read(archive: Path, name: str) -> list[np.ndarray]:
    """Training signals and labels, and then the test's."""
    tables = (np.loadtxt(archive / name / f"{name}_{side}.tsv") for side in ("TRAIN", "TEST"))
    return [part for table in tables for part in (table[:, 1:, None], table[:, 0].astype(int))]


def accuracy(python: str, archive: Path, names: list[str]) -> None:
    """On the archive's own split, with one seed and no settings on either side."""
    rows = []
    for name in names:
        train, labels, test, truth = read(archive, name)
        if not (kept := archive / name / "aeon.npz").exists():
            peer(python, "MultiRocketHydra", kept, train, labels, test, runs=1)
        ours = hj.train(hj.Dataset.from_arrays(train, labels, 1, regression=False), progress=False).predict(test)
        rows.append([100 * np.mean(given == truth) for given in (ours, np.load(kept)["MultiRocketHydra_0"])])
        print(f"{name:24}{rows[-1][0]:7.2f}{rows[-1][1]:7.2f}", flush=True)
    gaps = np.subtract(*np.transpose(rows))
    print(f"{'mean: ours, aeon':24}" + "".join(f"{mean:7.2f}" for mean in np.mean(rows, axis=0)))
    print(f"{np.sum(gaps > 0)} won, {np.sum(gaps < 0)} lost; standard error {gaps.std(ddof=1) / len(gaps) ** 0.5:.2f}")


def speed(python: str, records: int, samples: int, channels: int) -> None:
    """Ours is all of `train`, from arrays: calibration and the checks behind "unknown" are on the clock."""
    rng, targets = np.random.default_rng(0), np.arange(records) % 3
    angles = np.arange(samples)[:, None] * np.pi / 10 + np.arange(channels) * 2.1 + rng.uniform(0, 7, (records, 1, 1))
    signals = np.float32((1 - 0.2 * targets[:, None, None]) * np.sin(angles) + rng.normal(0, 0.05, angles.shape))
    labels = np.array(["normal", "sag", "deep_sag"])[targets]
    with tempfile.TemporaryDirectory() as folder:
        theirs = peer(python, "MiniRocket", Path(folder, "out.npz"), signals, labels, signals, _RUNS)[1:].min(axis=0)

    def train() -> hj.Model:
        return hj.train(hj.Dataset.from_arrays(signals, labels, 1000), progress=False)

    model = train()
    ours = np.concatenate([least_seconds(train), least_seconds(lambda: model.predict(signals))])
    names = ("train", "train, processor", "predict", "predict, processor")
    for name, own, other in zip(names, ours, theirs, strict=True):
        print(f"{records} x {samples} x {channels}, {name}: {own:.3f} s against {other:.3f} s, {other / own:.1f}x")


def least_seconds(work: Callable[[], object]) -> np.ndarray:
    """On the clock, and of the processor."""
    marks = [(time.perf_counter(), time.process_time())]
    for _ in range(_RUNS):
        work()
        marks.append((time.perf_counter(), time.process_time()))
    return np.diff(marks, axis=0)[1:].min(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", choices=("speed", "accuracy"))
    parser.add_argument("--aeon", required=True)
    parser.add_argument("--ucr", type=Path)
    parser.add_argument("--sets", choices=SETS, default="held_back")
    arguments = parser.parse_args()
    hj.configure()
    if arguments.work == "speed":
        for shape in SHAPES:
            speed(arguments.aeon, *shape)
    elif arguments.ucr:
        accuracy(arguments.aeon, arguments.ucr, SETS[arguments.sets].split())
    else:
        parser.error("accuracy needs --ucr")


if __name__ == "__main__":
    main()
