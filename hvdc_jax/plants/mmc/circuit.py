"""The link's circuit, stepped through one control period with its gates held.

An arm's current is positive from the + pole towards the - pole, which charges an inserted capacitor.
The AC current, upper minus lower, flows out to the AC source. The cable's flows from wind farm to grid.
No star point is earthed, so the poles mirror each other and the cable is solved pole to pole.

The method is leapfrog: currents move charge, then voltages drive currents. It is explicit, of second
order in the inductors and capacitors, and adds no damping of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.mmc.frames import (
    ARM_AXES,
    AT_GRID,
    PHASES,
    SIDE_SIGN,
    SIDES,
    Array,
    Value,
    as_ones,
    computed_once,
    total,
)
from hvdc_jax.plants.mmc.open_switch import NEVER, Diodes, Exposure, Fault, through_diodes
from hvdc_jax.plants.mmc.parameters import Circuit

_EMPTY = 2.5e-6  # Of the DC voltage. Once a capacitor is empty, D2 takes the current that would reverse it.
_DIODE_PASSES = 12  # Each leaves about half of the error before it.


class CircuitState(NamedTuple):
    capacitor_voltage: jax.Array  # [submodule, side, phase, terminal, record]
    arm_current: jax.Array  # [side, phase, terminal, record]
    cable_voltage: jax.Array  # [section + 1, record], pole to pole, from the wind farm's end
    cable_current: jax.Array  # [section, record]


class Parts(NamedTuple):
    """How each record's circuit departs from `Circuit`. Sizes are factors, and the defaults are the nominal."""

    capacitance: Value = 1.0  # [submodule, side, phase, terminal, record]
    arm_inductance: Array = np.ones((len(SIDES), 1, 1, 1), np.float32)  # [side, phase, terminal, record]
    cable_length: Value = 1.0  # [record]
    stiff: Array | bool = False  # [record]: an ideal DC source stands in for the cable.


class Emergency(NamedTuple):
    """What an event outside the arms does to the circuit, while it lasts."""

    blocked: jax.Array  # [terminal, record]: every IGBT is off, and only the diodes conduct.
    cable_conductance: jax.Array  # [section + 1, record], from pole to pole.


class _Inductors(NamedTuple):
    """Each leg as its two currents meet it."""

    per_loop: Value  # 1/H from pole to pole.
    per_phase: Value  # 1/H through the transformer, then the two arms in parallel.
    share: Array  # [side, ...] of a change in the AC current that each arm takes.
    star_weight: Value  # How much each phase moves the star point.

    @classmethod
    def of(cls, circuit: Circuit, parts: Parts) -> "_Inductors":
        arms = circuit.arm_inductance * parts.arm_inductance
        loop = arms[0] + arms[1]
        per_phase = 1 / (circuit.transformer_inductance + arms[0] * arms[1] / loop)
        return cls(1 / loop, per_phase, arms[::-1] / loop, per_phase / per_phase.mean(axis=0) / len(PHASES))

    def slope(self, arm_drive: jax.Array, ac_drop: jax.Array | float) -> jax.Array:
        """di/dt of each arm, from Kirchhoff's laws.

        Args:
            arm_drive: Half the DC voltage, less the drop over the arm's sub-modules and resistance.
            ac_drop: The AC source's voltage, plus the drop over the transformer's resistance.
        """
        upper, lower = arm_drive
        ac_drive = upper * self.share[0] - lower * self.share[1] - ac_drop
        star_point = total(ac_drive * self.star_weight)  # It floats to where the three AC currents sum to zero.
        return (upper + lower) * self.per_loop + SIDE_SIGN * self.share * ((ac_drive - star_point) * self.per_phase)

    @property
    def own_slope(self) -> Value:
        """di/dt of each arm for a volt in that arm alone."""
        return self.per_loop + self.share**2 * self.per_phase * (1 - self.star_weight)


class _Flow(NamedTuple):
    """What changes at every step. The capacitors of an arm share one current, so their charge is enough."""

    arm_current: jax.Array
    cable_voltage: jax.Array
    cable_current: jax.Array
    arm_charge: jax.Array  # Since the period began.
    diode_charges: list[jax.Array]  # Into each faulty sub-module's capacitor, since the period began.
    first_exposures: list[jax.Array]


def ac_current(arm_current: jax.Array) -> jax.Array:
    return arm_current[0] - arm_current[1]


def circulating_current(arm_current: jax.Array) -> jax.Array:
    """What a leg carries from pole to pole, its third of the DC current included."""
    return (arm_current[0] + arm_current[1]) / 2


def dc_voltage(cable_voltage: jax.Array) -> jax.Array:
    """[terminal, record]"""
    return jnp.where(AT_GRID, cable_voltage[-1], cable_voltage[0])


def cable_section(circuit: Circuit, length: Value) -> tuple[Value, Value, Value]:
    """A pi section's loop resistance and inductance, and each node's capacitance from pole to pole."""
    km = length * circuit.cable_km / circuit.cable_sections
    share = np.array([0.5, *[1.0] * (circuit.cable_sections - 1), 0.5], np.float32)[:, None]
    return (
        2 * km * circuit.cable_resistance_per_km,
        2 * km * circuit.cable_inductance_per_km,
        share * km * circuit.cable_capacitance_per_km / 2,
    )


def is_bypassed(circuit: Circuit, capacitor_voltage: jax.Array) -> jax.Array | np.bool_:
    """A sub-module that has shorted itself out keeps its voltage, which is therefore all the state it needs."""
    return np.False_ if circuit.bypass_voltage is None else capacitor_voltage >= circuit.bypass_voltage


def advance(
    circuit: Circuit,
    state: CircuitState,
    gates: jax.Array,
    source_voltage: tuple[jax.Array, jax.Array],
    faults: Sequence[Fault],
    tick: jax.Array,
    step: float,
    steps: int,
    parts: Parts | None = None,
    emergency: Emergency | None = None,
) -> tuple[CircuitState, list[Exposure]]:
    """Runs the control period numbered `tick`, in `steps` steps of `step` seconds.

    `gates` is true for each sub-module that is commanded in. `source_voltage` holds the AC sources' phase
    voltages at the period's start and end. Beside the new state comes how far this period exposed
    each fault. No two faults of a record may be the same switch.
    """
    chex.assert_shape([gates, state.capacitor_voltage], (circuit.submodules, *ARM_AXES, None))
    chex.assert_shape(state.arm_current, gates.shape[1:])
    parts = parts or Parts()
    inductors, own_elastance = _Inductors.of(circuit, parts), 1 / (circuit.capacitance * parts.capacitance)
    in_service = ~is_bypassed(circuit, state.capacitor_voltage)

    def diodes_of(fault: Fault) -> Diodes:
        voltage = fault.in_submodule(state.capacitor_voltage)
        is_open = (tick >= fault.onset) & fault.in_submodule(jnp.broadcast_to(in_service, gates.shape))
        in_use = is_open & (fault.in_submodule(gates) == fault.t1_open)
        if emergency is not None:  # Once all IGBTs are off, an open one is like the rest.
            in_use &= ~fault.in_submodule(jnp.broadcast_to(emergency.blocked, gates.shape))
        elastance = fault.in_submodule(jnp.broadcast_to(own_elastance, gates.shape))
        response = step * inductors.slope(jnp.asarray(fault.arm_mask, jnp.float32), 0.0)
        return Diodes(fault, in_use, voltage, elastance, response)

    diodes = [diodes_of(fault) for fault in faults]
    on_diodes = [one.fault.submodule_mask(circuit.submodules, one.in_use) for one in diodes]
    inserted = gates & in_service & (True if emergency is None else ~emergency.blocked)
    for mask in on_diodes:
        inserted &= ~mask
    inserted = as_ones(inserted)
    inserted_voltage, elastance = total(inserted * state.capacitor_voltage), total(inserted * own_elastance)
    cable_resistance, cable_inductance, node_capacitance = cable_section(circuit, parts.cable_length)
    node_elastance = jnp.where(parts.stiff, 0, 1 / node_capacitance)

    def move_charge(flow: _Flow, span: jax.Array | float) -> _Flow:
        into_wind_farm, into_grid = total(flow.arm_current[0])
        along_cable = jnp.concatenate([-into_wind_farm[None], flow.cable_current, into_grid[None]])
        cable_voltage = flow.cable_voltage + span * node_elastance * (along_cable[:-1] - along_cable[1:])
        if emergency is not None:  # Implicitly, as a short empties a node within a step.
            cable_voltage /= 1 + span * node_elastance * emergency.cable_conductance
        return flow._replace(
            cable_voltage=cable_voltage,
            arm_charge=flow.arm_charge + span * flow.arm_current,
            diode_charges=[
                charge + span * jnp.maximum(fault.in_arm(flow.arm_current), 0)
                for fault, charge in zip(faults, flow.diode_charges, strict=True)
            ],
        )

    def drive_currents(flow: _Flow, index: jax.Array) -> _Flow:
        start, end = source_voltage
        source = start + (end - start) * ((index.astype(jnp.float32) + 0.5) / steps)
        arm_drop = inserted_voltage + elastance * flow.arm_charge + circuit.arm_resistance * flow.arm_current
        ac_drop = source + circuit.transformer_resistance * ac_current(flow.arm_current)
        slope = inductors.slope(dc_voltage(flow.cable_voltage) / 2 - arm_drop, ac_drop)
        if_bypassed = flow.arm_current + step * slope
        if emergency is not None:
            string_voltage = total(jnp.where(emergency.blocked & in_service, state.capacitor_voltage, 0))
            if_bypassed = _through_blocked_arms(inductors, step, if_bypassed, string_voltage)
        arm_current, exposed = through_diodes(diodes, flow.diode_charges, if_bypassed)
        cable_drive = flow.cable_voltage[:-1] - flow.cable_voltage[1:] - cable_resistance * flow.cable_current
        return flow._replace(
            arm_current=arm_current,
            cable_current=flow.cable_current + step / cable_inductance * cable_drive,
            first_exposures=[
                jnp.where(now, jnp.minimum(first, index), first)
                for now, first in zip(exposed, flow.first_exposures, strict=True)
            ],
        )

    def leapfrog(index: jax.Array, flow: _Flow) -> _Flow:
        # Charges run half a step ahead of currents, and fall back into line at the period's end.
        return drive_currents(move_charge(flow, jnp.where(index == 0, step / 2, step)), index)

    flow = _Flow(
        state.arm_current,
        state.cable_voltage,
        state.cable_current,
        arm_charge=jnp.zeros_like(state.arm_current),
        diode_charges=[jnp.zeros_like(one.capacitor_voltage) for one in diodes],
        first_exposures=[jnp.full_like(fault.onset, NEVER) for fault in faults],
    )
    flow = move_charge(jax.lax.fori_loop(jnp.int32(0), jnp.int32(steps), leapfrog, flow), step / 2)
    charge, exposures = inserted * computed_once(flow.arm_charge), []
    for fault, mask, let_in, first in zip(faults, on_diodes, flow.diode_charges, flow.first_exposures, strict=True):
        charge = jnp.where(mask, computed_once(let_in), charge)
        commanded = jnp.where(fault.t1_open, fault.in_arm(flow.arm_charge), 0)
        exposures.append(Exposure(first, (first != NEVER).astype(jnp.int32), let_in - commanded))
    if emergency is not None:
        charge = jnp.where(emergency.blocked & in_service, jnp.maximum(flow.arm_charge, 0), charge)
    voltage = state.capacitor_voltage + charge * own_elastance
    for fault in faults:
        if fault.kind is not None:  # Through a short, the capacitor empties within a period.
            voltage = jnp.where(fault.submodule_mask(circuit.submodules, fault.has_struck(tick, "short")), 0, voltage)
    voltage = jnp.maximum(voltage, _EMPTY * circuit.dc_voltage)
    return CircuitState(voltage, flow.arm_current, flow.cable_voltage, flow.cable_current), exposures


def _through_blocked_arms(
    inductors: _Inductors, step: float, if_bypassed: jax.Array, string_voltage: jax.Array
) -> jax.Array:
    """The arm currents where whole arms are left with their diodes. Each arm's voltage moves the others' currents."""

    def relax(_: jax.Array, so_far: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        voltage, current = so_far
        voltage = jnp.clip(voltage + current / (step * inductors.own_slope), 0, string_voltage)
        return voltage, if_bypassed - step * inductors.slope(voltage, 0.0)

    return jax.lax.fori_loop(0, _DIODE_PASSES, relax, (jnp.zeros_like(if_bypassed), if_bypassed))[1]
