"""Measures `arm_net` as users train it: by `train --config=mmc_field`, on few records, or on one kind of modulation.

    python -m benchmarks.mmc_field [--model=MODEL] [--aeon=PYTHON] [PART ...]

The parts are records, which measures MODEL, few and transfer; by default, all. The peers in `few` need the Python of an
environment that has aeon. Every verdict comes from `diagnose`. No record is dropped, and "unknown" counts as wrong.
"""

import argparse
import dataclasses
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hvdc_jax as hj
from hvdc_jax.station.building import joined
from hvdc_jax.study.robustness import load_bands

_SEEDS = range(200, 205)  # Of 700 records each.
_FEW_SEEDS = (110, 111, 112)


def verdicts(model: hj.Model, data: hj.Dataset) -> pd.DataFrame:
    """The data's facts, and beside them what `diagnose` says, in columns that start with "said_"."""
    time = np.arange(data.signals.shape[1]) / data.sample_rate
    said = [model.diagnose(hj.Recording(time, record, data.channels, data.units)).to_dict() for record in data.signals]
    table = data.meta.join(pd.DataFrame(said).add_prefix("said_"))
    is_told_sag = (
        (data.labels == data.healthy) & table["event"].str.endswith("sag") & (table["said_label"] == "ac_fault")
    )
    return table.assign(label=data.labels, right=(table["said_label"] == data.labels) | is_told_sag)


def share(hits: Any) -> str:
    return f"{100 * np.mean(hits):.2f} % ({np.sum(hits)} of {len(hits)})"


def by_load(table: pd.DataFrame, column: str = "right") -> str:
    means = table[column].groupby(load_bands(table["load"]), observed=True).mean()
    return ", ".join(f"{band} pu {100 * mean:.2f}" for band, mean in means.items())


@functools.cache
def tested() -> tuple[pd.DataFrame, hj.Dataset]:
    """The facts of 3,500 test records, and the records."""
    parts = [hj.simulate("mmc_field", seed=seed, records_per_class=100) for seed in _SEEDS]
    data = joined(parts)
    return data.meta, data


def records(arguments: argparse.Namespace) -> None:
    if arguments.model:
        said = verdicts(hj.Model.load(arguments.model), tested()[1])
        faulty = said[said["label"] != "normal"]
        print(f"{arguments.model}: {share(said['right'])}; by load: {by_load(said)}")
        print(f"  arm and switch of the faults: {share(faulty['right'] & (faulty['said_switch'] == faulty['switch']))}")


def few(arguments: argparse.Namespace) -> None:
    (table, test), aeon = tested(), arguments.aeon
    draws = [hj.simulate("mmc_field", seed=seed, records_per_class=10) for seed in _FEW_SEEDS]
    hits: dict[str, list[Any]] = {"arm_net": [], "arm_net, labels alone": []}
    for data in draws:
        for name, own in zip(hits, (data, dataclasses.replace(data, meta=data.meta[[]])), strict=True):
            hits[name].append(verdicts(hj.train(own, "arm_net", progress=False), test)["right"])
    if aeon:
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, "splits.npz"), Path(folder, "predictions.npz")
            parts = {f"train_{k}": one.signals for k, one in enumerate(draws)}
            np.savez(files[0], test=test.signals, **parts, **{f"labels_{k}": one.labels for k, one in enumerate(draws)})
            subprocess.run([aeon, Path(__file__).with_name("aeon_peer.py"), *files], check=True)
            for name, predicted in np.load(files[1]).items():
                hits.setdefault(name.split("_")[0], []).append(predicted == test.labels)
    print(f"10 records a class, {len(draws)} draws, the same {len(test)} test records:")
    for name, own in hits.items():
        each = ", ".join(f"{100 * np.mean(one):.2f}" for one in own)
        print(f"  {name}: {100 * np.mean(own):.2f} % ({each}); {by_load(table.assign(right=np.mean(own, axis=0)))}")


def transfer(_: argparse.Namespace) -> None:
    table, test = tested()
    for seed, seen in enumerate(("nearest_level", "phase_shifted"), 140):
        trained = hj.train(hj.simulate("mmc_field", seed=seed, modulations=seen), "arm_net", progress=False)
        rows = (table["modulation"] != seen).to_numpy()
        said = verdicts(trained, test.select(rows)).assign(load=table["load"][rows].to_numpy())
        print(f"trained on {seen} alone, on the other: {share(said['right'])}; by load: {by_load(said)}")


PARTS = {part.__name__: part for part in (records, few, transfer)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--model", help="the folder that `train --config=mmc_field` wrote")
    parser.add_argument("--aeon", help="the Python of an environment that has aeon")
    arguments = parser.parse_args()
    hj.configure()
    for part in [PARTS[name] for name in arguments.parts]:
        part(arguments)


if __name__ == "__main__":
    main()
