import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import LABELS
from hvdc_jax.errors import InputError
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from hvdc_jax.plants.mmc.scenario import PaperScenario, simulate, simulate_labels

# 133 records fill one batch on each of two devices and leave a few for a padded one.
SHORT = PaperScenario(records_per_class=19, duration=0.03, earliest_onset=0.005, latest_onset=0.01)


def short(**changes):
    return dataclasses.replace(SHORT, **changes)


@pytest.fixture(scope="module")
def data():
    return simulate(SHORT)


@pytest.fixture(scope="module")
def noiseless():
    return simulate(short(current_noise=0.0))


def test_the_defaults_have_the_papers_shape(tmp_path):
    simulate(PaperScenario(records_per_class=1)).save(tmp_path / "mmc.h5")
    data = Dataset.load(tmp_path / "mmc.h5")
    assert data.signals.shape == (7, 5001, 9)
    assert data.channels == ("Ia", "Ib", "Ic", "iap", "ibp", "icp", "ian", "ibn", "icn")
    assert data.labels.tolist() == [
        "normal",
        "a_lower",
        "a_upper",
        "b_lower",
        "b_upper",
        "c_lower",
        "c_upper",
    ]
    assert (data.sample_rate, data.healthy, data.scenario) == (50_000, "normal", "mmc_paper")
    assert set(data.units) == {"kA"}
    assert data.meta.onset[1:].between(0.03, 0.07).all()


def test_channels_keep_the_sign_convention(noiseless):
    ac, upper, lower = np.split(noiseless.signals, 3, axis=-1)
    np.testing.assert_allclose(ac, upper - lower, atol=1e-5)
    # 400 MW arrive as 1 kA, a third in each leg, and leave in phase with the grid's voltage.
    healthy = noiseless.signals[noiseless.labels == "normal", :1000].mean(axis=0)
    np.testing.assert_allclose(healthy[:, 3:].mean(axis=0), 1 / 3, rtol=0.06)
    angle = 2 * np.pi * (np.arange(1000)[:, None] / 1000 - np.arange(3) / 3)
    np.testing.assert_allclose(healthy[:, :3], 400 / 220 * np.sqrt(2 / 3) * np.cos(angle), atol=0.15)


def test_meta_describes_the_faults(data):
    healthy, faulty = data.meta[data.labels == "normal"], data.meta[data.labels != "normal"]
    assert set(healthy.switch) == {"none"}
    assert healthy[["onset", "first_exposure"]].isna().all(axis=None)
    assert set(faulty.switch) == {"T1", "T2"}
    assert set(faulty.submodule) == set(range(1, 10))
    assert faulty.onset.between(0.005, 0.01).all()
    assert (faulty.first_exposure - faulty.onset).between(0, 0.0135).all()


def test_a_label_changes_nothing_until_its_fault_shows(data):
    twins = simulate_labels(SHORT, np.full(len(data), "normal"))
    difference = np.abs(data.signals - twins.signals).max(axis=-1)
    time = np.arange(difference.shape[1]) / data.sample_rate
    onset, exposure = data.meta[["onset", "first_exposure"]].fillna(np.inf).to_numpy().T[..., None]
    assert not difference[time <= onset].any()
    # A fault that is still hidden changes only the rounding, which now and then moves a switching instant.
    assert np.mean((difference * (time <= exposure)).max(axis=1) < 1e-4) > 0.9
    assert difference[data.labels != "normal"].max(axis=1).min() > 0.05


def test_a_label_changes_no_draw(data):
    shifted = simulate_labels(SHORT, np.roll(data.labels, 1))
    both_faulty = (data.labels != "normal") & (shifted.labels != "normal")
    drawn = ["switch", "submodule", "onset"]
    pd.testing.assert_frame_equal(data.meta.loc[both_faulty, drawn], shifted.meta.loc[both_faulty, drawn])


def test_noise_is_white_and_two_amperes(data, noiseless):
    amperes = 1e3 * (data.signals - noiseless.signals)
    np.testing.assert_allclose(amperes.std(axis=(0, 1)), 2, rtol=0.01)
    for axis in range(3):
        assert abs(np.mean(amperes * np.roll(amperes, 1, axis))) < 0.02


def test_healthy_records_differ_by_more_than_noise(noiseless):
    assert noiseless.signals[noiseless.labels == "normal"].std(axis=0).mean() > 0.005


def test_the_seed_decides_the_data(data):
    assert simulate(SHORT).fingerprint == data.fingerprint
    assert not set(simulate(short(seed=1)).digests) & set(data.digests)


def test_a_record_depends_on_neither_the_device_count_nor_the_record_count(data, monkeypatch):
    devices = jax.local_devices()
    assert len(devices) > 1
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: devices[:1])
    np.testing.assert_array_equal(simulate(short(records_per_class=10)).signals, data.signals[:70])


def test_double_precision_mode_changes_nothing(data):
    with jax.enable_x64(True):
        signals = simulate(short(records_per_class=1)).signals
    np.testing.assert_array_equal(signals, data.signals[:7])


def test_the_named_capacitor_of_the_named_terminal_overcharges():
    scenario = short(terminal="wind_farm", capacitor_voltages=True, duration=0.06, sample_interval=100e-6)
    data = simulate(dataclasses.replace(scenario, records_per_class=4))
    assert data.signals.shape == (28, 601, 63)
    assert (data.sample_rate, data.units[9:]) == (10_000, ("kV",) * 54)
    assert data.signals[0, :, 3:9].mean() == pytest.approx(-1 / 3, rel=0.05)
    by_arm = data.signals[..., 9:].reshape(28, -1, 6, 9)
    assert 0.035 < (np.ptp(by_arm[:, 0], axis=-1) / by_arm[:, 0].mean(axis=-1)).max() < 0.041
    above_its_arm = (by_arm - np.median(by_arm, axis=-1, keepdims=True))[:, 300:].max(axis=1).reshape(28, 54)
    # In a rectifier it is an open T1 that overcharges its capacitor; in an inverter, an open T2.
    t1_open = np.flatnonzero(data.meta.switch == "T1")
    assert len(set(data.labels[t1_open])) > 3
    for record in t1_open:
        phase, side = data.labels[record].split("_")
        name = f"v{phase}{'p' if side == 'upper' else 'n'}{data.meta.submodule[record]}"
        assert data.channels[9 + above_its_arm[record].argmax()] == name


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (PaperScenario, "records_per_class", 0),
        (PaperScenario, "records_per_class", 2.5),
        (PaperScenario, "seed", -1),
        (PaperScenario, "terminal", "rectifier"),
        (PaperScenario, "duration", 0.05),
        (PaperScenario, "duration", 0.10001),
        (PaperScenario, "duration", 1e4),
        (PaperScenario, "step", 3e-6),
        (PaperScenario, "step", 1e-3),
        (PaperScenario, "sample_interval", 10e-6),
        (PaperScenario, "earliest_onset", 0.08),
        (PaperScenario, "power", float("nan")),
        (PaperScenario, "power", -900e6),
        (PaperScenario, "capacitor_spread", 2),
        (PaperScenario, "current_noise", "2"),
        (PaperScenario, "capacitor_voltages", "yes"),
        (PaperScenario, "circuit", {}),
        (Circuit, "submodules", True),
        (Circuit, "capacitance", 0.0),
        (Circuit, "arm_resistance", -1.0),
        (Control, "current_bandwidth", float("inf")),
    ],
)
def test_a_bad_value_is_named(kind, field, value):
    with pytest.raises(InputError, match=field):
        kind(**{field: value})


def test_an_unknown_label_is_refused():
    with pytest.raises(InputError, match="a_upper"):
        simulate_labels(SHORT, np.array([*LABELS, "a_uper"]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"circuit": Circuit(cable_capacitance_per_km=1e-15)}, "diverged"),
        ({"control": Control(current_limit=0.3)}, "did not settle"),
    ],
)
def test_a_link_that_cannot_hold_its_operating_point_is_an_error(changes, message):
    with pytest.raises(InputError, match=message):
        simulate(short(**changes))


def test_an_empty_capacitor_is_not_reversed():
    voltages = simulate(short(capacitor_spread=0.9999, capacitor_voltages=True)).signals[..., 9:]
    assert 0 < voltages.min() < 0.01
