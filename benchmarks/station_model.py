"""Measures the model that ships, on seeds and counts of sub-modules that made no part of it.

    python -m benchmarks.station_model [PART ...]

The parts are records, mistold, hours, outside and second; by default, all. Every verdict comes from `diagnose` or a
`Monitor` on a 10 kHz recording. No record is dropped, and "unknown" counts as wrong.
"""

import argparse
import collections
import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

import hvdc_jax as hj
from benchmarks import second_mmc
from hvdc_jax.data.mmc_names import CURRENTS, LABELS
from hvdc_jax.decision.calibration import calibration_error

_RECORDER = {"sample_interval": 1e-4, "sample_rate": 1e4}
_CONTROL = {"step": 25e-6, "control": {"period": 50e-6}, "settling_time": 0.15}
_MIXED = {"multiple_fault_share": 0.2, "older_fault_share": 0.15}
_PER_CLASS = 64
_EXCHANGED = [0, 2, 1, 3, 5, 4, 6, 8, 7]


def station(submodules: int, frequency: int) -> hj.Station:
    """A bench, a medium-voltage converter or a link, as befits the count."""
    name = {4: "bench", 9: "paper_link", 24: "medium_voltage_50hz"}.get(submodules, "inelfe_like")
    base = hj.Station.load(name)
    reactors = {
        key: getattr(base, key) * base.frequency / frequency for key in ("arm_inductance", "transformer_inductance")
    }
    capacitance = base.capacitance * submodules / base.submodules
    return dataclasses.replace(base, submodules=submodules, frequency=frequency, capacitance=capacitance, **reactors)


@functools.cache
def simulated(submodules: int, frequency: int, per_class: int = _PER_CLASS) -> hj.Dataset:
    seed = 11_000 + submodules + frequency
    return station(submodules, frequency).simulate(
        seed=seed, records_per_class=per_class, **_RECORDER, **_CONTROL, **_MIXED
    )


def left_out() -> Iterator[tuple[int, int]]:
    return ((submodules, frequency) for submodules in (4, 9, 24) for frequency in (50, 60))


def verdicts(model: hj.Model, data: hj.Dataset, first: int = 0) -> pd.DataFrame:
    """The data's facts, and beside them what `diagnose` says from the channels from `first` on."""
    time = np.arange(data.signals.shape[1]) / data.sample_rate
    said = [
        model.diagnose(hj.Recording(time, record[:, first:], data.channels[first:], data.units[first:]))
        for record in data.signals
    ]
    return data.meta.assign(
        label=data.labels,
        said=[one.label for one in said],
        confidence=[one.confidence for one in said],
        said_switch=[one.details.get("switch") for one in said],
        said_arms=[{finding.arm for finding in one.findings if finding.kind == "open_switch"} for one in said],
    )


def alarms(model: hj.Model, data: hj.Dataset) -> list[list]:
    watcher = hj.Monitor(model, data.sample_rate)
    return [watcher.step(watcher.start(), record)[1] for record in data.signals]


def share(hits: pd.Series | np.ndarray) -> str:
    return f"{100 * np.mean(hits):.2f} % of {len(hits)}"


def records() -> None:
    parts = []
    for size, frequency in left_out():
        model, data = station(size, frequency).model(), simulated(size, frequency)
        first = [
            next(((one.label, one.time) for one in own if not one.reason), (None, np.inf))
            for own in alarms(model, data)
        ]
        streamed = pd.DataFrame(first, columns=["alarm", "alarm_time"])
        parts += [
            verdicts(model, data, 9 - count).join(streamed).assign(size=size, hertz=frequency, currents=count)
            for count in (9, 6)
        ]
    table = pd.concat(parts, ignore_index=True)
    faults = table[table["label"] != "normal"]
    single = faults[faults["arm_2"] == "none"]
    single = single.assign(right=(single["said"] == single["label"]) & (single["said_switch"] == single["switch"]))
    exposed = single[single["first_exposure"].notna()]
    print("arm and switch, % of the exposed single faults:")
    print((100 * exposed.pivot_table("right", ["size", "hertz"], "currents", margins=True)).round(2))
    for count in 9, 6:
        print(f"{count} currents:")
        _print_figures(table[table["currents"] == count], single[single["currents"] == count])
    streamed = exposed[exposed["currents"] == 9]
    delay = (streamed["alarm_time"] - streamed["first_exposure"]).where(streamed["alarm"] == streamed["label"], np.inf)
    fresh = delay[streamed["onset"] >= 0]
    print(
        f"stream: within 20 ms of first exposure {share(fresh.between(0, 0.02))}; median {1e3 * fresh.median():.1f} ms;"
    )
    print(f"  never named {share(np.isinf(fresh))}; of older faults {share(np.isinf(delay[streamed['onset'] < 0]))}")


def _print_figures(table: pd.DataFrame, single: pd.DataFrame) -> None:
    faults, known = table[table["label"] != "normal"], table[table["said"].isin(LABELS)]
    is_older, is_exposed = single["onset"] < 0, single["first_exposure"].notna()
    arms = [{one, two} - {"none"} for one, two in zip(faults["label"], faults["arm_2"], strict=True)]
    is_exact, healthy = faults["said_arms"] == arms, table["said"][table["label"] == "normal"]
    figures = {
        "arm and switch, all single faults": single["right"],
        "exposed": single["right"][is_exposed],
        "exposed, struck within the record": single["right"][is_exposed & ~is_older],
        "exposed, struck before it": single["right"][is_exposed & is_older],
        "exactly the faulty arms": is_exact,
        "the same, with two faults": is_exact[faults["arm_2"] != "none"],
        "a sound arm blamed in a faulty record": [
            bool(said - true) for said, true in zip(faults["said_arms"], arms, strict=True)
        ],
        "faulty records called normal": faults["said"] == "normal",
        "healthy records called normal": healthy == "normal",
        "healthy records called unknown": healthy == "unknown",
        "healthy records with an arm blamed": table["said_arms"][healthy.index].map(bool),
        "healthy records whose sag is told": (healthy == "ac_fault")
        & table["event"][healthy.index].str.endswith("sag"),
    }
    for name, hits in figures.items():
        print(f"  {name}: {share(hits)}")
    is_true = (known["said"] == known["label"]) | (known["said"] == known["arm_2"])
    print(f"  calibration error: {calibration_error(known['confidence'].to_numpy(), is_true.to_numpy()):.4f}")


def mistold() -> None:
    """The share of faulty records that are called normal."""
    true, data, large = station(9, 50), simulated(9, 50), simulated(400, 50, per_class=9)
    faulty = data.select(data.labels != "normal")
    cases = {
        "as it is": (true, faulty),
        "50 Hz, told 60": (station(9, 60), faulty),
        "60 Hz, told 50": (true, simulated(9, 60)),
        "phases b and c exchanged": (true, dataclasses.replace(faulty, signals=faulty.signals[..., _EXCHANGED])),
        **{
            f"ratio x {gain:g}": (true, dataclasses.replace(faulty, signals=gain * faulty.signals))
            for gain in (0.1, 0.5, 2, 10)
        },
        "400 sub-modules, told so": (station(400, 50), large),
        "400 sub-modules, told the paper's link": (true, large),
        "400 sub-modules, told 24": (
            dataclasses.replace(station(400, 50), submodules=24, capacitance="35 kJ/MVA"),
            large,
        ),
    }
    for name, (told, own) in cases.items():
        said = verdicts(told.model(), own).query("label != 'normal'")
        print(f"{name}: normal {share(said['said'] == 'normal')}; unknown {share(said['said'] == 'unknown')}")


def hours() -> None:
    """Ten hours: 192 stations for 31.3 s in each of six designs, with a disturbance every 2 s."""
    false, seen, notices = 0, 0.0, collections.Counter()
    for size, frequency in left_out():
        own = station(size, frequency)
        data = own.simulate(
            seed=2000 + size + frequency, labels="normal", records_per_class=192, duration=31.3, disturbed_share=1.0,
            sample_interval=2e-4, step=50e-6, control={"period": 1e-4},
        )  # fmt: skip
        raised = [one for record in alarms(own.model(), data) for one in record]
        false, seen = (
            false + sum(not one.reason for one in raised),
            seen + data.signals[..., 0].size / data.sample_rate / 3600,
        )
        notices.update(one.reason[:40] for one in raised if one.reason)
        print(f"  after {size} sub-modules at {frequency} Hz: {false} false alarms in {seen:.2f} h", flush=True)
    print(f"at 95 % confidence, under {stats.gamma.ppf(0.95, false + 1) / seen:.2f} an hour; notices {dict(notices)}")


def outside() -> None:
    own = station(9, 50)
    data = own.simulate(seed=13_000, labels="normal", records_per_class=1, outside_share=384.0, **_RECORDER, **_CONTROL)
    data = data.select(np.arange(1, len(data)))
    blamed, alarmed = (
        verdicts(own.model(), data)["said_arms"].map(bool),
        [any(not one.reason for one in each) for each in alarms(own.model(), data)],
    )
    print(f"AC faults, DC faults and blockings with an arm blamed: diagnose {share(blamed)}, monitor {share(alarmed)}")


def second() -> None:
    model = station(9, 50).model()
    for seed, controller in enumerate(second_mmc.CONTROLLERS, 14_000):
        signals, labels, switches = second_mmc.simulate(controller, 20, seed)
        said = verdicts(model, hj.Dataset.from_arrays(signals, labels, second_mmc.SAMPLE_RATE, CURRENTS, "kA"))
        right = (said["said"] == labels) & (said["said_switch"].fillna("none") == switches)
        print(f"{controller}: faults {share(right[labels != 'normal'])}; healthy {share(right[labels == 'normal'])}")


PARTS = {part.__name__: part for part in (records, mistold, hours, outside, second)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    hj.configure()
    for name in parser.parse_args().parts:
        PARTS[name]()


if __name__ == "__main__":
    main()
