"""Diagnosis at the valve and capacitance, on fresh seeds.

    python -m benchmarks.valves [--scale=1] [--seed=11] [--sizes 4 24 200 264 400] [--second]

Each record has up to three failed sub-modules, or none. It goes through `diagnose` with its commands, with them a
sample early or late, with voltages alone and with summaries alone, and through `Monitor` and `condition`. `--second`
takes the tests' second simulator, whose controller is not told of a bypass.
"""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import ARM_LABELS, fault_column, is_command, submodule_of
from tests.valve import arms

# By size: the station, its spares, its control period, and the records of a batch and the batches.
CONVERTERS = {
    4: (hj.Station("10 kW", 750, 400, 50, 4), 0, 100e-6, 63, 6),
    24: (hj.Station("50 MVA", "60 kV", "33 kV", 60, 24), 2, 50e-6, 63, 4),
    200: (hj.Station.load("cigre_dcs1"), 0, 100e-6, 14, 6),
    264: (hj.Station.load("zhangbei"), 21, 100e-6, 14, 6),
    400: (hj.Station.load("inelfe_like"), 0, 100e-6, 14, 6),
}
KINDS = {"T1": "open_switch", "T2": "open_switch", "bypass": "bypass"}
FACTS = ("arm", "submodule", "kind", "switch", "stray_charge", "first_exposure")


class Case(NamedTuple):
    station: hj.Station
    recording: hj.Recording
    faults: list[dict]
    capacitance: np.ndarray


def of_our_plant(size: int, seed: int, scale: float, duration: float = 0.3) -> Iterator[Case]:
    station, spares, period, records, batches = CONVERTERS[size]
    timing = {"control": {"period": period}, "sample_interval": period, "duration": duration}
    for batch in range(max(round(batches * scale), 1)):
        own = {"seed": 1000 * (1000 * seed + size) + batch, "records_per_class": records // 7}
        scenario = station.scenario("mmc_valve", circuit={"spares": spares}, **timing, **own)
        data = scenario.simulate()
        for row, facts in data.meta.assign(arm=data.labels).iterrows():
            faults = [{name: facts[fault_column(name, number)] for name in FACTS} for number in (1, 2, 3)]
            time = np.arange(data.signals.shape[1]) / data.sample_rate
            recording = hj.Recording(time, data.signals[row], data.channels, data.units)
            yield Case(station, recording, [one for one in faults if one["kind"] != "none"], scenario.capacitances(row))


def of_second_simulator(size: int, seed: int, scale: float, duration: float = 0.3) -> Iterator[Case]:
    rng, station = np.random.default_rng([seed, size]), arms.station(size)
    for _ in range(round(60 * scale)):
        places = [divmod(int(place), size) for place in rng.choice(6 * size, rng.integers(4), replace=False)]
        kinds = rng.choice(list(KINDS), len(places), p=[0.35, 0.35, 0.3])
        faults = [(arm, k + 1, kind, rng.uniform(0.03, 0.2)) for (arm, k), kind in zip(places, kinds, strict=True)]
        load, band = rng.uniform(0.3, 1) * rng.choice([-1, 1]), np.exp(rng.uniform(np.log(0.005), np.log(0.08)))
        valve = arms.simulate(station, faults, rng.integers(2**30), load, band, duration)
        rows = [
            (ARM_LABELS[at[0]], at[1] + 1, KINDS[kind], kind, valve.stray[at], valve.first_exposure[at])
            for at, kind in zip(places, kinds, strict=True)
        ]
        yield Case(station, valve.recording, [dict(zip(FACTS, row, strict=True)) for row in rows], valve.capacitance)


def views(recording: hj.Recording, shift: int) -> Iterator[tuple[str, hj.Recording]]:
    commands = np.array([is_command(name) for name in recording.channels])
    shifted = recording.values.copy()
    shifted[:, commands] = np.roll(shifted[:, commands], shift, axis=0)
    yield "commands", recording
    yield "a sample off", dataclasses.replace(recording, values=shifted)
    yield "voltages", arms.without_commands(recording)
    has_summaries = "vap_max" in recording.channels
    yield (
        "summaries",
        arms.only(recording, lambda name: not submodule_of(name)) if has_summaries else arms.summarised(recording),
    )


def marks(case: Case, verdict: hj.Verdict, by_arm: bool) -> tuple[list[dict], dict]:
    """How each fault was told, and the record as a whole."""

    def place(arm: object, number: object) -> tuple:
        return (arm,) if by_arm else (arm, number)

    rows = []
    for fault in case.faults:
        own = [
            one for one in verdict.findings if place(one.arm, one.submodule) == place(fault["arm"], fault["submodule"])
        ]
        switches = [one.switch for one in own if one.kind == "open_switch"]
        is_open = fault["kind"] == "open_switch"
        is_right = (
            bool(switches) and (by_arm or switches == [fault["switch"]])
            if is_open
            else any(one.kind == "bypass" for one in own)
        )
        rows.append(fault | {"right": is_right, "called open": bool(switches), "cleared": verdict.label == "normal"})
    faulty = {place(fault["arm"], fault["submodule"]) for fault in case.faults}
    named = [one for one in verdict.findings if one.arm and one.kind in ("open_switch", "bypass", "sensor")]
    blamed = any(place(one.arm, one.submodule) not in faulty for one in named if by_arm or one.submodule)
    arm_blamed = any(one.arm not in {fault["arm"] for fault in case.faults} for one in named)
    return rows, {"blamed": blamed, "arm blamed": arm_blamed, "healthy": not faulty, "unknown": not verdict.known}


def delays(model: hj.Model, case: Case) -> Iterator[float]:
    """In ms from first exposure, of each exposed open switch. Infinite if the stream never names it."""
    monitor = hj.Monitor(model, round(1 / case.recording.time[1]), channels=case.recording.channels)
    in_kiloamperes = np.where(np.array(case.recording.units) == "A", np.float32(1e-3), 1)
    _, alarms = monitor.step(monitor.start(), case.recording.values * in_kiloamperes)
    named = {(alarm.arm, alarm.submodule, alarm.switch): alarm.time for alarm in alarms}
    for fault in case.faults:
        if fault["kind"] == "open_switch" and np.isfinite(fault["first_exposure"]):
            yield 1e3 * (
                named.get((fault["arm"], fault["submodule"], fault["switch"]), np.inf) - fault["first_exposure"]
            )


def diagnosis(cases: Iterator[Case]) -> tuple[pd.DataFrame, pd.DataFrame, list[float]]:
    faults, records, waits, model = [], [], [], None
    for number, case in enumerate(cases):
        model = model or case.station.model()
        for view, recording in views(case.recording, shift=(-1) ** number):
            rows, whole = marks(case, model.diagnose(recording), by_arm=view == "summaries")
            faults += [row | {"view": view, "record": number} for row in rows]
            records.append(whole | {"view": view, "record": number})
        waits += delays(model, case)
    return pd.DataFrame(faults), pd.DataFrame(records), waits


def summary(faults: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    opened, bypasses = faults[faults["kind"] == "open_switch"], faults[faults["kind"] == "bypass"]
    shares = {
        "open, stray > 2 %": (opened[opened["stray_charge"] > 0.02], "right"),
        "open, stray > 10 %": (opened[opened["stray_charge"] > 0.1], "right"),
        "T1, stray > 10 %": (opened[(opened["stray_charge"] > 0.1) & (opened["switch"] == "T1")], "right"),
        "all open switches": (opened, "right"),
        "open, but `normal`": (opened, "cleared"),
        "bypasses named": (bypasses, "right"),
        "bypasses called open": (bypasses, "called open"),
        "shorts named": (faults[faults["kind"] == "short"], "right"),
        "records that blame a sound one": (records, "blamed"),
        "records that blame a sound arm": (records, "arm blamed"),
        "healthy records `unknown`": (records[records["healthy"]], "unknown"),
    }
    counts = {name: rows.groupby("view")[column].agg(["sum", "count"]) for name, (rows, column) in shares.items()}
    texts = {name: one["sum"].astype(str) + " / " + one["count"].astype(str) for name, one in counts.items()}
    return pd.DataFrame(texts).T


def capacitance(cases: Iterator[Case]) -> str:
    errors, held, count = [], [], 0
    for case in cases:
        table = hj.condition(case.station, case.recording).table
        count, table = count + len(table), table.dropna(subset="capacitance")
        true = case.capacitance[table["arm"].map(ARM_LABELS.index).to_numpy(int), table["submodule"] - 1]
        errors += list(abs(table["capacitance"] / true - 1))
        held += list((table["low"] <= true) & (true <= table["high"]))
    return (
        f"capacitance of {len(errors)} of {count}: {np.sum(np.less(errors, 0.01)) / count:.2%} of all within 1 %,"
        f" median error {np.median(errors):.2%}, intervals hold {np.mean(held):.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="of the count of records")
    parser.add_argument("--seed", type=int, default=11, help="the rules were tuned on lower seeds")
    parser.add_argument("--sizes", type=int, nargs="+", default=list(CONVERTERS))
    parser.add_argument("--second", action="store_true")
    flags = parser.parse_args()
    hj.configure()
    cases, all_faults, all_records = of_second_simulator if flags.second else of_our_plant, [], []
    for size in flags.sizes:
        faults, records, waits = diagnosis(cases(size, flags.seed, flags.scale))
        print(f"\n{size} sub-modules\n{summary(faults, records).to_string()}")
        print(f"stream: median {np.median(waits):.2f} ms from exposure, {np.isinf(waits).sum()} of {len(waits)} never")
        print(capacitance(cases(size, flags.seed + 1, flags.scale / 5, duration=0.5)), flush=True)
        all_faults.append(faults)
        all_records.append(records)
    print(f"\nAll sizes\n{summary(pd.concat(all_faults), pd.concat(all_records)).to_string()}")


if __name__ == "__main__":
    main()
