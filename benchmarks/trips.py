"""Scores the sequence of events against the simulator's own account, through `diagnose` with the model that ships.

    python -m benchmarks.trips [--seed=2100] [--share=1.0]

The measures were tuned on seeds 10 to 12 and 2000 to 2002 of three of these stations. No record is dropped.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import ARM_LABELS

# Outside events of each station. They follow a third as many records of open switches and of healthy running.
STATIONS = {"bench": 576, "paper_link": 576, "medium_voltage_60hz": 576, "medium_voltage_50hz": 576, "cigre_dcs1": 48}
RECORDER = {"sample_interval": 1e-4, "sample_rate": 1e4, "terminal_voltages": True}
CONTROL = {"step": 25e-6, "control": {"period": 50e-6}, "settling_time": 0.1}
_RECORDS = {"duration": 0.26, "earliest_onset": 0.05, "latest_onset": 0.11, "unearthed_share": 0.5, "trip_share": 0.5}
_CHANNELS = {"all 13": slice(None), "six arms": slice(3, 9)}
_GAINS = {"stuck": (0, 0), "reversed": (-1, -1), "wrong_gain": (0.3, 0.8)}
_IN_TIME = 0.005


def simulated(name: str, events: int, seed: int) -> hj.Dataset:
    labels, controls = ("normal",) * 2 + ARM_LABELS, ("vector", "energy", "open_loop")
    per_class = max(events // 3 // len(labels), 1)
    shares = {"records_per_class": per_class, "outside_share": events / per_class / len(labels), "disturbed_share": 0.0}
    station = hj.Station.load(name)
    return station.simulate(seed=seed, labels=labels, controls=controls, **shares, **RECORDER, **CONTROL, **_RECORDS)


def recording(data: hj.Dataset, values: np.ndarray, channels: slice) -> hj.Recording:
    time = np.arange(len(values)) / data.sample_rate
    return hj.Recording(time, values[:, channels], data.channels[channels], data.units[channels])


def case_of(facts: pd.Series, label: str) -> str:
    """What the simulator did at the recorded terminal."""
    if facts["event"] == "dc_pole_fault":
        return f"dc_fault, {facts['dc_fault']}"
    if facts["event"] == "blocking":
        return "blocking" if abs(facts["block_time"] - facts["event_time"]) < 1e-3 else "far end blocks"
    if facts["event"] == "ac_ground_fault":
        return "ac_fault"
    trips = bool(facts["block_time"] > 0)
    return ("healthy" if label == "normal" else "open switch") + ", then a trip" * trips


def marks(facts: pd.Series, label: str, verdict: hj.Verdict, has_voltages: bool) -> dict[str, object]:
    case, first = case_of(facts, label), verdict.findings[0] if verdict.findings else None
    kinds = [str(one.details.get("stage", one.kind)) for one in verdict.findings]
    row: dict[str, object] = {"case": case}
    if label == "normal":
        row["arm blamed"] = "open_switch" in kinds
    if case.startswith(("ac_fault", "dc_fault", "blocking")):
        row["kind"] = verdict.label == case.partition(",")[0]
        row["start"] = row["kind"] and abs(first.time - facts["event_time"]) <= _IN_TIME
    if case == "ac_fault":
        row["phases"] = row["kind"] and first.phases == facts["sag_phases"]
        row["end"] = row["kind"] and abs(first.details.get("end", np.inf) - facts["sag_end"]) <= _IN_TIME
        row["depth"] = row["kind"] and abs(first.details.get("retained", np.inf) - facts["sag_retained"]) <= 0.02
    elif case.startswith("dc_fault"):
        row["poles"] = row["kind"] and first.details["poles"] == facts["dc_fault"]
    elif case.endswith("trip"):
        stages = ["blocked", "de_energised"] if has_voltages else ["blocked"]
        row["order"] = kinds == ["open_switch"] * (label != "normal") + stages
        row["arm"] = verdict.label == label if label != "normal" else np.nan
        row["order, if the arm is named"] = row["order"] if verdict.label == label else np.nan
    elif case != "blocking":
        row["other event told"] = bool(set(kinds) - {"open_switch"})
    return row


def failed_sensors(model: hj.Model, data: hj.Dataset, channels: slice, seed: int) -> Iterator[dict[str, object]]:
    """Each healthy record twice for each failure, in a current or a phase voltage."""
    generator = np.random.default_rng(seed)
    rows = [row for row, facts in data.meta.iterrows() if case_of(facts, data.labels[row]) == "healthy"]
    for row in rows * 2:
        for failure, gains in _GAINS.items():
            values, first = data.signals[row].copy(), int(generator.uniform(0.05, 0.15) * data.sample_rate)
            column = generator.choice(np.arange(12)[channels])
            values[first:, column] = (
                generator.uniform(*gains) * values[first:, column] if any(gains) else values[first, column]
            )
            verdict = model.diagnose(recording(data, values, channels))
            told = verdict.details if verdict.label == "sensor" else {}
            yield {
                "case": f"sensor of a {'current' if column < 9 else 'voltage'}",
                "kind": bool(told),
                "start": bool(told) and abs(verdict.findings[0].time - first / data.sample_rate) <= _IN_TIME,
                "channel and failure": (told.get("channel"), told.get("failure")) == (data.channels[column], failure),
                "arm blamed": any(one.kind == "open_switch" for one in verdict.findings),
            }


def scored(name: str, data: hj.Dataset, seed: int) -> Iterator[dict[str, object]]:
    model = hj.Station.load(name).model()
    for group, channels in _CHANNELS.items():
        where = {"station": name, "channels": group}
        for row, facts in data.meta.iterrows():
            verdict = model.diagnose(recording(data, data.signals[row], channels))
            yield where | marks(facts, data.labels[row], verdict, "Va" in data.channels[channels])
        yield from (where | one for one in failed_sensors(model, data, channels, seed))


def show(table: pd.DataFrame) -> None:
    """In per cent, and the arms blamed as a count."""
    table = table.astype(dict.fromkeys(table.columns.drop(["station", "channels", "case"]), float))
    events = table[table["case"].str.match("ac_fault|dc_fault|blocking|far end")]
    for rows, by in (table, "case"), (events.assign(case="outside events"), "case"), (events, "station"):
        groups = rows.groupby(["channels", by])
        summary = 100 * groups.mean(numeric_only=True).dropna(axis="columns", how="all")
        counts = {"arm blamed": groups["arm blamed"].sum(), "records": groups.size()}
        print(summary.assign(**counts).round(1).to_string(na_rep=""), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=2100, help="of the first station; the others count on")
    parser.add_argument("--share", type=float, default=1.0, help="of the records, for a quicker look")
    flags = parser.parse_args()
    hj.configure()
    rows = []
    for seed, (name, events) in enumerate(STATIONS.items(), flags.seed):
        rows += scored(name, simulated(name, round(flags.share * events), seed), seed)
    show(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
