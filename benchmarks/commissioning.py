"""Whether `commission` mends miswired sensors on a simulated station, so that verdicts are those of right wiring.

python -m benchmarks.commissioning [STATION]
"""

import collections
import dataclasses
import sys
from collections.abc import Sequence

import numpy as np

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import ARMS, CURRENTS, TERMINAL_VOLTAGES
from hvdc_jax.station.mapping import propose_map

HEALTHY_RECORDS, HEALTHY_IN_USE, TRIPS_PER_CLASS, RANDOM_TRIALS = 24, 6, 6, 50
CHANNELS = {
    "six": CURRENTS[3:],
    "nine": CURRENTS,
    "nine, AC voltages": CURRENTS + TERMINAL_VOLTAGES,
    "nine, capacitors": CURRENTS + tuple(f"v{arm}1" for arm in ARMS),
}


def wiring(exchanged: Sequence[tuple[str, str]] = (), **scales: float) -> np.ndarray:
    """[channel, current] what each of the nine channels reads."""
    matrix = np.eye(len(CURRENTS))
    for pair in exchanged:
        rows = [CURRENTS.index(name) for name in pair]
        matrix[rows] = matrix[rows[::-1]]
    return matrix * np.array([[scales.get(name, 1)] for name in CURRENTS])


SWAPPED = wiring([("iap", "ian"), ("ibp", "ibn"), ("icp", "icn")], Ia=-1, Ib=-1, Ic=-1)
CASES = [
    ("none", "nine", wiring()),
    ("ibp reversed", "six", wiring(ibp=-1)),
    ("iap and ian exchanged", "six", wiring([("iap", "ian")])),
    ("ibn and icn exchanged", "six", wiring([("ibn", "icn")])),
    ("icn reads double", "six", wiring(icn=2)),
    ("Ia and ibp exchanged", "nine", wiring([("Ia", "ibp")])),
    ("AC currents reversed", "nine", wiring(Ia=-1, Ib=-1, Ic=-1)),
    ("an exchange, a reversal and two ratios", "nine", wiring([("iap", "icn")], Ib=-1, ibp=0.8, ian=1000)),
    ("upper and lower swapped, AC reversed", "nine, AC voltages", SWAPPED),
    ("all reversed", "nine, capacitors", -wiring()),
    ("upper and lower swapped, AC reversed", "nine", SWAPPED),
    ("all reversed", "nine", -wiring()),
]


def recordings(data: hj.Dataset, channels: Sequence[str], matrix: np.ndarray) -> list[hj.Recording]:
    """The records as a recorder with these channels and this wiring takes them."""
    signals, columns = np.array(data.signals), [data.channels.index(name) for name in channels]
    signals[..., : len(CURRENTS)] = signals[..., : len(CURRENTS)] @ matrix.T
    time, units = np.arange(signals.shape[1]) / data.sample_rate, tuple(data.units[column] for column in columns)
    return [hj.Recording(time, record[:, columns], tuple(channels), units) for record in signals]


def verdicts(model: hj.Model, trips: Sequence[hj.Recording]) -> list[tuple[object, object]]:
    """The arm and the switch of each."""
    return [(verdict.label, verdict.details.get("switch")) for verdict in map(model.diagnose, trips)]


def named_faults(station: hj.Station, healthy: hj.Dataset, trips: hj.Dataset) -> None:
    shipped = station.model()
    print(f"Of {len(trips)} verdicts, those that are as with right wiring:")
    for name, group, matrix in CASES:
        right = verdicts(shipped, recordings(trips, CHANNELS[group], wiring()))
        found = hj.commission(station, recordings(healthy, CHANNELS[group], matrix))
        miswired = recordings(trips, CHANNELS[group], matrix)
        before, after = (
            sum(a == b for a, b in zip(verdicts(model, miswired), right, strict=True))
            for model in (shipped, found.model)
        )
        print(f"{name:40}{group:20}before {before:3}   after {after:3}   threshold {found.threshold:.1f}", flush=True)


def random_faults(station: hj.Station, healthy: hj.Dataset) -> None:
    """Each trial has one recording, and so one operating point."""
    rng = np.random.default_rng(0)
    for group, channels in CHANNELS.items():
        currents = [name for name in channels if name in CURRENTS]
        for count in range(4):
            outcomes: collections.Counter[str] = collections.Counter()
            for _ in range(RANDOM_TRIALS):
                matrix = wiring()
                for kind in rng.integers(3, size=count):
                    first, second = rng.choice(currents, 2, replace=False).tolist()
                    scale = (1, -1, rng.choice([0.5, 0.8, 1.25, 2]))[kind]
                    matrix = wiring([(first, second)] * int(kind == 0), **{first: scale}) @ matrix
                recording = recordings(healthy.select([rng.integers(len(healthy))]), channels, matrix)[0]
                outcomes[outcome(station, recording, matrix)] += 1
            print(f"{group:20}{count} faults: {dict(outcomes)}", flush=True)


def outcome(station: hj.Station, recording: hj.Recording, matrix: np.ndarray) -> str:
    try:
        rules = propose_map(station, [recording], hj.ChannelMap()).rules
    except hj.InputError:
        return "refused"
    errors = [
        np.abs(rule.scale * matrix[CURRENTS.index(rule.source)] - np.equal(CURRENTS, rule.channel)).max()
        for rule in rules
        if rule.channel in CURRENTS
    ]
    return "right" if max(errors) < 0.05 else "wrong"


def main(name: str = "medium_voltage_50hz") -> None:
    station = hj.Station.load(name)
    scenario = station.scenario(terminal_voltages=True, capacitor_voltages=True, duration=0.2, step=20e-6)
    healthy = hj.simulate(
        dataclasses.replace(scenario, labels=("normal",), records_per_class=HEALTHY_RECORDS, seed=101)
    )
    trips = hj.simulate(dataclasses.replace(scenario, records_per_class=TRIPS_PER_CLASS, seed=102))
    named_faults(station, healthy.select(np.arange(HEALTHY_IN_USE)), trips)
    random_faults(station, healthy)


if __name__ == "__main__":
    main(*sys.argv[1:])
