import dataclasses
import json
import weakref

import numpy as np
import pandas as pd
import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import CURRENTS
from hvdc_jax.station import commissioning
from tests.commands import run
from tests.station.sinusoids import RATE, STATION, healthy, miswired, recording

NAMES = ["IL1", "IL2", "IL3", "IA_UP", "IB_UP", "IC_UP", "IA_DN", "IB_DN", "IC_DN"]


def as_recorded(signals, source="made.csv"):
    return recording(miswired(signals, [("iap", "ian")], ibp=-1, Ic=2), CURRENTS, NAMES, source=source)


def with_open_switch(signals):
    """From 0.15 s on, the upper arm of phase a conducts one way only, and its leg's other arm makes up for it."""
    lost = np.minimum(signals["iap"], 0) * (np.arange(len(signals["iap"])) > 0.15 * RATE)
    return signals | {"iap": signals["iap"] - lost, "ian": signals["ian"] - lost}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    for seed, power in enumerate([0.8, -0.5]):
        made = as_recorded(healthy(seed, power))
        pd.DataFrame(made.values, columns=NAMES).to_csv(folder / f"{seed}.csv", index=False)
    return folder


def test_the_command_stores_a_model_that_judges_as_with_right_wiring(folder, tmp_path):
    words = "--station=medium_voltage_50hz", f"--out={tmp_path / 'model'}", f"--sample_rate={RATE}", folder
    row = json.loads(run("commission", *words, "--json").stdout)
    assert len(row["mended"]) == 4 and row["recordings"] == 2
    assert 0.35 < row["hours"] * 3600 < 0.5 and row["false_alarms_per_hour"] == pytest.approx(
        2.9957 / row["hours"], 1e-4
    )
    model, shipped = hj.Model.load(tmp_path / "model"), STATION.model()
    assert model.rule.threshold == row["threshold"] >= shipped.rule.threshold
    trip = with_open_switch(healthy(5))
    right, mended = shipped.diagnose(recording(trip, CURRENTS)), model.diagnose(as_recorded(trip))
    assert right.label == "a_upper" and (mended.label, mended.details["switch"]) == (
        right.label,
        right.details["switch"],
    )


def test_one_file_at_a_time_is_in_memory(folder, monkeypatch):
    held = weakref.WeakSet()

    def read(*arguments, **keywords):
        assert not held
        held.add(made := hj.read_recording(*arguments, **keywords))
        return made

    monkeypatch.setattr(commissioning, "read_recording", read)
    assert hj.commission(STATION, folder, sample_rate=RATE).recordings == 2


def test_a_recording_that_is_not_healthy_is_named_and_nothing_is_written(tmp_path):
    late = np.arange(1000) > 700
    dying = healthy(3) | {"icn": np.where(late, 0, healthy(3)["icn"])}
    cases = {"alarm for a_upper": with_open_switch(healthy(3)), "sensor": dying, "near zero": healthy(3, 0, 0)}
    good = [as_recorded(healthy(seed)) for seed in range(2)]
    for words, signals in cases.items():
        with pytest.raises(hj.InputError, match=f"bad.csv is not healthy: at .*{words}"):
            hj.commission(STATION, [*good, as_recorded(signals, "bad.csv")], tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_arguments_are_checked_before_any_reading(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(hj.InputError, match="is not a model"):
        hj.commission(STATION, "missing.csv", tmp_path, overwrite=True)
    with pytest.raises(hj.InputError, match="Did you mean 'inverter'"):
        hj.commission(STATION, "missing.csv", operation="invertor")
    with pytest.raises(hj.InputError, match="no recordings"):
        hj.commission(STATION, [])
    with pytest.raises(hj.InputError, match="not ndarray"):
        hj.commission(STATION, np.zeros((500, 9)))


def test_the_threshold_falls_only_when_the_hours_justify_it():
    rule, rng = dataclasses.replace(hj.StreamRule(), threshold=12.0), np.random.default_rng(0)

    def threshold(level, seconds):
        peaks = level + rng.exponential(0.5, seconds)
        found = commissioning.alarm_threshold(rule, peaks, seconds / 3600)
        assert found >= peaks.max()
        return found

    assert threshold(-5, 1) == threshold(-5, 60) == threshold(-5, 39 * 3600) == 12
    assert 12 < threshold(10, 60) < 16
    # Such peaks pass this score once in 40 hours.
    assert threshold(2, 41 * 3600) == pytest.approx(2 + 0.5 * np.log(40 * 3600), abs=1.5)
