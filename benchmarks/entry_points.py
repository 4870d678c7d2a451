"""Times each command and Python entry point on a user's own data, cold and warm, as the data grow.

    python -m benchmarks.entry_points [SHAPE ...]

Cold is the first call in a fresh process with an empty compilation cache. Warm is the second: in Python in the
same process, and for a command in a new process with the cache filled.
"""

import argparse
import functools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import hvdc_jax as hj

# Records, samples and channels.
SHAPES = {"small": (60, 1000, 3), "records": (600, 1000, 3), "length": (60, 10_000, 3), "wide": (30, 20_000, 40)}
_SWEEP = {"methods": ("rocket", "cnn"), "repeats": 2}
_COMMANDS = (
    "--help",
    "import --source=records --out=mine.h5 --overwrite",
    "inspect mine.h5",
    "train --data=mine.h5 --out=model --overwrite --method=rocket",
    "evaluate --model=model --data=mine.h5",
    "diagnose --model=model records/sag/1.csv",
    "export --model=model --out=model.onnx --overwrite",
    "sweep --data=mine.h5 --workdir=study --overwrite --config.methods=rocket,cnn --config.repeats=2",
    "report --workdir=study",
)


def write_records(folder: Path, records: int, samples: int, channels: int) -> None:
    """Noisy 50 Hz waves at 10 kHz. In two classes of three, one channel is weak or strong."""
    rng, seconds = np.random.default_rng(0), np.arange(samples) / 1e4
    for record in range(records):
        label, gain = (("normal", 1), ("sag", 0.7), ("swell", 1.3))[record % 3]
        waves = np.sin(2 * np.pi * (50 * seconds[:, None] + rng.random() - np.arange(channels) / 3))
        waves = waves * np.r_[gain, np.ones(channels - 1)] + rng.normal(0, 0.05, waves.shape)
        (folder / label).mkdir(parents=True, exist_ok=True)
        header = ",".join(["time", *(f"i{k}" for k in range(channels))])
        np.savetxt(folder / label / f"{record}.csv", np.c_[seconds, waves], "%.4f", ",", header=header, comments="")


def twice(call: Callable[[], object], times: dict[str, list[float]], name: str) -> object:
    for _ in range(2):
        started = time.perf_counter()
        result = call()
        times.setdefault(name, []).append(time.perf_counter() - started)
    return result


def in_python(folder: Path) -> dict[str, list[float]]:
    os.chdir(folder)
    hj.configure(cache=False)
    times: dict[str, list[float]] = {}
    recording = twice(lambda: hj.read_recording("records/sag/1.csv"), times, "hj.read_recording")
    data = twice(lambda: hj.import_recordings("records"), times, "hj.import_recordings")
    twice(lambda: data.save("own.h5", overwrite=True), times, "Dataset.save")
    twice(lambda: hj.Dataset.load("own.h5"), times, "Dataset.load")
    model = twice(lambda: hj.train(data, "rocket", progress=False), times, "hj.train")
    twice(lambda: model.save("own", overwrite=True), times, "Model.save")
    twice(lambda: hj.Model.load("own"), times, "Model.load")
    twice(lambda: model.predict(data.signals), times, "Model.predict, all")
    twice(lambda: model.diagnose(recording), times, "Model.diagnose")
    twice(lambda: hj.export(model, "own.onnx", overwrite=True), times, "hj.export")
    results = twice(
        lambda: hj.sweep(data, workdir="own_study", overwrite=True, progress=False, **_SWEEP), times, "hj.sweep"
    )
    twice(lambda: hj.write_report(results), times, "hj.write_report")
    return times


def as_commands(folder: Path) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}
    for number, line in enumerate(_COMMANDS):
        words = [sys.executable, "-m", "hvdc_jax.experiments.main", *line.split()]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / f"cache_{number}")}
        call = functools.partial(subprocess.run, words, cwd=folder, env=environment, capture_output=True, check=True)
        twice(call, times, f"hvdc-jax {line.split()[0]}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    print("Seconds, cold / warm, for records x samples x channels:")
    columns = {}
    for name in parser.parse_args().shapes:
        with tempfile.TemporaryDirectory() as folder:
            write_records(Path(folder, "records"), *SHAPES[name])
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                times = pool.submit(in_python, Path(folder)).result()
            times = as_commands(Path(folder)) | times
        columns[" x ".join(map(str, SHAPES[name]))] = {key: f"{a:.2f} / {b:.2f}" for key, (a, b) in times.items()}
    print(pd.DataFrame(columns).to_string())


if __name__ == "__main__":
    main()
