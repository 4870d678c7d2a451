"""The station file, and the plant that is scaled from it."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.configs.loading import scenario_of
from hvdc_jax.data.mmc_names import OUTSIDE_EVENTS
from hvdc_jax.plants.mmc import draws
from hvdc_jax.plants.mmc.conditions import CONTROLS
from hvdc_jax.plants.mmc.field import LinkFieldScenario
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from hvdc_jax.plants.mmc.recorder import LinkRecorder, record_all, side_by_side
from hvdc_jax.station.nameplate import EXAMPLES
from tests.commands import blocks, run

NORTH = blocks("docs/station-file.md", "toml")[0]
EXACT = dict.fromkeys(("gain_error", "current_offset", "current_noise", "voltage_noise", "frequency_drift"), 0.0) | {
    "labels": "normal",
    "records_per_class": 16,
    "disturbed_share": 0.0,
    "capacitor_voltages": True,
    "terminal_voltages": True,
    "sample_interval": 2e-4,
    "step": 25e-6,
    "control": {"period": 50e-6},
}


def load(tmp_path, text=NORTH, encoding="utf-8", **changes):
    lines = [line for line in text.splitlines() if line.split(" ")[0] not in changes]
    lines += [f"{key} = {value}" for key, value in changes.items() if value is not None]
    (tmp_path / "north.toml").write_text("\n".join(lines), encoding, newline="\r\n")
    return hj.Station.load(tmp_path / "north.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_manuals_file_as_windows_saves_it(tmp_path, encoding):
    station = load(tmp_path, encoding=encoding, capacitance='"10000 µF"')
    henries = 0.18 * 333e3**2 / 1e9 / (100 * np.pi)
    assert dataclasses.astuple(station)[:8] == pytest.approx((1e9, 640e3, 333e3, 50, 400, 0.01, 0.05, henries))
    assert (station.name, station.assumed, type(station.submodules)) == ("North terminal", (), int)
    assert station.rated_arm_current == pytest.approx(np.hypot(1e9 / 640e3 / 3, 1e9 / 333e3 / np.sqrt(3) / 2))


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("rated_power", "1 GW", 1e9),
        ("rated_power", "1e3mva", 1e9),
        ("dc_voltage", "+/- 320 KV", 640e3),
        ("dc_voltage", "640000", 640e3),
        ("frequency", "60\u00a0Hz", 60),
        ("capacitance", "30.72 kJ/MVA", 0.01),
        ("arm_inductance", ".1 pu", 0.0352971),
        ("transformer_inductance", "0 mH", 0),
    ],
)
def test_text_with_a_unit(tmp_path, key, text, value):
    assert getattr(load(tmp_path, **{key: f'"{text}"'}), key) == pytest.approx(value, rel=1e-5)


def test_optional_keys_get_typical_values():
    station = hj.Station(rated_power=6e6, dc_voltage=10e3, ac_voltage=5e3, frequency=60, submodules=10)
    assert station.assumed == ("capacitance", "arm_inductance", "transformer_inductance")
    assert 60 * station.capacitance * 1e3**2 / 2 == pytest.approx(35e3 * 6)
    assert 120 * np.pi * station.arm_inductance == pytest.approx(0.15 * 25 / 6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"submodule": 4}, "Unknown key 'submodule'. Did you mean 'submodules'"),
        ({"frequency": None, "ac_voltage": None}, "lacks ac_voltage, frequency"),
        ({"capacitance": "10 mF"}, "not TOML.*line 9.*quotes"),
        ({"text": f"[station]\n{NORTH}"}, r"heading \[station\]"),
        ({"text": "#" * 2**21}, "over 1 MB"),
        ({"capacitance": '"10 mH"'}, "capacitance must be a number.*mF"),
        ({"rated_power": '"1,000 MVA"'}, "rated_power must be a number without commas"),
        ({"ac_voltage": '"±333 kV"'}, "ac_voltage must be a number"),
        ({"frequency": "true"}, "frequency must be a number"),
        ({"capacitance": "nan"}, "capacitance must be above zero"),
        ({"arm_inductance": 0}, "arm_inductance must be above zero"),
        ({"rated_power": "-1e9"}, "rated_power must be above zero"),
        ({"rated_power": "1" + "0" * 400}, "rated_power"),
        ({"submodules": 399.5}, "submodules must be a whole number"),
        ({"submodules": 2400}, "submodules is 2400.*one arm"),
        ({"name": 3}, "name must be text"),
        ({"frequency": 314}, "frequency is 314 Hz"),
        ({"rated_power": 1000}, "rated_power gives an arm current.*unit"),
        ({"rated_power": 1000, "dc_voltage": 640, "ac_voltage": 333}, "dc_voltage gives each of the submodules 1.6 V"),
        ({"dc_voltage": "320e3"}, "modulation index of 1.699.*pole to pole"),
        ({"capacitance": 10}, "capacitance gives a stored energy"),
        ({"transformer_inductance": 18}, "transformer_inductance gives a reactance"),
    ],
)
def test_a_bad_file_is_refused_with_its_key_and_the_cause(tmp_path, changes, message):
    with pytest.raises(hj.InputError, match=f"north.toml.*{message}"):
        load(tmp_path, **changes)


def test_a_missing_file_lists_the_examples():
    with pytest.raises(hj.InputError, match=r"no such file.*zhangbei"):
        hj.Station.load("zangbei")


def test_loading_a_station_does_not_wait_for_jax():
    code = "import sys, hvdc_jax; hvdc_jax.Station.load('bench'); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


def test_the_papers_link_is_the_default_circuit():
    assert hj.Station.load("paper_link").scenario() == hj.scenario("mmc_field", circuit={"sound_ones_bypass": False})


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - {"paper_link"}))
def test_each_example_holds_its_set_points_and_its_capacitors_from_no_load_to_full(name):
    """Large converters run with their stored energy in 8 sub-modules, to be quick."""
    station = hj.Station.load(name)
    count = min(station.submodules, 8)
    data = station.simulate(**EXACT, submodules=count, least_power=0.0)
    ac, arms, capacitors, phases, dc = np.split(1e3 * data.signals[:, :-1], [3, 9, -4, -1], axis=2)
    order = 1e6 * data.meta["power_mw"] * np.where(data.meta["terminal"] == "grid", 1, -1)
    lagging = (np.roll(phases, -1, axis=2) - np.roll(phases, 1, axis=2)) / np.sqrt(3)
    active, reactive = ((voltage * ac).sum(axis=2).mean(axis=1) for voltage in (phases, lagging))
    np.testing.assert_allclose(active, order, atol=0.05 * station.rated_power)
    np.testing.assert_allclose(reactive, 1e6 * data.meta["reactive_power_mvar"], atol=0.02 * station.rated_power)
    np.testing.assert_allclose(dc.mean(axis=1), station.dc_voltage, rtol=0.03)
    np.testing.assert_allclose(capacitors.mean(axis=1), station.dc_voltage / count, rtol=0.15)
    assert np.abs(arms).max() < 3 * station.rated_arm_current and data.meta["bypass"].isna().all()
    spectrum = np.abs(np.fft.rfft(phases[0, :, 0]))
    assert 10 * spectrum.argmax() == station.frequency


def test_converters_alike_in_per_unit_give_the_same_records_in_per_unit():
    """A 10 kW bench, and a 2.6 GW link at twice its frequency. Powers of two leave even the rounding alike.

    Any ohm, volt or second that was not scaled would show, in each kind of control, fault, disturbance and event.
    """
    records = []
    for volts, amps, seconds in (1, 1, 1), (2**10, 2**8, 0.5):
        henries, farads = 0.01 * volts / amps * seconds, 1.5e-3 * amps / volts * seconds
        ratings = {"rated_power": 1e4 * volts * amps, "dc_voltage": 750 * volts, "ac_voltage": 400 * volts}
        circuit = Circuit(4, farads, henries, transformer_inductance=henries, frequency=50 / seconds, **ratings)
        circuit = circuit.with_scaled_losses_and_cable()
        spans = {"duration": 0.1, "settling_time": 0.01, "earliest_onset": 0.03, "latest_onset": 0.07}
        scenario = LinkFieldScenario(
            **{name: span * seconds for name, span in (spans | {"sample_interval": 5e-4, "step": 25e-6}).items()},
            circuit=circuit,
            control=Control(period=50e-6 * seconds).scaled_to(circuit),
            controls=CONTROLS,
            disturbed_share=1.0,
            frequency_drift=0.2 / seconds,
        )
        generator = np.random.default_rng(0)
        cases = [draws.draw(scenario, generator, event)[0] for event in OUTSIDE_EVENTS * 16]
        cases[::2] = [
            case._replace(disturbances=draws.draw(scenario, generator)[0].disturbances) for case in cases[::2]
        ]
        (recorded,) = record_all(LinkRecorder.of(scenario), side_by_side(cases), np.zeros(len(cases), bool))
        records.append(recorded.signals / amps)
        assert np.isfinite(recorded.first_exposure).mean() > 0.5
    np.testing.assert_allclose(records[0], records[1], rtol=1e-6, atol=1e-12)


def test_the_manuals_example_and_an_idle_station():
    names = {}
    exec(blocks("docs/station-file.md", "python")[0], names)
    assert names["data"].signals.shape == (14, 501, 9)
    idle = hj.simulate(names["idle"], labels="normal", records_per_class=14, disturbed_share=0.0)
    dc_current = 1e3 * idle.signals[:, :-1, 3:6].sum(axis=2).mean(axis=1)
    assert not idle.meta["power_mw"].any() and np.abs(dc_current).max() < 0.05 * 10e3 / 750


def test_a_config_takes_the_station_under_its_own_changes():
    station, changes = hj.Station.load("medium_voltage_60hz"), {"scenario.circuit.cable_km": 100, "seed": 3}
    config = hj.load_config("mmc_field", changes, station)
    assert scenario_of(config) == station.scenario(circuit={"cable_km": 100}, seed=3)
    assert scenario_of(config, training=True).records_per_class == config.train_scenario.records_per_class
    assert {variant.scenario.circuit.frequency for variant in scenario_of(config).variants()} == {60}
    with pytest.raises(hj.InputError, match="mmc_field"):
        hj.load_config("mmc_paper", station=station)


def test_the_flag_reaches_the_simulation_and_is_not_ignored_beside_data(tmp_path):
    flags = "--config=mmc_field", "--station=medium_voltage_60hz", "--config.scenario.records_per_class=1"
    run("simulate", *flags, "--config.scenario.submodules=3", f"--out={tmp_path / 'mv.h5'}")
    assert set(hj.Dataset.load(tmp_path / "mv.h5").meta["nominal_frequency"]) == {60}
    refused = run("train", *flags, f"--data={tmp_path / 'mv.h5'}", f"--out={tmp_path / 'model'}", status=1)
    assert "--station" in refused.stderr
