"""The link's circuit, stepped through one control period with its gates held.

An arm's current is positive from the + pole towards the - pole, which charges an inserted capacitor.
The AC current, upper minus lower, flows out to the AC source. The cable's flows from wind farm to grid.
No star point is earthed, so the poles mirror each other and the cable is solved pole to pole.

The method is leapfrog: currents move charge, then voltages drive currents. It is explicit, of second
order in the inductors and capacitors, and adds no damping of its own.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.mmc.frames import ARM_AXES, AT_GRID, SIDE_SIGN, total
from hvdc_jax.plants.mmc.parameters import Circuit

NEVER = np.iinfo(np.int32).max


class CircuitState(NamedTuple):
    capacitor_voltage: jax.Array  # [submodule, side, phase, terminal, record]
    arm_current: jax.Array  # [side, phase, terminal, record]
    cable_voltage: jax.Array  # [section + 1, record], pole to pole, from the wind farm's end
    cable_current: jax.Array  # [section, record]


class Fault(NamedTuple):
    """One switch that stays open for good. Each field is [record]."""

    arm: jax.Array  # A flat index into [side, phase, terminal].
    submodule: jax.Array
    t1_open: jax.Array  # T1 inserts the capacitor. If false, the open switch is T2, which bypasses it.
    onset: jax.Array  # In control periods; NEVER in a healthy record.


class _Flow(NamedTuple):
    """What changes at every step. The capacitors of an arm share one current, so their charge is enough."""

    arm_current: jax.Array
    cable_voltage: jax.Array
    cable_current: jax.Array
    arm_charge: jax.Array  # Since the period began.
    diode_charge: jax.Array  # Into the faulty sub-module's capacitor, since the period began.
    exposure: jax.Array


def ac_current(arm_current: jax.Array) -> jax.Array:
    return arm_current[0] - arm_current[1]


def circulating_current(arm_current: jax.Array) -> jax.Array:
    """What a leg carries from pole to pole, its third of the DC current included."""
    return (arm_current[0] + arm_current[1]) / 2


def dc_voltage(cable_voltage: jax.Array) -> jax.Array:
    """[terminal, record]"""
    return jnp.where(AT_GRID, cable_voltage[-1], cable_voltage[0])


def cable_section(circuit: Circuit) -> tuple[float, float, np.ndarray]:
    """A pi section's loop resistance and inductance, and each node's capacitance from pole to pole."""
    km = circuit.cable_km / circuit.cable_sections
    share = np.array([0.5, *[1.0] * (circuit.cable_sections - 1), 0.5], np.float32)[:, None]
    return (
        2 * km * circuit.cable_resistance_per_km,
        2 * km * circuit.cable_inductance_per_km,
        share * km * circuit.cable_capacitance_per_km / 2,
    )


def arm_current_slope(circuit: Circuit, arm_drive: jax.Array, ac_drop: jax.Array | float) -> jax.Array:
    """di/dt of each arm, from Kirchhoff's laws.

    Args:
        circuit: The circuit's values.
        arm_drive: Half the DC voltage, less the drop over the arm's sub-modules and resistance.
        ac_drop: The AC source's voltage, plus the drop over the transformer's resistance.
    """
    upper, lower = arm_drive
    circulating_slope = (upper + lower) / (2 * circuit.arm_inductance)
    ac_drive = (upper - lower) / 2 - ac_drop
    star_point = total(ac_drive) / 3  # It floats to wherever the three AC currents sum to zero.
    return circulating_slope + SIDE_SIGN * ((ac_drive - star_point) / (2 * circuit.ac_inductance))


def advance(
    circuit: Circuit,
    state: CircuitState,
    gates: jax.Array,
    source_voltage: tuple[jax.Array, jax.Array],
    fault: Fault,
    tick: jax.Array,
    step: float,
    steps: int,
) -> tuple[CircuitState, jax.Array]:
    """Runs the control period numbered `tick`, in `steps` steps of `step` seconds.

    `gates` is true for each sub-module that is commanded in. `source_voltage` holds the AC sources' phase
    voltages at the period's start and end. Beside the new state comes each record's first step at which
    actual and commanded insertion differ, or NEVER.
    """
    faulty_arm = np.arange(np.prod(ARM_AXES)).reshape(*ARM_AXES, 1) == fault.arm
    faulty = faulty_arm & (np.arange(circuit.submodules).reshape(-1, 1, 1, 1, 1) == fault.submodule)
    # While its open switch is the one commanded on, a sub-module is left with its two diodes.
    on_diodes = faulty & (tick >= fault.onset) & (gates == fault.t1_open)
    inserted = gates & ~on_diodes
    inserted_voltage = total(jnp.where(inserted, state.capacitor_voltage, 0))
    elastance = total(inserted.astype(jnp.float32)) / circuit.capacitance
    diode_capacitor_voltage = total(jnp.where(on_diodes, state.capacitor_voltage, 0), axes=4)

    def in_faulty_arm(values: jax.Array) -> jax.Array:
        return total(jnp.where(faulty_arm, values, 0), axes=3)

    # What a volt across the faulty sub-module takes from each arm's current in one step.
    response = step * arm_current_slope(circuit, faulty_arm.astype(jnp.float32), 0.0)
    own_response = in_faulty_arm(response)
    cable_resistance, cable_inductance, node_capacitance = cable_section(circuit)

    def move_charge(flow: _Flow, span: jax.Array | float) -> _Flow:
        into_wind_farm, into_grid = total(flow.arm_current[0])
        along_cable = jnp.concatenate([-into_wind_farm[None], flow.cable_current, into_grid[None]])
        return flow._replace(
            cable_voltage=flow.cable_voltage + span / node_capacitance * (along_cable[:-1] - along_cable[1:]),
            arm_charge=flow.arm_charge + span * flow.arm_current,
            diode_charge=flow.diode_charge + span * jnp.maximum(in_faulty_arm(flow.arm_current), 0),
        )

    def drive_currents(flow: _Flow, index: jax.Array) -> _Flow:
        start, end = source_voltage
        source = start + (end - start) * ((index.astype(jnp.float32) + 0.5) / steps)
        arm_drop = inserted_voltage + elastance * flow.arm_charge + circuit.arm_resistance * flow.arm_current
        ac_drop = source + circuit.transformer_resistance * ac_current(flow.arm_current)
        slope = arm_current_slope(circuit, dc_voltage(flow.cable_voltage) / 2 - arm_drop, ac_drop)
        if_bypassed = flow.arm_current + step * slope

        # The diodes insert the capacitor for a positive current and bypass it for a negative one. Between
        # the two, both block, and the sub-module takes whatever voltage holds the current at zero.
        has_diodes = diode_capacitor_voltage > 0
        if_inserted = jnp.where(has_diodes, diode_capacitor_voltage + flow.diode_charge / circuit.capacitance, 0)
        blocking = in_faulty_arm(if_bypassed) / own_response
        diode_voltage = jnp.clip(blocking, 0, if_inserted)
        exposed = has_diodes & jnp.where(fault.t1_open, blocking < if_inserted, blocking > 0)

        cable_drive = flow.cable_voltage[:-1] - flow.cable_voltage[1:] - cable_resistance * flow.cable_current
        return flow._replace(
            arm_current=if_bypassed - response * diode_voltage,
            cable_current=flow.cable_current + step / cable_inductance * cable_drive,
            exposure=jnp.where(exposed, jnp.minimum(flow.exposure, index), flow.exposure),
        )

    def leapfrog(index: jax.Array, flow: _Flow) -> _Flow:
        # Charges run half a step ahead of currents, and fall back into line at the period's end.
        return drive_currents(move_charge(flow, jnp.where(index == 0, step / 2, step)), index)

    flow = _Flow(
        state.arm_current,
        state.cable_voltage,
        state.cable_current,
        arm_charge=jnp.zeros_like(state.arm_current),
        diode_charge=jnp.zeros_like(diode_capacitor_voltage),
        exposure=jnp.full_like(fault.onset, NEVER),
    )
    flow = move_charge(jax.lax.fori_loop(jnp.int32(0), jnp.int32(steps), leapfrog, flow), step / 2)
    charge = jnp.where(on_diodes, flow.diode_charge, jnp.where(gates, flow.arm_charge, 0))
    voltage = state.capacitor_voltage + charge / circuit.capacitance
    # An empty capacitor is beyond this model. NaN is sure to be noticed, because it stays.
    voltage = jnp.where(voltage > 0, voltage, jnp.nan)
    return CircuitState(voltage, flow.arm_current, flow.cable_voltage, flow.cable_current), flow.exposure
