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
from hvdc_jax.plants.fields import whole_ratio
from hvdc_jax.plants.mmc.circuit import CircuitState, Parts, ac_current, advance, dc_voltage
from hvdc_jax.plants.mmc.control import ControlState, OperatingPoint, Tuning, ac_power, holds_dc_voltage, regulate
from hvdc_jax.plants.mmc.events import Disturbances, Trip
from hvdc_jax.plants.mmc.frames import ARM_AXES, AT_GRID, SIDE_SIGN, TOWARDS_AC, Frame
from hvdc_jax.plants.mmc.modulation import Scheme, nearest_level_gates, scheme_gates
from hvdc_jax.plants.mmc.open_switch import NEVER, Exposure, Fault
from hvdc_jax.plants.mmc.parameters import Circuit, Control, Design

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


class LinkCase(NamedTuple):
    """All that differs between records. What is left out is nominal, and costs nothing."""

    point: OperatingPoint
    faults: tuple[Fault, ...]
    parts: Parts | None = None
    tuning: Tuning | None = None
    scheme: Scheme | None = None  # By default, nearest-level modulation with full sorting.
    disturbances: Disturbances | None = None
    trip: Trip | None = None
    design: Design | None = None


class LinkState(NamedTuple):
    circuit: CircuitState
    control: ControlState
    exposures: tuple[Exposure, ...]  # Of each fault, since t = 0.
    gates: jax.Array | None = None  # This and the next are what a `Scheme` remembers.
    insertion_index: jax.Array | None = None
    blocked: jax.Array | None = None  # [terminal, record], with a `Trip`.


def no_fault(records: int) -> Fault:
    zeros = jnp.zeros(records, jnp.int32)
    return Fault(arm=zeros, submodule=zeros, t1_open=zeros > 0, onset=zeros + NEVER)


def circuit_of(link: Link, case: LinkCase, tick: jax.Array | int = 0) -> Circuit:
    """The circuit of these records in one control period. A sub-module out of service has a bypass level of 0."""
    circuit = link.circuit.with_design(case.design)
    has_outages = case.faults[0].kind is not None
    if not has_outages and (circuit.sound_ones_bypass or circuit.bypass_voltage is None):
        return circuit
    own_level = jnp.inf if circuit.bypass_voltage is None else circuit.bypass_level
    level = jnp.full((circuit.submodules, *ARM_AXES, 1), own_level if circuit.sound_ones_bypass else jnp.inf)
    for fault in case.faults:
        faults_level = jnp.where(fault.has_struck(tick, "bypass", "short"), 0, own_level) if has_outages else own_level
        level = jnp.where(fault.submodule_mask(circuit.submodules, fault.onset != NEVER), faults_level, level)
    return circuit.with_arrays(bypass_level=level)


def source_angle(link: Link, point: OperatingPoint, tick: jax.Array | int) -> jax.Array:
    """[record]: phase a's angle at the start of a control period. Period 0 starts at t = 0."""
    cycles = point.frequency * _seconds(link, tick)
    return point.phase + math.tau * (cycles - jnp.round(cycles))


def source_voltage(link: Link, case: LinkCase, tick: jax.Array | int) -> jax.Array:
    """[phase, terminal, record]: the voltages of the AC sources."""
    peak = link.circuit.with_design(case.design).peak_phase_voltage
    voltage = peak * Frame.at(source_angle(link, case.point, tick)).cos
    if case.disturbances is not None:
        voltage = case.disturbances.sagged(voltage, _seconds(link, tick))
    if case.trip is not None and case.trip.opening is not None:
        voltage *= tick < case.trip.opening
    return voltage


def load_flow_state(link: Link, case: LinkCase, tick: jax.Array | int) -> LinkState:
    """The steady state without ripple or converter losses, from which the link soon settles."""
    circuit, point, records = link.circuit.with_design(case.design), case.point, len(case.point.power)
    zeros = jnp.zeros((len(AT_GRID), records), jnp.float32)
    active = point.power * TOWARDS_AC / (1.5 * circuit.peak_phase_voltage)
    reactive = zeros - point.reactive_power / (1.5 * circuit.peak_phase_voltage)
    tuning = case.tuning or Tuning()
    fed_forward = jnp.where(holds_dc_voltage((case.parts or Parts()).stiff), 0, tuning.feedforward)
    dc_current = point.power / point.dc_voltage
    leg_current = dc_current * TOWARDS_AC / 3
    angle = zeros + source_angle(link, point, tick)
    capacitors = (circuit.submodules, *ARM_AXES, records)
    return LinkState(
        CircuitState(
            capacitor_voltage=jnp.broadcast_to(point.dc_voltage / (circuit.submodules - circuit.spares), capacitors),
            arm_current=leg_current + SIDE_SIGN / 2 * Frame.at(angle).to_phases(active, reactive),
            cable_voltage=jnp.broadcast_to(point.dc_voltage, (circuit.cable_sections + 1, records)),
            cable_current=jnp.broadcast_to(dc_current, (circuit.cable_sections, records)),
        ),
        ControlState(*[zeros] * len(ControlState._fields))._replace(
            pll_angle=angle,
            active_current=active * (1 - fed_forward),
            reactive_current=reactive,
            steady_leg_current=leg_current,
            arm_shortfall=None if tuning.energy_bandwidth is None else jnp.zeros(capacitors[1:], jnp.float32),
        ),
        exposures=(Exposure.none(records),) * len(case.faults),
        gates=None if case.scheme is None else jnp.zeros(capacitors, jnp.float32),
        insertion_index=None if case.scheme is None else jnp.full(capacitors[1:], 0.5, jnp.float32),
        blocked=None if case.trip is None else zeros > 0,
    )


def run_period(link: Link, case: LinkCase, state: LinkState, tick: jax.Array) -> tuple[LinkState, jax.Array]:
    """One control period. Returns the state at its end and the gates that it held."""
    circuit, time, steps = circuit_of(link, case, tick), _seconds(link, tick), link.steps_per_period
    sources = source_voltage(link, case, tick), source_voltage(link, case, tick + 1)
    point = case.point if case.disturbances is None else case.disturbances.orders(case.point, time)
    stiff = (case.parts or Parts()).stiff
    measured = state.circuit._replace(cable_voltage=jnp.where(stiff, point.dc_voltage, state.circuit.cable_voltage))
    emergency = None
    if case.trip is not None:
        assert state.blocked is not None
        measured, emergency = case.trip.strike(circuit, measured, state.blocked, tick)
        state = state._replace(blocked=emergency.blocked)

    control, index = regulate(circuit, link.control, point, state.control, measured, sources[0], case.tuning, stiff)
    if case.scheme is None:
        gates = nearest_level_gates(index, measured.capacitor_voltage, measured.arm_current)
    else:
        assert state.gates is not None and state.insertion_index is not None
        index = jnp.where(tick % case.scheme.hold == 0, index, state.insertion_index)
        commands = scheme_gates(circuit, case.scheme, index, measured, state.gates, time)
        state, gates = state._replace(gates=commands, insertion_index=index), commands > 0

    measured, exposed = advance(
        circuit, measured, gates, sources, case.faults, tick, link.step, steps, case.parts, emergency
    )
    exposures = tuple(
        so_far.followed_by(now, tick * steps) for so_far, now in zip(state.exposures, exposed, strict=True)
    )
    return state._replace(circuit=measured, control=control, exposures=exposures), gates


def run(
    link: Link,
    case: LinkCase,
    state: LinkState,
    measure: Callable[[LinkState, jax.Array], Reading],
    samples: int,
    periods_per_sample: int = 1,
    first_tick: int = 0,
    lead: int = 0,
) -> tuple[LinkState, Reading]:
    """Calls `measure(state, tick)` at each sample. `state` is that of `lead` periods before the first.

    Returns the state at the last sample, and the stacked readings.
    """

    def sample(state: LinkState, tick: jax.Array) -> tuple[LinkState, Reading]:
        since = tick - jnp.where(tick == first_tick, lead, periods_per_sample)
        state = jax.lax.fori_loop(since, tick, lambda tick, state: run_period(link, case, state, tick)[0], state)
        return state, measure(state, tick)

    return jax.lax.scan(sample, state, first_tick + periods_per_sample * jnp.arange(samples, dtype=jnp.int32))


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

    def deviations(link_state: LinkState, tick: jax.Array) -> dict[str, jax.Array]:
        state = link_state.circuit
        current = Frame.at(source_angle(link, point, tick)).to_dq(ac_current(state.arm_current))
        active, reactive = ac_power((jnp.float32(circuit.peak_phase_voltage), jnp.float32(0)), current)
        return {
            "power": (-active[0] - point.power) / circuit.rated_power,
            "reactive power": (reactive - point.reactive_power) / circuit.rated_power,
            "DC voltage": dc_voltage(state.cable_voltage)[1] / point.dc_voltage - 1,
        }

    healthy = LinkCase(point, (no_fault(len(point.power)),))
    start = load_flow_state(link, healthy, -periods)
    state, history = run(link, healthy, start, deviations, periods + 1, first_tick=-periods)
    cycle = round(1 / (circuit.frequency * link.control.period))
    return state, {name: jnp.abs(values[-cycle:].mean(axis=0)) for name, values in history.items()}


def _seconds(link: Link, tick: jax.Array | int) -> jax.Array:
    return link.control.period * jnp.asarray(tick, jnp.float32)
