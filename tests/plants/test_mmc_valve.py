"""Full-size valves: against pulsim at 200 sub-modules, and `mmc_valve` against the physics that it should show."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pulsim
import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import ARM_LABELS
from hvdc_jax.plants.mmc.circuit import Parts
from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.link import Link, LinkCase, load_flow_state, run_period
from hvdc_jax.plants.mmc.open_switch import Fault
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from hvdc_jax.plants.mmc.recorder import side_by_side
from tests.valve.arms import without_commands

LINK = Link(Circuit().with_submodules(200), Control(period=50e-6), step=25e-6)
BEFORE, AFTER, ONSET, FAULTY = 600, 800, 100, 17  # Control periods, and the sub-module in the grid's a_upper.
COUNT, SPARES = 40, 4
STATION = hj.Station("100 MVA", "80 kV", "42 kV", 50, COUNT)


def in_pulsim(start, dc_voltage, gates):
    """The grid's terminal under the same insertion counts, which pulsim balances by its own sorting."""
    circuit, builder, arms = LINK.circuit, pulsim.CircuitBuilder(), []
    periods, currents = len(gates), start.arm_current[..., 1]

    def period(time):
        return min(max(int(time / LINK.control.period - 1e-6), 0), periods - 1)

    builder.add_voltage_source("v_pos", "pos", "gnd", dc_voltage / 2)
    builder.add_voltage_source("v_neg", "gnd", "neg", dc_voltage / 2)
    builder.add_resistor("r_star", "star", "gnd", 1e7)
    for k, phase in enumerate("abc"):
        source = 0.0, circuit.peak_phase_voltage, circuit.frequency, np.pi / 2 - 2 * np.pi * k / 3
        builder.add_sine_voltage_source(f"v_{phase}", f"source_{phase}", "star", *source)
        builder.add_resistor(f"r_{phase}", f"winding_{phase}", f"source_{phase}", circuit.transformer_resistance)
        ac_current = currents[0, k] - currents[1, k]
        builder.add_inductor(f"l_{phase}", phase, f"winding_{phase}", circuit.transformer_inductance, ac_current)
        for side, (arm, top, bottom) in enumerate([(f"{phase}p", "pos", phase), (f"{phase}n", phase, "neg")]):
            sound = (np.arange(circuit.submodules) != FAULTY) | (arm != "ap")
            levels, voltages = gates[:, sound, side, k].sum(axis=1).tolist(), start.capacitor_voltage[sound, side, k, 1]
            builder.add_inductor(f"l_{arm}", arm, bottom, circuit.arm_inductance, currents[side, k])
            values = {
                "n_sm": len(voltages),
                "c_sm": circuit.capacitance,
                "r_on": circuit.arm_resistance / len(voltages),
            }
            values |= {"v_c_preset": voltages.tolist(), "n_on": lambda time, levels=levels: levels[period(time)]}
            arms.append(pulsim.add_mmc_thevenin_arm(builder, arm, "bridge" if arm == "ap" else top, arm, **values))
    builder.add_capacitor("c", "plate", "bridge", circuit.capacitance, start.capacitor_voltage[FAULTY, 0, 0, 1])
    for name, anode, cathode in ("1", "pos", "plate"), ("2", "bridge", "pos"):
        builder.add_switch(f"t{name}", cathode, anode, 1e4, 1e-6)
        builder.add_diode(f"d{name}", anode, cathode, 1e4, 1e-6)

    def switches(time):
        mask, is_in = pulsim.SwitchStateMask(4), bool(gates[period(time), FAULTY, 0, 0])
        mask.set(builder.switch_index_of("t1"), is_in)
        mask.set(builder.switch_index_of("t2"), not is_in and period(time) < ONSET)
        return mask

    result = pulsim.simulate(
        builder, periods * LINK.control.period, LINK.control.period / 25, mmc_arms=arms, switch_fn=switches
    )
    rows = 25 * np.arange(1, periods + 1)
    arm_currents = np.stack([np.array(result.i(f"l_{phase}{side}"))[rows] for side in "pn" for phase in "abc"], axis=1)
    return arm_currents, (np.array(result.v("plate")) - np.array(result.v("bridge")))[rows], arms


def test_200_submodules_with_an_open_switch_agree_with_pulsim():
    point = OperatingPoint(600e6, 100e6, 400e3, 50.0, 0.0)
    case = jax.device_put(side_by_side([LinkCase(point, (Fault(1, FAULTY, False, ONSET),))]))
    case = case._replace(parts=Parts(stiff=np.True_))

    def period(state, tick):
        state, gates = run_period(LINK, case, state, tick)
        return state, (state.circuit, gates[..., 1, :])

    kept = jax.lax.scan(period, load_flow_state(LINK, case, -BEFORE), jnp.arange(-BEFORE, AFTER))[1]
    states, gates = jax.tree.map(lambda x: np.asarray(x)[BEFORE - 1 :, ..., 0], kept)
    currents, faulty, arms = in_pulsim(jax.tree.map(lambda x: x[0], states), point.dc_voltage, gates[1:])
    ours, voltages = states.arm_current[1:, ..., 1].reshape(-1, 6), states.capacitor_voltage[1:, ..., 1]
    error = np.sqrt(np.mean((ours - currents) ** 2, axis=0) / np.mean(currents**2, axis=0)).max()
    apart = np.abs(voltages[:, FAULTY, 0, 0] - faulty).max() / LINK.circuit.submodule_voltage
    others = abs(np.median(voltages[-1, :, 0, 0]) - np.median(arms[0].v_c)) / LINK.circuit.submodule_voltage
    print(f"\nworst arm current {error:.2%} RMS, faulty capacitor {apart:.3%}, its arm's others {others:.3%}")
    assert faulty[-1] > 1.2 * np.median(arms[0].v_c)
    assert error < 0.005 and apart < 0.002 and others < 0.002


@pytest.fixture(scope="module")
def scenario():
    exact = {"gain_error": 0.0, "current_offset": 0.0, "current_noise": 0.0, "voltage_noise": 0.0}
    timing = {"duration": 0.2, "latest_onset": 0.1, "least_power": 0.4, "disturbed_share": 0.0}
    return STATION.scenario("mmc_valve", circuit={"spares": SPARES}, aged_share=0.3, **exact, **timing)


@pytest.fixture(scope="module")
def data(scenario):
    return scenario.simulate()


def parts(data, row):
    """[time, arm] currents, and [time, arm, sub-module] voltages, commands and [time, arm, 3] summaries, in SI."""
    currents, voltages, summaries, _, commands = np.split(data.signals[row], np.cumsum([9, 6 * COUNT, 18, 4]), axis=1)
    voltages, commands, summaries = (one.reshape(len(one), 6, -1) for one in (voltages, commands, summaries))
    return 1e3 * currents[:, 3:], 1e3 * voltages, commands, 1e3 * summaries


def faults(data, row):
    facts = data.meta.iloc[row].to_dict() | {"arm": data.labels[row]}
    for suffix in ("", "_2", "_3"):
        if facts[f"kind{suffix}"] != "none":
            own = {
                name: facts[name + suffix] for name in ("arm", "submodule", "kind", "switch", "onset", "stray_charge")
            }
            yield own | {"place": (ARM_LABELS.index(own["arm"]), own["submodule"] - 1)}


def test_each_sound_capacitor_takes_the_charge_that_its_recorded_commands_let_in(scenario, data):
    for row in range(len(data)):
        currents, voltages, commands, _ = parts(data, row)
        charge = np.cumsum(commands[:-1] * (currents[1:] + currents[:-1])[..., None] / 2, axis=0, dtype=float) / 1e4
        stray = np.abs(voltages[1:] - voltages[0] - charge / scenario.capacitances(row)).max(axis=0)
        for fault in faults(data, row):
            stray[fault["place"]] = 0
        assert set(np.unique(commands)) == {0, 1} and stray.max() < 0.001 * scenario.circuit.submodule_voltage
    assert 0.8 < scenario.capacitances(0).min() / STATION.capacitance < 0.88


def test_spares_lower_no_voltage_and_the_converter_runs_on_after_a_bypass_or_a_short(data):
    seen = set()
    for row in range(len(data)):
        currents, voltages, commands, summaries = parts(data, row)
        in_service = np.ones((6, COUNT), bool)
        for fault in faults(data, row):
            after = (slice(round(1e4 * fault["onset"]) + 2, None), *fault["place"])
            in_service[fault["place"]] = (
                np.ptp(voltages[-300:, *fault["place"]]) > 0 or commands[-300:, *fault["place"]].any()
            )
            if fault["kind"] != "open_switch":
                seen.add(fault["kind"])
                assert not commands[after].any() and np.ptp(voltages[after]) == 0
                assert (voltages[after].max() < 1) == (fault["kind"] == "short")
        np.testing.assert_allclose(np.median(voltages[-200:].mean(axis=0), axis=1), 80e3 / (COUNT - SPARES), rtol=0.08)
        np.testing.assert_allclose(currents[-200:].std(), currents[:200].std(), rtol=0.15)
        working = np.where(in_service, voltages[-1], np.nan)
        expected = np.stack([statistic(working, axis=1) for statistic in (np.nanmax, np.nanmin, np.nanmean)], axis=1)
        np.testing.assert_allclose(summaries[-1], expected, rtol=1e-4)
    assert seen == {"bypass", "short"}


def test_what_ships_names_these_faults_and_no_others(data):
    model, by_voltage = STATION.model(), []
    for row in range(len(data)):
        recording = hj.Recording(np.arange(2001) / 1e4, data.signals[row], data.channels, data.units)
        expected = {(one["arm"], one["submodule"]): one for one in faults(data, row)}
        found, guessed = (
            {(one.arm, one.submodule): one for one in reversed(model.diagnose(view).findings) if one.submodule}
            for view in (recording, without_commands(recording))
        )
        assert found.keys() | guessed.keys() <= expected.keys()
        for place, fault in expected.items():
            if fault["kind"] != "open_switch":
                assert found[place].kind == "bypass"
            elif fault["stray_charge"] > 0.02:
                assert found[place].switch == fault["switch"]
                by_voltage += [place in guessed] * (fault["stray_charge"] > 0.1)
    assert len(by_voltage) > 8 and np.mean(by_voltage) > 0.7


def test_commands_need_a_sample_in_every_control_period(scenario):
    for changes in {"sample_interval": 2e-4}, {"sample_rate": 5000.0}:
        with pytest.raises(hj.InputError, match=r"never filtered.*sample_interval"):
            dataclasses.replace(scenario, **changes)
