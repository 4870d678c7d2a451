"""The DC filter's field scenario."""

import dataclasses

import jax
import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.errors import InputError
from hvdc_jax.plants.dc_filter import field
from hvdc_jax.plants.dc_filter.field import FilterFieldScenario
from hvdc_jax.plants.dc_filter.measurement import ANALOG_CHANNELS
from hvdc_jax.plants.dc_filter.transient import waveforms
from tests.plants import dc_filter_netlist, ngspice

# The fault comes halfway through the stored span.
SHORT = FilterFieldScenario(seed=5, states=3, fault_time=0.02, stored_from=0.0, stored_until=0.04)


@pytest.fixture(scope="module")
def data():
    return hj.simulate(SHORT)


def test_each_state_is_a_group_with_every_label(data, tmp_path):
    data.save(tmp_path / "field.h5")
    data = hj.Dataset.load(tmp_path / "field.h5")
    assert data.signals.shape == (84, 80, 32) and data.healthy == "normal" and data.scenario == "dc_filter_field"
    assert data.labels.tolist() == ["normal", *(f"F{number}" for number in range(101, 128))] * 3
    assert data.groups.tolist() == data.meta["operating_state"].tolist() and len(set(data.groups)) == 3
    first = data.meta[:28]
    assert first["section"].tolist() == [
        "none",
        "entry",
        *["tuning1"] * 3,
        *["tuning2"] * 3,
        *["C1"] * 10,
        *["C3"] * 10,
    ]
    assert first["position"][:8].isna().all() and (first["position"][8:] // 10).tolist() == [*range(10)] * 2
    assert first["fault_resistance"].isna().tolist() == [True] + [False] * 27


def test_draws_fill_their_ranges_and_another_seed_has_other_states():
    drawn = [field.draw(SHORT, index) for index in range(0, 29 * 400, 29)]
    decades = np.floor(np.log10([one.fault_resistance for one in drawn])).astype(int)
    np.testing.assert_allclose(np.bincount(decades + 2), [100] * 4, atol=30)
    assert np.std([one.plant.filter2.l1_inductance / 89.35e-3 for one in drawn]) == pytest.approx(0.01, rel=0.15)
    for values, low, high in (
        ([one.plant.converter.frequency for one in drawn], 49.8, 50.2),
        ([one.shift for one in drawn], -0.05, 0.05),
        ([one.state.power_pu for one in drawn], 0.1, 1.0),
    ):
        np.testing.assert_allclose([min(values), max(values)], [low, high], atol=0.03 * (high - low))
    others = {field.draw(dataclasses.replace(SHORT, seed=6), 28 * state).state for state in range(50)}
    assert not others & {one.state for one in drawn}


def test_a_label_changes_nothing_before_the_fault(data, monkeypatch):
    monkeypatch.setattr(field, "LABELS", ("normal",) * 28)
    healthy = SHORT.simulate().signals
    np.testing.assert_allclose(data.signals[:, :40], healthy[:, :40], rtol=1e-3, atol=1e-4)
    differential = data.signals[:, -1, data.channels.index("DIFrms")]
    assert differential[data.labels != "normal"].min() > 10 * differential[data.labels == "normal"].max()


def test_a_healthy_record_shows_its_state_and_a_small_spill(data):
    before = dict(zip(data.channels, data.signals[:, :40].mean(axis=1).T, strict=True))
    megawatts = before["UdCH_A1"] * before["IdLH_A1"]
    np.testing.assert_allclose(megawatts, 5000 * data.meta["power_pu"], rtol=0.1)
    assert 0.003 < np.median(before["DIFrms"] / before["IZrms"]) < 0.03


@ngspice.needs_ngspice
@pytest.mark.parametrize(("label", "shift", "ohms"), [("F112", 0.048, 60.0), ("F124", -0.031, 3.0)])
def test_a_resistive_fault_in_a_drawn_plant_agrees_with_ngspice(label, shift, ohms, tmp_path):
    step, before, after = 50e-6, 46, 300
    drawn = field.draw(SHORT, int(ohms))._replace(shift=shift, fault_resistance=ohms, ratio_errors=np.zeros(3))
    time = step * np.arange(1, before + after + 1)
    with jax.enable_x64(True):
        solve = jax.jit(waveforms, static_argnums=(1, 2, 3, 4))
        ours = np.vstack(solve(field.case_of(drawn, label), step, before * step, before, after))
    text = dc_filter_netlist.netlist(drawn.plant, drawn.state, label, ohms, before * step, time[-1], 1e-6, shift)
    theirs = dc_filter_netlist.solve(text, tmp_path, ANALOG_CHANNELS, time)
    relative = np.linalg.norm(ours - theirs, axis=0) / np.maximum(np.linalg.norm(theirs, axis=0), 1e-4)
    print(f"largest RMS difference: {relative.max():.3%} in {ANALOG_CHANNELS[relative.argmax()]}")
    assert relative.max() < 0.01


@pytest.mark.parametrize(
    "change",
    [
        {"states": 0},
        {"fault_resistance_range": (100, 1)},
        {"fault_resistance_range": (1e-9, 1)},
        {"full_voltage_power_range": (0.5,)},
        {"metallic_return_share": 50},
        {"frequency_drift": 50},
        {"fault_time": 2.0},
        {"step": 1e-3},
    ],
    ids=str,
)
def test_a_bad_value_is_named(change):
    with pytest.raises(InputError, match=next(iter(change))):
        hj.simulate("dc_filter_field", **change)
