"""The field scenario: its unequal parts, modulations and events, against ngspice and physics."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import ARM_LABELS, LABELS, OUTSIDE_EVENTS
from hvdc_jax.plants.mmc import draws
from hvdc_jax.plants.mmc.circuit import Emergency, advance
from hvdc_jax.plants.mmc.field import LinkFieldScenario, simulate_labels
from hvdc_jax.plants.mmc.link import LinkCase, load_flow_state, run_period, source_voltage
from hvdc_jax.plants.mmc.recorder import LinkRecorder, side_by_side
from tests.plants import mmc_netlist
from tests.plants.ngspice import needs_ngspice

NO_ERRORS = dict.fromkeys(("gain_error", "current_offset", "current_noise", "voltage_noise", "frequency_drift"), 0.0)
EXACT = LinkFieldScenario(
    records_per_class=18, sample_interval=2e-4, settling_time=0.2, capacitor_voltages=True, **NO_ERRORS
)
CYCLE = 100  # Samples.


@pytest.fixture(scope="module")
def data():
    return hj.simulate(EXACT, outside_share=0.2)


@pytest.fixture(scope="module")
def healthy():
    return simulate_labels(EXACT, np.array(["normal"] * 126))


def calm(data):
    return data.select((data.meta["event"] == "none") & (data.labels == "normal"))


def capacitors(data):
    """[record, time, arm, sub-module]"""
    return data.signals[..., 9:].reshape(*data.signals.shape[:2], 6, -1)


def harmonic(signals, order):
    return 2 * np.fft.rfft(signals[:, :-1], axis=1)[:, 5 * order] / (signals.shape[1] - 1)


def test_every_kind_of_station_and_event_occurs(data):
    meta = data.meta
    assert set(data.labels) == set(LABELS) and set(data.labels[meta["event"].isin(OUTSIDE_EVENTS)]) == {"normal"}
    counts = meta[["terminal", "modulation", "balancing", "suppression", "dc_side", "event", "switch"]].nunique()
    assert counts.tolist() == [2, 2, 3, 2, 2, 9, 3]
    assert 0.2 < (meta["event"][:126] != "none").mean() < 0.47
    assert meta["load"].between(0.1, 1).all() and (meta["power_mw"] < 0).any() and (meta["power_mw"] > 0).any()


def test_a_label_changes_nothing_before_the_onset(data, healthy):
    same = ["load", "modulation", "event", "event_time"]
    assert data.meta[same][:126].equals(healthy.meta[same])
    # A fault that shows in the last instants may not yet have moved a reading.
    for row in np.flatnonzero(data.meta["first_exposure"] < 0.099):
        shown = int(data.meta["onset"][row] * data.sample_rate)
        np.testing.assert_array_equal(data.signals[row, :shown], healthy.signals[row, :shown])
        assert np.abs(data.signals[row] - healthy.signals[row]).max() > 0


def test_each_station_carries_its_power_and_keeps_its_capacitors(healthy):
    steady = calm(healthy)
    meta, at_grid = steady.meta, steady.meta["terminal"] == "grid"
    dc_power = 400 * steady.signals[:, :-1, 3:6].sum(axis=2).mean(axis=1) * np.where(at_grid, 1, -1)
    np.testing.assert_allclose(dc_power, meta["power_mw"], rtol=0.05, atol=25)
    apparent = 1.5 * 220 * np.sqrt(2 / 3) * np.abs(harmonic(steady.signals[..., 0], 1))
    np.testing.assert_allclose(apparent, np.hypot(meta["power_mw"], meta["reactive_power_mvar"]), rtol=0.06, atol=25)
    assert np.abs(capacitors(steady) / (400 / 9) - 1).max() < 0.3


def test_suppression_and_balancing_do_what_they_say(healthy):
    steady = calm(healthy)
    second = np.abs(harmonic(steady.signals[..., 3] + steady.signals[..., 6], 2)) / steady.meta["load"]
    on, off = (second[steady.meta["suppression"] == state].median() for state in (True, False))
    assert on < off / 5
    apart = steady.meta.assign(apart=np.ptp(capacitors(steady), axis=3).max(axis=(1, 2))).groupby("balancing")["apart"]
    assert apart.max()["full_sorting"] < 0.2 < apart.median()["reduced_switching"]


def test_a_sub_module_bypasses_itself_at_one_and_a_half_times_its_voltage():
    scenario = dataclasses.replace(EXACT, least_power=0.9, earliest_onset=0.0, latest_onset=0.0)
    data = simulate_labels(scenario, np.array(["b_lower"] * 64))
    rows = np.flatnonzero(data.meta["bypass"] < 0.09)
    assert len(rows) > 2
    for row in rows:
        own = capacitors(data)[row, :, ARM_LABELS.index("b_lower"), data.meta["submodule"][row] - 1]
        after = own[round(data.meta["bypass"][row] * data.sample_rate) :]
        assert np.ptp(after) == 0 and 1.5 <= after[0] / (400 / 9) < 1.505 and own.max() == after[0]


def test_blocking_stops_the_currents_and_a_short_draws_far_more_than_any_load(data):
    last = np.abs(data.signals[:, -CYCLE // 2 :, 3:9]).max(axis=(1, 2))
    assert (last[data.meta["event"] == "blocking"] < 0.01).sum() >= 3
    assert last[data.meta["event"] == "dc_pole_fault"].max() > 7 > last[:126].max()


def test_sensor_errors_have_their_stated_size(healthy):
    stated = {name: getattr(LinkFieldScenario(), name) for name in ("current_offset", "current_noise")}
    error = simulate_labels(dataclasses.replace(EXACT, **stated), healthy.labels).signals - healthy.signals
    rated = np.hypot(800 / 400 / 3, 800 / 220 / np.sqrt(3) / 2)
    assert error[..., :9].std(axis=1).mean() == pytest.approx(0.01 * rated, rel=0.01)
    assert np.abs(error[..., :9].mean(axis=1)).max() == pytest.approx(0.01 * rated, rel=0.15)


def test_more_sub_modules_store_the_same_energy_and_ripple_less():
    short = dataclasses.replace(EXACT, settling_time=0.1, disturbed_share=0.0, modulations=("nearest_level",))
    few, many = (simulate_labels(dataclasses.replace(short, submodules=n), np.array(["normal"] * 8)) for n in (0, 40))
    swings = [np.ptp(capacitors(one).sum(axis=3), axis=1).mean() for one in (few, many)]
    assert swings[1] == pytest.approx(swings[0], rel=0.35)
    assert (
        np.abs(np.diff(many.signals[..., :3], 2, axis=1)).mean()
        < np.abs(np.diff(few.signals[..., :3], 2, axis=1)).mean() / 2
    )


@needs_ngspice
def test_unequal_parts_and_pwm_agree_with_ngspice(tmp_path):
    scenario = dataclasses.replace(EXACT, step=2e-6, modulations=("phase_shifted",), least_power=0.6)
    link = LinkRecorder.of(scenario).link
    case = draws.draw(scenario, np.random.default_rng(0))[0]
    case = case._replace(
        faults=(case.faults[0]._replace(arm=7, onset=50),), parts=case.parts._replace(stiff=False), disturbances=None
    )
    batch = jax.device_put(side_by_side([case]))

    def period(state, tick):
        state, gates = run_period(link, batch, state, tick)
        return state, (state.circuit, gates)

    history = jax.lax.scan(period, load_flow_state(link, batch, -501), jnp.arange(-501, 1000))[1]
    states, gates = jax.tree.map(lambda x: np.asarray(x)[..., 0], history)
    arms, voltages = mmc_netlist.replay(link, case, jax.tree.map(lambda x: x[500], states), gates[501:], tmp_path)
    error = np.sqrt(np.mean((states.arm_current[501:] - arms) ** 2, axis=0) / np.mean(arms**2, axis=0)).max()
    print(f"\nworst arm current {error:.2%} RMS")
    assert error < 0.005 and np.abs(states.capacitor_voltage[501:] - voltages).max() < 25


def test_a_blocked_converter_on_shorted_poles_is_a_three_phase_short():
    """Every arm then conducts through its bypassing diodes, so the AC current meets the transformer and half an arm."""
    link = LinkRecorder.of(EXACT).link
    circuit, case = link.circuit, side_by_side([draws.draw(EXACT, np.random.default_rng(0))[0]])
    case = jax.device_put(LinkCase(case.point._replace(frequency=np.float32([50])), ()))
    emergency = Emergency(np.ones((2, 1), bool), np.full((circuit.cable_sections + 1, 1), 1e3, np.float32))

    def period(state, tick):
        sources = source_voltage(link, case, tick), source_voltage(link, case, tick + 1)
        gates = jnp.ones(state.capacitor_voltage.shape, bool)
        state = advance(circuit, state, gates, sources, case.faults, tick, link.step, 2, None, emergency)[0]
        return state, state.arm_current[:, :, 0, 0]

    start = load_flow_state(link, case, 0).circuit
    end, arms = jax.lax.scan(period, start, jnp.arange(30_000))
    peak = np.abs(np.fft.rfft(arms[-1000:, 0] - arms[-1000:, 1], axis=0)[1]) / 500
    np.testing.assert_allclose(peak, 220e3 * np.sqrt(2 / 3) / (100 * np.pi * (0.0347 + 0.05 / 2)), rtol=0.02)
    assert arms[-1000:].max() < 5 and (end.capacitor_voltage >= start.capacitor_voltage).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"modulations": "pwm"}, "phase_shifted"),
        ({"labels": ("a_uper",)}, "a_upper"),
        ({"least_power": 0.9, "most_power": 0.5}, "least_power"),
        ({"gain_error": 2}, "per unit"),
        ({"circuit": {"bypass_level": 0.5}}, "bypass_level"),
    ],
)
def test_bad_fields_are_refused(changes, message):
    with pytest.raises(hj.InputError, match=message):
        hj.scenario("mmc_field", **changes)
