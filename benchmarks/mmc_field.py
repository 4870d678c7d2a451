"""Measures a model from `train --config=mmc_field` on seeds that neither training nor tuning has used.

    python -m benchmarks.mmc_field --model=MODEL [--aeon=PYTHON] [PART ...]

The parts are records, few, hour, outside, transfer and second; by default, all. `few` needs the Python of an
environment that has aeon. Every verdict comes from `diagnose` or a `Monitor`. No record is dropped, and "unknown"
counts as wrong.
"""

import argparse
import collections
import dataclasses
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hvdc_jax as hj
from benchmarks import second_mmc
from hvdc_jax.study.robustness import load_bands

_SEEDS = range(200, 205)  # Of 700 records each.
_THRESHOLDS = (1.0, 0.5)  # Shares of the model's own.
_FEW_SEEDS = (110, 111, 112)


def verdicts(model: hj.Model, data: hj.Dataset) -> pd.DataFrame:
    """The data's facts, and beside them what `diagnose` says, in columns that start with "said_"."""
    time = np.arange(data.signals.shape[1]) / data.sample_rate
    said = [model.diagnose(hj.Recording(time, record, data.channels, data.units)).to_dict() for record in data.signals]
    table = data.meta.join(pd.DataFrame(said).add_prefix("said_"))
    return table.assign(label=data.labels, right=table["said_label"] == data.labels)


def alarms(model: hj.Model, data: hj.Dataset, share: float = 1.0) -> list[list[Any]]:
    """At this share of the model's own threshold."""
    watcher = hj.Monitor(model, data.sample_rate, share * model.rule.threshold)
    return [watcher.step(watcher.start(), record[:, :9])[1] for record in data.signals]


def share(hits: Any) -> str:
    return f"{100 * np.mean(hits):.2f} % ({np.sum(hits)} of {len(hits)})"


def by_load(table: pd.DataFrame, column: str = "right") -> str:
    means = table[column].groupby(load_bands(table["load"]), observed=True).mean()
    return ", ".join(f"{band} pu {100 * mean:.2f}" for band, mean in means.items())


@functools.cache
def tested(model: hj.Model) -> tuple[pd.DataFrame, hj.Dataset]:
    """Verdicts and first alarms on 3,500 records at 50 kHz, and those records' currents at the model's rate."""
    tables, currents = [], []
    for seed in _SEEDS:
        data = hj.simulate("mmc_field", seed=seed, records_per_class=100, sample_rate=5e4, capacitor_voltages=True)
        tables.append(verdicts(model, data))
        for part in _THRESHOLDS:
            first = [next((vars(one) for one in own if not one.reason), {}) for own in alarms(model, data, part)]
            tables[-1] = tables[-1].join(pd.DataFrame(first).add_prefix(f"alarm_{part}_"))
        nine = hj.Dataset.from_arrays(data.signals[..., :9], data.labels, data.sample_rate, data.channels[:9], "kA")
        currents.append(nine.resampled(model.sample_rate))
    table, signals = pd.concat(tables, ignore_index=True), np.concatenate([one.signals for one in currents])
    return table, hj.Dataset.from_arrays(signals, table["label"], model.sample_rate, currents[0].channels, "kA")


def records(model: hj.Model, _: Any) -> None:
    table = tested(model)[0]
    faults = table[table["label"] != "normal"].copy()
    print(f"7 classes: {share(table['right'])}; unknown: {(table['said_label'] == 'unknown').sum()}")
    print(f"  by load: {by_load(table)}")
    print(f"  healthy: {share(table['right'][table['label'] == 'normal'])}")
    print(f"  by balancing: {(100 * table.groupby(['modulation', 'balancing'])['right'].mean()).round(2).to_dict()}")
    lag = (faults["first_exposure"] - faults["onset"]).fillna(np.inf)
    print(f"  faults never exposed: {np.isinf(lag).sum()}; exposed over 20 ms after onset: {(lag > 0.02).sum()}")
    print(f"  faults missed: {(faults['said_label'] == 'normal').sum()}; errors in all: {(~table['right']).sum()}")
    for name in "switch", "submodule":
        faults["hit"] = faults["right"] & (faults[f"said_{name}"] == faults[name])
        hits = faults["hit"]
        print(f"{name}, of all faults: {share(hits)}; where the arm is right: {share(hits[faults['right']])}")
        print(f"  by load: {by_load(faults, 'hit')}")
    sure = faults["said_submodule_confidence"] >= 0.9
    print(f"  confidence 0.9 or more: {share(sure)}, and of those right {share(faults['hit'][sure])}")
    error = 1e3 * (faults["said_onset"] - faults["onset"]).abs()[faults["right"]]
    print(f"onset error: median {error.median():.1f} ms, 95th percentile {error.quantile(0.95):.1f} ms")
    for part in _THRESHOLDS:
        label, time = faults[f"alarm_{part}_label"], faults[f"alarm_{part}_time"]
        named = (label == faults["label"]) & (time >= faults["first_exposure"])
        delay = 1e3 * (time - faults["first_exposure"]).where(named, np.inf)
        faults["prompt"] = named & (time - faults["onset"] <= 0.02)
        print(f"stream, threshold {part * model.rule.threshold:.1f}: median {delay.median():.2f} ms from exposure")
        print(f"  within 20 ms of onset: {share(faults['prompt'])}; by load: {by_load(faults, 'prompt')}")
        print(f"  named at all: {share(named)}; a wrong first alarm: {(label.notna() & ~named).sum()}")
    exact = hj.simulate("mmc_field", seed=206, records_per_class=100, capacitor_voltages=True, voltage_noise=0.0)
    exact = verdicts(model, exact.select(exact.labels != "normal"))
    hits = exact["right"] & (exact["said_submodule"] == exact["submodule"])
    print(f"submodule, with no noise on the voltages: {share(hits)}")
    plain = hj.simulate("mmc_field", seed=205, records_per_class=100, sample_interval=2e-4)
    print(f"a 5 kHz recorder with no filter and all the noise: {share(verdicts(model, plain)['right'])}")


def few(model: hj.Model, aeon: str | None) -> None:
    table, test = tested(model)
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


def hour(model: hj.Model, _: Any) -> None:
    data = hj.simulate(
        "mmc_field", seed=120, labels="normal", records_per_class=120, duration=30.0, disturbed_share=1.0,
        sample_interval=1e-4, sample_rate=1e4,
    )  # fmt: skip
    print("120 stations x 30 s, with a disturbance every 2 s:")
    for part in _THRESHOLDS:
        raised = alarms(model, data, part)
        false = [sum(not alarm.reason for alarm in own) for own in raised]
        notices = collections.Counter(alarm.reason for own in raised for alarm in own if alarm.reason)
        print(f"  threshold {part * model.rule.threshold:.1f}: {sum(false)} false alarms", end="")
        print(f" at {np.count_nonzero(false)} stations; notices {dict(notices)}")


def outside(model: hj.Model, _: Any) -> None:
    data = hj.simulate(
        "mmc_field", seed=230, labels="normal", records_per_class=1, outside_share=900.0, sample_rate=5e4
    )
    data = data.select(np.arange(1, len(data)))
    table = verdicts(model, data).assign(quiet=[all(alarm.reason for alarm in own) for own in alarms(model, data)])
    table["blameless"] = table["said_label"].isin(["normal", "unknown"])
    print(f"outside events, no arm blamed: monitor {share(table['quiet'])}, diagnose {share(table['blameless'])}")
    print(table.groupby("event")[["quiet", "blameless", "right"]].mean().rename(columns={"right": "said normal"}))


def transfer(model: hj.Model, _: Any) -> None:
    table, test = tested(model)
    for seed, seen in enumerate(("nearest_level", "phase_shifted"), 140):
        trained = hj.train(hj.simulate("mmc_field", seed=seed, modulations=seen), "arm_net", progress=False)
        rows = (table["modulation"] != seen).to_numpy()
        said = verdicts(trained, test.select(rows)).assign(load=table["load"][rows].to_numpy())
        print(f"trained on {seen} alone, on the other: {share(said['right'])}; by load: {by_load(said)}")


def second(model: hj.Model, _: Any) -> None:
    for seed, controller in enumerate(second_mmc.CONTROLLERS, 150):
        signals, labels, switches = second_mmc.simulate(controller, 30, seed)
        table = verdicts(
            model, hj.Dataset.from_arrays(signals, labels, second_mmc.SAMPLE_RATE, second_mmc.CHANNELS, "kA")
        )
        named = (table["said_switch"] == switches)[labels != "normal"]
        print(f"second simulator, {controller}: {share(table['right'])}; switch {share(named)}")


PARTS = {part.__name__: part for part in (records, few, hour, outside, transfer, second)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--model", required=True)
    parser.add_argument("--aeon", help="the Python of an environment that has aeon")
    arguments = parser.parse_args()
    hj.configure()
    model = hj.Model.load(arguments.model)
    for part in [PARTS[name] for name in arguments.parts]:
        part(model, arguments.aeon)


if __name__ == "__main__":
    main()
