"""The closed loop: circuit and controllers together, as pure functions of per-record arrays."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.errors import require
from hvdc_jax.plants.mmc.circuit import NEVER, CircuitState, Fault, ac_current, advance, dc_voltage
from hvdc_jax.plants.mmc.control import ControlState, OperatingPoint, ac_power, regulate
from hvdc_jax.plants.mmc.frames import ARM_AXES, AT_GRID, SIDE_SIGN, Frame
from hvdc_jax.plants.mmc.modulation import nearest_level_gates
from hvdc_jax.plants.mmc.parameters import Circuit, Control, whole_ratio

Reading = TypeVar("Reading")

# How near its set points a settled link must be, as a fraction of the rated power and of the DC voltage.
_SETTLED_WITHIN = 0.01


@dataclasses.dataclass(frozen=True)
class Link:
    """All that is fixed when the simulation compiles."""

    circuit: Circuit
    control: Control
    step: float

    @property
    def steps_per_period(self) -> int:
        return whole_ratio("control.period", self.control.period, "step", self.step)


class LinkState(NamedTuple):
    circuit: CircuitState
    control: ControlState
    exposure: jax.Array  # [record]: the first step, counted from t = 0, that the fault changed; or NEVER.


def no_fault(records: int) -> Fault:
    zeros = jnp.zeros(records, jnp.int32)
    return Fault(arm=zeros, submodule=zeros, t1_open=zeros > 0, onset=zeros + NEVER)


def source_angle(link: Link, point: OperatingPoint, tick: jax.Array | int) -> jax.Array:
    """[record]: phase a's angle at the start of a control period. Period 0 starts at t = 0."""
    cycles = point.frequency * link.control.period * jnp.asarray(tick, jnp.float32)
    return point.phase + math.tau * (cycles - jnp.round(cycles))


def source_voltage(link: Link, point: OperatingPoint, tick: jax.Array | int) -> jax.Array:
    """[phase, 1, record]: the voltages of both AC sources."""
    return link.circuit.peak_phase_voltage * Frame.at(source_angle(link, point, tick)).cos


def load_flow_state(link: Link, point: OperatingPoint, tick: jax.Array | int) -> LinkState:
    """The steady state without ripple or converter losses, from which the link soon settles."""
    circuit, records = link.circuit, len(point.power)
    zeros = jnp.zeros((len(AT_GRID), records), jnp.float32)
    towards_ac = jnp.where(AT_GRID, 1, -1).astype(jnp.float32)
    active = towards_ac * point.power / (1.5 * circuit.peak_phase_voltage)
    reactive = zeros - point.reactive_power / (1.5 * circuit.peak_phase_voltage)
    dc_current = point.power / point.dc_voltage
    leg_current = towards_ac * dc_current / 3
    angle = zeros + source_angle(link, point, tick)
    capacitors = (circuit.submodules, *ARM_AXES, records)
    return LinkState(
        CircuitState(
            capacitor_voltage=jnp.broadcast_to(point.dc_voltage / circuit.submodules, capacitors),
            arm_current=leg_current + SIDE_SIGN / 2 * Frame.at(angle).to_phases(active, reactive),
            cable_voltage=jnp.broadcast_to(point.dc_voltage, (circuit.cable_sections + 1, records)),
            cable_current=jnp.broadcast_to(dc_current, (circuit.cable_sections, records)),
        ),
        ControlState(*[zeros] * len(ControlState._fields))._replace(
            pll_angle=angle, active_current=active, reactive_current=reactive, steady_leg_current=leg_current
        ),
        exposure=jnp.full(records, NEVER, jnp.int32),
    )


def run_period(
    link: Link, point: OperatingPoint, fault: Fault, state: LinkState, tick: jax.Array
) -> tuple[LinkState, jax.Array]:
    """One control period. Returns the state at its end and the gates that it held."""
    sources = source_voltage(link, point, tick), source_voltage(link, point, tick + 1)
    measured, steps = state.circuit, link.steps_per_period
    control, insertion_index = regulate(link.circuit, link.control, point, state.control, measured, sources[0])
    gates = nearest_level_gates(insertion_index, measured.capacitor_voltage, measured.arm_current)
    circuit, exposed_at = advance(link.circuit, measured, gates, sources, fault, tick, link.step, steps)
    is_first = (state.exposure == NEVER) & (exposed_at != NEVER)
    return LinkState(circuit, control, jnp.where(is_first, tick * steps + exposed_at, state.exposure)), gates


def run(
    link: Link,
    point: OperatingPoint,
    fault: Fault,
    state: LinkState,
    measure: Callable[[CircuitState, jax.Array], Reading],
    samples: int,
    periods_per_sample: int = 1,
    first_tick: int = 0,
) -> tuple[LinkState, Reading]:
    """Calls `measure(circuit state, tick)`, runs to the next sample, and so on.

    Returns the last state and the stacked readings.
    """

    def period(state: LinkState, tick: jax.Array) -> tuple[LinkState, None]:
        return run_period(link, point, fault, state, tick)[0], None

    def sample(state: LinkState, ticks: jax.Array) -> tuple[LinkState, Reading]:
        return jax.lax.scan(period, state, ticks)[0], measure(state.circuit, ticks[0])

    ticks = first_tick + jnp.arange(samples * periods_per_sample, dtype=jnp.int32)
    return jax.lax.scan(sample, state, ticks.reshape(samples, periods_per_sample))


def settle(link: Link, point: OperatingPoint, seconds: float) -> LinkState:
    """The healthy link at t = 0, after running for so long. Raises `InputError` if it misses a set point."""
    periods = whole_ratio("settling_time", seconds, "control.period", link.control.period)
    state, misses = jax.device_get(_settle(link, point, periods))
    for name, miss in misses.items():
        outcome = f"is {np.max(miss):.1%} of its rating off" if np.isfinite(miss).all() else "diverged"
        require(
            np.all(miss < _SETTLED_WITHIN),
            f"The healthy link did not settle: its {name} {outcome}. Lengthen settling_time, or choose a"
            " power, reactive_power, circuit and control that it can hold.",
        )
    return state


@functools.partial(jax.jit, static_argnames=("link", "periods"))
def _settle(link: Link, point: OperatingPoint, periods: int) -> tuple[LinkState, dict[str, jax.Array]]:
    circuit = link.circuit

    def deviations(state: CircuitState, tick: jax.Array) -> dict[str, jax.Array]:
        current = Frame.at(source_angle(link, point, tick)).to_dq(ac_current(state.arm_current))
        active, reactive = ac_power((jnp.float32(circuit.peak_phase_voltage), jnp.float32(0)), current)
        return {
            "power": (-active[0] - point.power) / circuit.rated_power,
            "reactive power": (reactive - point.reactive_power) / circuit.rated_power,
            "DC voltage": dc_voltage(state.cable_voltage)[1] / point.dc_voltage - 1,
        }

    start, healthy = load_flow_state(link, point, -periods), no_fault(len(point.power))
    state, history = run(link, point, healthy, start, deviations, periods, first_tick=-periods)
    cycle = round(1 / (circuit.frequency * link.control.period))
    return state, {name: jnp.abs(values[-cycle:].mean(axis=0)) for name, values in history.items()}
