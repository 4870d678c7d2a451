"""Several open switches in one link, against ngspice. `pytest -s` prints the figures of docs/mmc-plant.md."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.frames import ARM_AXES
from hvdc_jax.plants.mmc.link import Link, LinkCase, load_flow_state, run_period
from hvdc_jax.plants.mmc.open_switch import NEVER, Fault
from hvdc_jax.plants.mmc.parameters import Circuit, Control
from hvdc_jax.plants.mmc.recorder import side_by_side
from tests.plants import mmc_netlist
from tests.plants.ngspice import needs_ngspice

# A quarter of the reference link's voltages and currents: ngspice does not converge on sub-modules of 100 kV.
CIRCUIT = Circuit(rated_power=50e6, ac_voltage=55e3, dc_voltage=100e3).with_submodules(4)
LINK = Link(CIRCUIT, Control(period=40e-6), step=1e-6)  # At 4 us, ngspice's own error passes 1 %.
BEFORE, AFTER = 750, 500  # Control periods on either side of t = 0.
A_UPPER, B_UPPER, A_LOWER, C_LOWER = (
    np.ravel_multi_index((*arm, 1), ARM_AXES) for arm in [(0, 0), (0, 1), (1, 0), (1, 2)]
)
T1, T2, NONE = True, False, Fault(0, 0, False, NEVER)
# The power towards the faulted terminal, and its faults.
CASES = {
    "one arm in turn": (-25e6, [Fault(B_UPPER, 1, T2, 20), Fault(B_UPPER, 3, T2, 120), Fault(B_UPPER, 0, T1, 200)]),
    "one older": (25e6, [Fault(C_LOWER, 3, T1, -500), Fault(B_UPPER, 1, T2, 50), Fault(A_LOWER, 0, T1, 100)]),
    "one leg at once": (0.0, [Fault(A_UPPER, 1, T2, 20), Fault(A_LOWER, 1, T2, 20), NONE]),
}
CASE = side_by_side([LinkCase(OperatingPoint(power, 15e6, 100e3, 50.0, 0.0), tuple(f)) for power, f in CASES.values()])


@pytest.fixture(scope="module")
def history():
    """The circuit at the end of each period and the gates, from the period before t = 0; and the exposures."""
    case = jax.device_put(CASE)

    def period(state, tick):
        state, gates = run_period(LINK, case, state, tick)
        return state, (state.circuit, gates)

    end, kept = jax.lax.scan(period, load_flow_state(LINK, case, -BEFORE), jnp.arange(-BEFORE, AFTER))
    return jax.tree.map(lambda x: np.asarray(x)[BEFORE - 1 :], kept), jax.device_get(end.exposures)


@needs_ngspice
@pytest.mark.parametrize("record", range(len(CASES)), ids=CASES)
def test_several_faults_agree_with_ngspice(history, record, tmp_path):
    case, (states, gates) = jax.tree.map(lambda x: x[..., record], (CASE, history[0]))
    start = jax.tree.map(lambda x: x[0], states)
    # With less leakage, ngspice cannot find the potential of an arm that stands at zero current between two faults.
    arms, voltages = mmc_netlist.replay(LINK, case, start, gates[1:], tmp_path, off_resistance=1e6)
    error = np.sqrt(np.mean((states.arm_current[1:] - arms) ** 2, axis=0) / np.mean(arms**2, axis=0)).max()
    apart = np.abs(states.capacitor_voltage[1:] - voltages).max() / LINK.circuit.submodule_voltage
    print(f"\nworst arm current {error:.2%} RMS, worst capacitor {apart:.3%}")
    assert error < 0.005 and apart < 5e-4


def test_each_fault_shows_after_its_own_onset_and_within_the_record(history):
    for fault, exposure in zip(CASE.faults, history[1], strict=True):
        present = fault.onset != NEVER
        np.testing.assert_array_equal(exposure.first != NEVER, present)
        assert (exposure.first // LINK.steps_per_period >= np.maximum(fault.onset, 0))[present].all()
        assert (exposure.periods[present] > 0).all() and not exposure.periods[~present].any()


def test_stray_charge_is_what_the_commands_do_not_explain(history):
    (states, gates), exposures = history
    current = (states.arm_current[1:] + states.arm_current[:-1]) / 2
    commanded = LINK.control.period * (gates[1:] * current[:, None]).sum(axis=0, dtype=float)
    stray = LINK.circuit.capacitance * (states.capacitor_voltage[-1] - states.capacitor_voltage[0]) - commanded
    expected = sum(
        np.asarray(fault.submodule_mask(4, fault.onset != NEVER)) * exposure.stray_charge
        for fault, exposure in zip(CASE.faults, exposures, strict=True)
    )
    assert expected.max() > 0.05
    np.testing.assert_allclose(stray, expected, atol=0.002)  # The trapezoids miss the diodes' corners.
