"""The DC filter's recorder and the paper's data set."""

import dataclasses
import math

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import InputError
from hvdc_jax.plants.dc_filter import measurement
from hvdc_jax.plants.dc_filter.measurement import ANALOG_CHANNELS, FLAGS
from hvdc_jax.plants.dc_filter.parameters import Converter, Line, Plant, Protection, Sensors
from hvdc_jax.plants.dc_filter.scenario import PaperScenario, simulate
from tests.plants import dc_filter_netlist, ngspice

FAULT_SAMPLE = 220
SHORT = PaperScenario(
    metallic_full_voltage_powers=(1.0,),
    metallic_reduced_voltage_powers=(),
    ground_reduced_voltage_powers=(0.1,),
    fault_time=0.11,
    stored_from=0.0,
    stored_until=0.3,
)
TABLE_A1 = """
    IZ1T11rms IZ1T12rms IZ1Mrms IZ1L2rms IZ1Rrms IZ1L1rms IZ2T21rms IZ2Mrms IZ2L2rms IZ2Rrms IZ2L1rms IZrms
    IZPrms DIFrms SER1DCP1 SER2DCP1 SER3DCP1 SER1DCP2 SER2DCP2 SER3DCP2 SER1DCP3 SER2DCP3 SER3DCP3 SER1DCP4
    UdCH_A1 UdCH_A2 IdLH_A1 IdLH_A2 UdCH_B1 UdCH_B2 IdLH_B1 IdLH_B2
"""


@pytest.fixture(scope="module")
def data():
    return simulate(SHORT)


@pytest.fixture(scope="module")
def exact():
    return simulate(dataclasses.replace(SHORT, sensors=Sensors(gain_error=0.0, noise=0.0)))


def pick(data, *names):
    return data.signals[..., [data.channels.index(name) for name in names]]


def test_the_default_is_the_papers_scheme():
    scenario = PaperScenario()
    assert len(set(scenario.operating_states())) == 26
    assert scenario.fault_points == tuple(f"F{number}" for number in range(101, 128))
    recorder = scenario.recorder()
    assert (recorder.fault_sample, recorder.first_sample, recorder.end_sample) == (2000, 4200, 8200)


def test_the_data_set_is_described_and_survives_the_store(data, tmp_path):
    data.save(tmp_path / "dc.h5")
    data = Dataset.load(tmp_path / "dc.h5")
    assert data.signals.shape == (54, 600, 32)
    assert (data.scenario, data.sample_rate, data.healthy) == ("dc_filter_paper", 2000, None)
    assert list(data.channels) == TABLE_A1.split()
    assert data.units == ("A",) * 14 + ("",) * 10 + ("kV", "kV", "kA", "kA") * 2
    facts = data.meta.set_index(["wiring", data.labels])
    assert facts.loc[("C26", "F119"), ["section", "position", "power_pu"]].tolist() == ["C3", 15, 0.1]
    assert facts.loc[("C36", "F105"), "section"] == "tuning2"
    assert math.isnan(facts.loc[("C36", "F105"), "position"])


def test_same_seed_same_data_and_no_global_setting_changes(data):
    assert simulate(SHORT).fingerprint == data.fingerprint
    other = simulate(dataclasses.replace(SHORT, seed=1))
    assert not set(other.digests) & set(data.digests)
    assert not jax.config.jax_enable_x64


def test_span_and_batch_change_no_sample(data):
    """One record on one device, stored from after its flags rose."""
    changes = {"ground_reduced_voltage_powers": (), "stored_from": 0.25, "stored_until": 0.28}
    alone = simulate(dataclasses.replace(SHORT, fault_points=("F101",), **changes))
    np.testing.assert_allclose(alone.signals[0], data.signals[0, 500:560], rtol=1e-5)


def test_nothing_shows_the_label_before_the_fault(exact):
    before = exact.signals[:, : FAULT_SAMPLE + 1].reshape(2, 27, -1, 32)
    np.testing.assert_allclose(before, np.broadcast_to(before[:, :1, :1], before.shape), rtol=1e-5, atol=1e-7)
    assert (pick(exact, "DIFrms")[:, FAULT_SAMPLE + 1] > 1e-3).all()


def test_pole_2_carries_the_metallic_return_and_is_otherwise_idle(exact):
    metallic, grounded = pick(exact, "IdLH_A1", "IdLH_A2", "UdCH_B2")[[0, 27], 0]
    assert metallic[:2] == pytest.approx([6.25, 6.25], rel=1e-3)
    assert grounded == pytest.approx([0.625 / 0.7, 0, 0], rel=2e-3)


def test_sensor_errors_have_the_stated_size_in_every_record(data, exact):
    names = ("IZ1T12rms", "IZ1Mrms", "IZ2Rrms", "IZrms", "UdCH_B1", "IdLH_A1")
    errors = pick(data, *names) / pick(exact, *names) - 1
    assert errors.mean(axis=1).std() == pytest.approx(0.002, rel=0.15)
    np.testing.assert_allclose(errors.std(axis=1), 0.002, rtol=0.15)
    assert np.abs(np.corrcoef(errors[..., 0]) - np.eye(54)).max() < 0.25


def plain_rms(waves, steps_per_sample, steps_per_cycle):
    cycles = sliding_window_view(waves, steps_per_cycle, axis=0)[::steps_per_sample]
    return np.hstack([cycles[:, :14].std(axis=2), np.sqrt(np.mean(cycles[:, 14:] ** 2, axis=2))])


@pytest.mark.parametrize(("steps", "cycle"), [(10, 40), (3, 7)])
def test_rms_matches_a_plain_reference(steps, cycle):
    waves = 5 + np.random.default_rng(0).normal(size=(100 * steps, 22))
    waves[: 10 * steps] *= 1e8  # An inrush must not swamp what follows it.
    with jax.enable_x64(True):
        rms = jax.jit(measurement.one_cycle_rms, static_argnums=(1, 2))(np.split(waves, 2), steps, cycle)
    np.testing.assert_allclose(rms, plain_rms(waves, steps, steps * cycle), rtol=1e-10)


@ngspice.needs_ngspice
@pytest.mark.parametrize(("state", "label"), [(0, "F104"), (0, "F121"), (1, "F101")])
def test_recorded_channels_agree_with_ngspice(exact, state, label, tmp_path):
    text = dc_filter_netlist.netlist(SHORT.plant, SHORT.operating_states()[state], label, 0.01, 0.11, 0.3, 3e-6)
    waves = dc_filter_netlist.solve(text, tmp_path, ANALOG_CHANNELS, 50e-6 * np.arange(1, 5991))
    theirs = plain_rms(waves, 10, 400)
    ours = pick(exact, *ANALOG_CHANNELS)[27 * state + SHORT.fault_points.index(label), 40:]
    relative = np.abs(ours - theirs) / np.maximum(theirs, 1e-4)
    print(f"largest difference of a sample: {relative.max():.3%}")
    assert relative.max() < 0.01


def test_a_flag_waits_for_its_pickup_time_and_then_latches():
    readings = np.zeros((40, 22), np.float32)
    readings[:, ANALOG_CHANNELS.index("UdCH_A1")] = 800
    readings[30:, ANALOG_CHANNELS.index("UdCH_A1")] = 279
    readings[[2, 3, 4, 6, 7, 8, 10, 11, 12, 13], ANALOG_CHANNELS.index("DIFrms")] = 4.1
    readings[20:25, ANALOG_CHANNELS.index("IZ1T12rms")] = 0.11
    readings[:, ANALOG_CHANNELS.index("IZ1Rrms")] = 12.9
    flags = measurement.with_flags(readings, Protection(pickup_time=0.003), 1000)[:, 14:24]
    rises = np.array([13, 23, 40, 40, 40, 40, 40, 40, 40, 33])
    np.testing.assert_array_equal(flags, np.arange(40)[:, None] >= rises)


def test_recorded_flags_follow_from_the_recorded_readings(data):
    for flag, (setting, watched) in FLAGS.items():
        excess = pick(data, *watched).max(axis=2) - getattr(SHORT.protection, setting)
        crossed = np.pad(excess < 0 if flag == "SER1DCP4" else excess > 0, ((0, 0), (200, 0)))
        expected = np.maximum.accumulate(sliding_window_view(crossed, 201, axis=1).all(axis=2), axis=1)
        np.testing.assert_array_equal(pick(data, flag)[..., 0], expected)


@pytest.mark.parametrize(
    ("flag", "numbers"), [("SER2DCP1", range(108, 118)), ("SER3DCP1", range(118, 128)), ("SER1DCP4", [101])]
)
def test_unbalance_and_undervoltage_flags_are_selective(data, flag, numbers):
    raised = pick(data, flag)[:, -1, 0] == 1
    assert data.labels[raised].tolist() == 2 * [f"F{number}" for number in numbers]


@pytest.mark.parametrize(
    ("settings", "field", "value"),
    [
        (PaperScenario(), "seed", -1),
        (PaperScenario(), "seed", 1.5),
        (PaperScenario(), "fault_points", ("F128",)),
        (PaperScenario(), "fault_points", "F101"),
        (PaperScenario(), "fault_points", ()),
        (PaperScenario(), "ground_full_voltage_powers", (0.0,)),
        (PaperScenario(), "fault_resistance", 1e-9),
        (PaperScenario(), "fault_time", 6.0),
        (PaperScenario(), "stored_from", 4.1),
        (PaperScenario(), "stored_from", 2.10001),
        (PaperScenario(), "stored_until", 5.5),
        (PaperScenario(), "sample_rate", 2010.0),
        (PaperScenario(), "step", 30e-6),
        (PaperScenario(), "step", 250e-6),
        (PaperScenario(), "plant", None),
        (Plant().filter1, "l1_inductance", math.nan),
        (Converter(), "firing_angle_degrees", 89.0),
        (Converter(), "characteristic_orders", (13,)),
        (Converter(), "other_amplitudes", (0.5,)),
        (Line(), "sections", 0),
        (Sensors(), "noise", "0.1"),
        (Protection(), "differential", True),
    ],
)
def test_a_bad_value_is_named(settings, field, value):
    with pytest.raises(InputError, match=field):
        dataclasses.replace(settings, **{field: value})


def test_a_scenario_needs_an_operating_state():
    with pytest.raises(InputError, match="powers"):
        dataclasses.replace(SHORT, metallic_full_voltage_powers=(), ground_reduced_voltage_powers=())
