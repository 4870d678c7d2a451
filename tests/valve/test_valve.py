"""Verdicts, alarms and capacitance from a valve's channels, on a simulator that shares no code with the library's."""

import dataclasses
import datetime
import json
import re

import jax
import numpy as np
import pytest
import scipy.io

import hvdc_jax as hj
from hvdc_jax.formats.conform import conform
from hvdc_jax.valve import balance, failures
from hvdc_jax.valve.channels import ValveChannels
from hvdc_jax.valve.verdicts import Examination
from tests.commands import run
from tests.valve import arms

COUNT = 80  # Too many for the currents to tell.
STATION = arms.station(COUNT)
FAULTS = [(1, 7, "T1", 0.05), (3, 80, "T2", 0.08), (3, 1, "bypass", 0.11)]
TOLD = [("open_switch", "b_upper", 7, "T1"), ("open_switch", "a_lower", 80, "T2"), ("bypass", "a_lower", 1, None)]


@pytest.fixture(scope="module")
def model():
    return STATION.model()


@pytest.fixture(scope="module")
def healthy():
    return arms.simulate(STATION, seed=1)


@pytest.fixture(scope="module")
def faulty():
    return arms.simulate(STATION, FAULTS, seed=2, aware=True)


def told(findings):
    return [(one.kind, one.arm, one.submodule, one.switch) for one in findings]


def changed(recording, name, values, since=0.0):
    """With other values in the channels whose names start so."""
    changing = np.outer(recording.time >= since, [channel.startswith(name) for channel in recording.channels])
    return dataclasses.replace(recording, values=np.where(changing, values, recording.values))


def alarms(model, recording, cuts=()):
    monitor = hj.Monitor(model, 10_000, channels=recording.channels)
    state, raised = monitor.start(), []
    for chunk in np.split(recording.values * np.where(np.array(recording.units) == "A", 1e-3, 1), cuts):
        state, more = monitor.step(state, chunk)
        raised += more
    return raised


def test_commands_name_each_failure_and_its_time(model, faulty):
    verdict = model.diagnose(faulty.recording)
    assert (verdict.label, told(verdict.findings)) == ("b_upper", TOLD)
    starts = [faulty.first_exposure[1, 6], faulty.first_exposure[3, 79], 0.11]
    np.testing.assert_allclose([one.time for one in verdict.findings], starts, atol=0.012)
    assert json.loads(json.dumps(verdict.to_dict()))["submodule"] == 7


def test_a_dc_fault_hides_nothing_that_the_commands_show_after_it(model, faulty):
    """The surge is in the readings alone, as with a saturated sensor, so that no inserted capacitor follows it."""
    recording = faulty.recording
    voltage = STATION.dc_voltage * np.where(recording.time < 0.045, 1, 0.1)
    surge = -3e3 * ((recording.time > 0.045) & (recording.time < 0.049))[:, None]
    values = np.c_[changed(recording, "i", recording.values + surge).values, voltage]
    both = hj.Recording(recording.time, values, (*recording.channels, "Vdc"), (*recording.units, "V"))
    assert told(model.diagnose(both).findings) == [("dc_fault", None, None, None), *TOLD]


def test_commands_earn_normal_and_voltages_alone_do_not(model, healthy):
    assert model.diagnose(healthy.recording).label == "normal"
    for view in arms.without_commands, arms.summarised:
        verdict = model.diagnose(view(healthy.recording))
        assert (verdict.label, verdict.findings) == ("unknown", ()) and "voltage and command" in verdict.reason


@pytest.mark.parametrize(
    "change",
    [
        lambda one: changed(one, "g", np.roll(one.values, 1, axis=0)),
        lambda one: changed(one, "g", np.roll(one.values, -1, axis=0)),
        lambda one: changed(one, "i", -one.values),
        lambda one: changed(one, "ibp", 1.5 * one.values + 30),
        lambda one: changed(one, "v", one.values.round()),
        lambda one: changed(one, "vcn1", one.values + 300 * (one.time == 0.1)[:, None]),
        lambda one: changed(one, "v", np.where((abs(one.time - 0.02) < 0.001)[:, None], np.nan, one.values)),
        lambda one: dataclasses.replace(
            arms.without_commands(one),
            status={name.upper(): one.values[:, k] > 0 for k, name in enumerate(one.channels) if name[0] == "g"},
        ),
    ],
    ids=["late", "early", "reversed", "ratio and offset", "whole volts", "spike", "gap", "status channels"],
)
def test_recorders_as_they_are_change_no_finding(model, healthy, faulty, change):
    for valve, expected in (healthy, []), (faulty, TOLD):
        findings = model.diagnose(change(valve.recording)).findings
        assert told(one for one in findings if one.submodule) == expected


def test_a_bypass_that_the_controller_is_not_told_of_is_no_open_switch(model):
    faults = [(arm, 5, "bypass", 0.05 + 0.0031 * arm) for arm in range(4)]
    valve = arms.simulate(STATION, faults, seed=3, load=-0.6)
    verdict = model.diagnose(valve.recording)
    assert verdict.label == "bypass"
    assert sorted(told(verdict.findings)) == sorted(("bypass", arms.LABELS[arm], 5, None) for arm in range(4))


@pytest.mark.parametrize("view", [lambda one: one, arms.without_commands], ids=["commands", "voltages"])
@pytest.mark.parametrize(("reading", "since"), [(0.0, 0.0), (0.0, 0.0931), (2011.0, 0.0712)])
def test_a_dead_or_stuck_sensor_is_named_and_nothing_else_is_blamed(model, healthy, view, reading, since):
    verdict = model.diagnose(view(changed(healthy.recording, "vbn33", reading, since)))
    assert (verdict.label, told(verdict.findings)) == ("sensor", [("sensor", "b_lower", 33, None)])
    assert verdict.findings[0].time == pytest.approx(since, abs=2e-4)


@pytest.mark.parametrize("filler", [0.0, np.nan, None])
def test_what_was_not_recorded_is_not_checked_and_never_normal(model, healthy, filler):
    def is_kept(name):
        return name[0] == "i" or name[1:3] != "cp" or int(name[3:]) <= 30

    kept = np.array([is_kept(name) for name in healthy.recording.channels])
    part = arms.only(healthy.recording, is_kept)
    if filler is not None:
        part = dataclasses.replace(healthy.recording, values=np.where(kept, healthy.recording.values, filler))
    verdict = model.diagnose(part)
    assert (verdict.label, verdict.findings) == ("unknown", ())
    assert any(text.endswith(": c_upper 31 to 80") for text in verdict.not_checked)


def test_voltages_that_end_early_and_a_whole_group_that_fails_at_once_are_never_normal(model, healthy):
    group = arms.simulate(STATION, [(2, number, "T1", 0.06) for number in range(1, 9)], seed=5).recording
    assert model.diagnose(group).label != "normal"
    verdict = model.diagnose(changed(healthy.recording, "vap", np.nan, since=0.1))
    assert verdict.label == "unknown" and any(text.endswith(": a_upper 1 to 80") for text in verdict.not_checked)


def test_an_infinite_value_does_not_blind_a_stream(model, faulty):
    recording = faulty.recording
    spoilt = changed(recording, "ibp", np.where((recording.time == 0.005)[:, None], np.inf, recording.values))
    assert told(alarm for alarm in alarms(model, spoilt) if alarm.kind) == TOLD


def test_commands_that_are_not_the_voltages_own_blame_nobody(model, healthy):
    verdict = model.diagnose(changed(healthy.recording, "g", healthy.recording.values[::-1]))
    assert (verdict.label, verdict.findings) == ("unknown", ())
    assert any("commands do not explain" in text for text in verdict.not_checked)


def test_voltages_alone_name_the_submodules_and_a_summary_the_arms(model, faulty):
    assert sorted(told(model.diagnose(arms.without_commands(faulty.recording)).findings)) == sorted(TOLD)
    found = model.diagnose(arms.summarised(faulty.recording)).findings
    assert {(one.arm, one.submodule) for one in found} == {("b_upper", None), ("a_lower", None)}


@pytest.mark.parametrize("view", [lambda one: one, arms.without_commands], ids=["commands", "voltages"])
def test_given_the_arm_by_the_currents_the_submodule_is_named_only_if_it_stands_out(healthy, faulty, view):
    def suspect(valve, switch):
        recording, wiring = view(valve.recording), hj.ChannelMap()
        seen = Examination.of(recording, wiring, recording.channels[:6], ValveChannels.of(recording, wiring), 50, COUNT)
        return failures.suspect(seen.watch, seen.state, 1, switch)

    for switch in "T1", None:
        number, confidence = suspect(faulty, switch)
        assert number == 7 and confidence > 0.9
    assert suspect(healthy, "T1") is None


def test_a_stream_gives_one_prompt_alarm_for_each_however_it_is_cut(model, healthy, faulty):
    whole = alarms(model, faulty.recording)
    assert told(whole) == TOLD and not alarms(model, healthy.recording)
    assert 0 < whole[0].time - faulty.first_exposure[1, 6] < 0.003
    assert alarms(model, faulty.recording, np.sort(np.random.default_rng(0).integers(0, 2000, 60))) == whole


def test_the_fit_is_a_pure_function_that_equals_least_squares(healthy):
    currents, voltages, commands = np.split(
        healthy.recording.values[:200].astype(np.float32), [6, 6 + 6 * COUNT], axis=1
    )
    signals = currents[..., None], voltages.reshape(200, 6, -1), commands.reshape(200, 6, -1)
    fit = jax.jit(balance.fit_cycle)(np.float32([0, 1, 0]), *signals)
    current, voltage, command = (values[:, 2, -1].astype(float) for values in signals)
    charge = np.cumsum(command[1:-1] * ((current[1:-1] + current[2:]) / 2 - float(fit.offset[2, 0])))
    assert fit.elastance[2, -1] == pytest.approx(np.polyfit(charge, voltage[2:], 1)[0], rel=1e-3)


def test_capacitance_is_within_one_per_cent_and_its_intervals_hold(faulty):
    found = hj.condition(STATION, faulty.recording)
    table = found.table.dropna(subset="capacitance")
    true = faulty.capacitance[table["arm"].map(arms.LABELS.index), table["submodule"] - 1]
    assert len(table) >= 6 * COUNT - 3 and table["capacitance"].is_monotonic_increasing
    assert np.mean(abs(table["capacitance"] / true - 1) < 0.01) > 0.97
    assert (
        np.mean((table["low"] < true) & (true < table["high"])) > 0.9 and (table["high"] / table["low"]).median() < 1.03
    )


def test_where_capacitance_cannot_show_there_is_a_reason_and_no_number(healthy):
    idle = arms.simulate(STATION, load=0.0, duration=0.1).recording
    for recording, cause in [
        (arms.without_commands(healthy.recording), "commands were not recorded"),
        (arms.summarised(healthy.recording), "voltages .* were not recorded"),
        (idle, "higher load"),
    ]:
        found = hj.condition(STATION, recording)
        assert found.table["capacitance"].isna().all() and not found.table["worn"].any()
        assert re.search(cause, found.notes[0])


def test_dated_recordings_give_the_trend_and_flag_a_loss_of_five_per_cent(healthy, tmp_path):
    loss = np.zeros((6, COUNT))
    loss[4, 11], loss[0, 2] = 0.06, 0.02
    later = arms.simulate(STATION, seed=4, load=-0.5, loss=loss).recording
    pairs = (later, datetime.datetime(2026, 1, 1)), (healthy.recording, datetime.datetime(2024, 1, 1))
    found = hj.condition(
        STATION, [dataclasses.replace(one, start=date, units=("",) * len(one.units)) for one, date in pairs]
    )
    latest = found.latest.set_index(["arm", "submodule"])
    assert latest.index[latest["worn"]].tolist() == [("b_lower", 12)] == latest.index[:1].tolist()
    assert latest.loc[("a_upper", 3), "loss_per_year"] == pytest.approx(0.01, abs=0.002)
    assert len(hj.plot_condition(found, tmp_path / "map.png").axes) == 3


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("turned", [False, True])
def test_the_axis_that_matches_the_names_is_the_channels(healthy, tmp_path, suffix, turned):
    values, names = healthy.recording.values[:300], healthy.recording.channels
    for clock in {"fs": 1e4}, {"time": np.arange(300) / 1e4}:
        variables = {"signals": values.T if turned else values, "channels": np.array(names)} | clock
        path = tmp_path / f"wide{suffix}"
        np.savez(path, **variables) if suffix == ".npz" else scipy.io.savemat(path, variables)
        recording = hj.read_recording(path)
        assert recording.channels == names
        np.testing.assert_array_equal(recording.values, values)


def test_commands_are_never_filtered(healthy):
    recording, names = healthy.recording, ["vap1", "gap1"]
    original = recording.values[:, [recording.channels.index(name) for name in names]]
    stored = hj.Dataset.from_arrays(np.stack([original] * 2), ["a", "b"], 1e4, names).resampled(2500).signals[0]
    for converted in conform(recording, names, ["", ""], 2500)[1], stored:
        np.testing.assert_array_equal(converted[:, 1], original[::4, 1])
        assert np.abs(converted[:, 0] - original[::4, 0]).max() > 0.1


def test_the_commands(faulty, tmp_path):
    recording, plate = faulty.recording, tmp_path / "north.toml"
    plate.write_text("\n".join(f"{key} = {value}" for key, value in list(vars(STATION).items())[:6]))
    file = tmp_path / "valve_2026-03-01.npz"
    np.savez(file, values=recording.values, channels=recording.channels, units=recording.units, fs=1e4)
    lines = run("monitor", f"--station={plate}", file).stdout.splitlines()
    assert (
        len(lines) == 3
        and "b_upper  sub-module 7, T1 open" in lines[0]
        and "bypass   a_lower, sub-module 1" in lines[2]
    )
    done = run("condition", f"--station={plate}", file, plate, "--json", status=1)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(rows) == 6 * COUNT and rows[0]["date"].startswith("2026-03-01") and "north.toml" in done.stderr
    assert rows[0]["low"] < rows[0]["capacitance"] < rows[0]["high"] < 0.01
