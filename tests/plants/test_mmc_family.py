"""The family of converters in per unit, and what the field's conditions add for it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import CURRENTS, LABELS
from hvdc_jax.plants.mmc import draws
from hvdc_jax.plants.mmc.circuit import advance
from hvdc_jax.plants.mmc.fault_plan import placed
from hvdc_jax.plants.mmc.link import circuit_of, load_flow_state, run_period, source_voltage
from hvdc_jax.plants.mmc.recorder import LinkRecorder, side_by_side

NO_ERRORS = dict.fromkeys(("gain_error", "current_offset", "current_noise", "voltage_noise", "frequency_drift"), 0.0)
EXACT = hj.scenario(
    "mmc_family",
    submodules=7,
    labels=(*LABELS, "normal", "normal"),
    records_per_class=28,
    capacitor_voltages=True,
    terminal_voltages=True,
    sample_rate=1e4,
    multiple_fault_share=0.5,
    older_fault_share=0.4,
    settling_time=0.2,
    bypass_share=0.8,
    circuit={"bypass_level": 1.25},
    **NO_ERRORS,
)


@pytest.fixture(scope="module")
def data():
    return hj.simulate(EXACT)


@pytest.fixture(scope="module")
def calm(data):
    return data.select((data.labels == "normal") & (data.meta["event"] == "none"))


def parts(data):
    """AC currents, arm currents, [record, time, arm, sub-module] capacitors, AC voltages and the DC voltage."""
    ac, arms, capacitors, phases, dc = np.split(data.signals[:, :-1], [3, 9, -4, -1], axis=2)
    return ac, arms, capacitors.reshape(*ac.shape[:2], 6, -1), phases, dc[..., 0]


def amperes_per_unit(meta):
    """The rated arm current and the rated phase voltage of a converter of 1 VA and 1 V DC."""
    phase = meta["modulation_index"].to_numpy() / 2 / np.sqrt(2)
    return np.hypot(1 / 3, 1 / (3 * phase) / 2), phase


def test_counts_take_turns_with_every_label_and_event(monkeypatch):
    def record(conditions, signals, rows, numbers, labels, events, designs):
        signals[rows] = 1
        facts = {"submodules": conditions.circuit.submodules, "event": events, "label": labels}
        return pd.DataFrame(facts | {"power_mw": 0.0, "reactive_power_mvar": 0.0}, rows)

    monkeypatch.setattr("hvdc_jax.plants.mmc.family.record_drawn", record)
    data = hj.simulate("mmc_family", submodules=(3, 20, 3), records_per_class=6, outside_share=9 / 42)
    assert data.signals.shape == (51, 501, 9) and (data.channels, set(data.units)) == (CURRENTS, {"pu"})
    assert data.sample_rate == 5000 and data.meta["label"].tolist() == data.labels.tolist()
    counts = pd.crosstab([data.meta["event"], data.labels], data.meta["submodules"])
    assert counts.to_numpy().tolist() == [[4, 2]] * 7 + [[2, 1]] * 3
    assert not {4, 9, 24} & set(hj.scenario("mmc_family").submodules)


def test_designs_and_controls_span_their_ranges(data):
    meta = data.meta
    for name, low, high in (
        ("stored_energy", 20, 80),
        ("arm_reactance", 0.05, 0.3),
        ("transformer_reactance", 0.05, 0.3),
    ):
        assert low <= meta[name].min() < 1.1 * low and 0.9 * high < meta[name].max() <= high
    assert set(meta["nominal_frequency"]) == {50, 60} and set(meta["control"]) == {"vector", "energy", "open_loop"}
    assert meta["load"].min() < 0.02 and meta["modulation_index"].between(0.7, 1).all()


def test_each_design_carries_its_power_in_per_unit(calm):
    ac, arms, capacitors, phases, dc = parts(calm)
    current, voltage = amperes_per_unit(calm.meta)
    order = calm.meta["power"] * np.where(calm.meta["terminal"] == "grid", 1, -1)
    ac_power, dc_power = (phases * ac).sum(axis=2).mean(axis=1), (dc * arms[..., :3].sum(axis=2)).mean(axis=1)
    closed = (calm.meta["control"] != "open_loop").to_numpy()
    for power in ac_power * current * voltage, dc_power * current:
        np.testing.assert_allclose(power[closed], order[closed], atol=0.07)
        np.testing.assert_allclose(power, order, atol=0.25)
    np.testing.assert_allclose(phases.std(axis=1), 1, rtol=1e-3)
    np.testing.assert_allclose(dc.mean(axis=1), 1, atol=0.03)
    np.testing.assert_allclose(capacitors.mean(axis=(1, 3)), 1, atol=0.15)


def test_the_stated_energy_and_frequency_are_those_of_the_capacitors(calm):
    """An inserted capacitor charges at i / C, and a cycle of the converter's own lasts 200 samples."""
    calm = calm.select(calm.meta["balancing"] == "reduced_switching")  # Some then stay in for a whole sample.
    _, arms, capacitors, _, _ = parts(calm)
    steepest = np.abs(np.diff(capacitors, axis=1)).max(axis=3)
    current = np.abs(arms[:, 1:] + arms[:, :-1]) / 2 * amperes_per_unit(calm.meta)[0][:, None, None]
    seconds = 1 / (200 * calm.meta["nominal_frequency"])
    farads = 7 * seconds * np.median(current / (steepest + 1e-12), axis=(1, 2))
    assert set(calm.meta["nominal_frequency"]) == {50, 60}
    np.testing.assert_allclose(1e3 * 3 * farads / 7, calm.meta["stored_energy"], rtol=0.06)  # Capacitors: 5 %.


def test_further_faults_follow_the_first_in_other_sub_modules(data):
    meta = data.meta.assign(arm=data.labels)
    assert set(meta["arm_2"][data.labels == "normal"]) == {"none"}
    two = meta[meta["arm_2"] != "none"]
    assert 0.35 < len(two) / (data.labels != "normal").sum() < 0.65
    assert (two["onset_2"] >= two["onset"]).all() and 0.15 < (two["onset_2"] == two["onset"]).mean() < 0.5
    same_arm = two[two["arm_2"] == two["arm"]]
    assert len(same_arm) > 3 and (same_arm["submodule_2"] != same_arm["submodule"]).all()
    assert not (two["first_exposure_2"] < two["onset_2"].clip(lower=0)).any()


@pytest.mark.parametrize("suffix", ["", "_2"])
def test_meta_names_the_capacitors_that_went_astray(data, suffix):
    """A capacitor that took much stray charge is mostly its arm's fullest, and a bypassed one rests at its limit."""
    meta, capacitors = data.meta.assign(arm=data.labels), parts(data)[2]
    arms = [f"{phase}_{side}" for side in ("upper", "lower") for phase in "abc"]

    def own(row):
        return capacitors[row, :, arms.index(meta[f"arm{suffix}"][row])], meta[f"submodule{suffix}"][row] - 1

    astray, bypassed = np.flatnonzero(meta[f"stray_charge{suffix}"] > 0.3), meta[f"bypass{suffix}"].dropna()
    assert len(astray) > 3 and len(bypassed) > 1
    assert (
        np.mean([arm.mean(axis=0).argmax() == number for arm, number in map(own, astray)]) > 0.75
    )  # By chance, 1 / 7.
    for row, time in bypassed.items():
        arm, number = own(row)
        after = arm[round(time * data.sample_rate) :, number]
        assert np.ptp(after) == 0 and 1.25 <= after[0] < 1.28 and meta["has_bypass"][row]
    assert np.abs(data.signals[..., :9]).max() < 10  # No bypass has spread through its arm.


def test_an_older_fault_shows_from_the_start_unless_it_was_bypassed(data):
    older = data.meta[data.meta["onset"] < 0]
    gone = older[older["bypass"] == 0]
    assert 0.25 < len(older) / (data.labels != "normal").sum() < 0.55 and len(gone)
    assert gone["first_exposure"].isna().all() and not gone[["exposed_time", "stray_charge"]].any(axis=None)
    assert older["first_exposure"].min() == 0 and older["first_exposure"].median() < 0.01


def test_the_long_step_is_near_the_converged_one():
    """Two cycles of drawn converters with their faults, and the same gates at an eighth of the step."""
    conditions = dataclasses.replace(EXACT, earliest_onset=0.0, latest_onset=0.01)._with_count(7)
    link, rng = LinkRecorder.of(conditions).link, np.random.default_rng(0)
    designs = [EXACT._design(conditions.circuit, record)[0] for record in range(32)]
    case = side_by_side([draws.draw(conditions, rng, design=design)[0] for design in designs])
    case = case._replace(parts=case.parts._replace(stiff=np.False_), disturbances=None)
    case = jax.device_put(case._replace(faults=placed(case.faults, np.resize(LABELS, 32), np.ones(32, bool))))
    circuit = circuit_of(link, case)

    def period(states, tick):
        state, gates = run_period(link, case, states[0], tick)
        sources = source_voltage(link, case, tick), source_voltage(link, case, tick + 1)
        fine = advance(circuit, states[1], gates, sources, case.faults, tick, link.step / 8, 16, case.parts)[0]
        return (state, fine), (state.circuit.arm_current - fine.arm_current) / circuit.rated_arm_current

    start = load_flow_state(link, case, 0)
    error = np.sqrt(np.mean(np.square(jax.lax.scan(period, (start, start.circuit), jnp.arange(800))[1]), axis=0))
    worst = error.max(axis=(0, 1, 2))
    print(
        f"\nworst arm of each record, RMS of the rated current: median {np.median(worst):.2%}, most {worst.max():.2%}"
    )
    # The worst are faulty arms with small reactors, whose diodes commute at whole steps.
    assert np.median(worst) < 0.005 and worst.max() < 0.03


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"submodules": ()}, "submodules"),
        ({"submodules": (1, 5)}, "at least 2"),
        ({"capacitor_voltages": True}, "one value"),
        ({"circuit": {"frequency": 60}}, "circuit.frequency"),
        ({"stored_energy_range": (80, 20)}, "lowest, highest"),
        ({"controls": "open"}, "open_loop"),
        ({"older_fault_share": 2}, "at most 1"),
        ({"most_faults": 7}, "most_faults"),
    ],
)
def test_bad_fields_are_refused(changes, message):
    with pytest.raises(hj.InputError, match=message):
        hj.scenario("mmc_family", **changes)
