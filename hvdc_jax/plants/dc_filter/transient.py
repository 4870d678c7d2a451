"""One record's waveforms: the healthy steady state, then the fault."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.dc_filter import circuit, converter, network
from hvdc_jax.plants.dc_filter.faults import FaultPoint
from hvdc_jax.plants.dc_filter.measurement import ANALOG_CHANNELS
from hvdc_jax.plants.dc_filter.netlist import GROUND, Netlist, Resistor
from hvdc_jax.plants.dc_filter.network import Array, Network
from hvdc_jax.plants.dc_filter.parameters import Plant


class OperatingState(NamedTuple):
    power_pu: float
    voltage_pu: float
    metallic_return: bool

    def facts(self) -> dict[str, str | float]:
        """Its columns in a data set's `meta`."""
        wiring = "C36" if self.metallic_return else "C26"
        return {
            "operating_state": f"{wiring} U={self.voltage_pu:g} P={self.power_pu:g}",
            "wiring": wiring,
            "voltage_pu": float(self.voltage_pu),
            "power_pu": float(self.power_pu),
        }


class FilterCase(NamedTuple):
    """Every value that can differ between records. Stack cases to make a batch."""

    stages: Network  # With a leading axis: healthy, then faulted.
    probes: Array  # [analog channel, unknown]
    terminals: Array  # [3, unknown]
    control: converter.SetPoints
    orders: Array
    angular_frequencies: Array


def build_case(plant: Plant, state: OperatingState, point: FaultPoint, fault_resistance: float) -> FilterCase:
    """An infinite `fault_resistance` leaves the plant healthy."""
    elements = circuit.healthy_elements(plant, state.metallic_return, point)
    healthy = Netlist(elements)
    faulted = Netlist([*elements, Resistor("fault", point.node, GROUND, fault_resistance)])
    stages = healthy.network(circuit.SOURCES), faulted.network(circuit.SOURCES)
    probes = circuit.probes(healthy)
    orders = np.array(plant.converter.orders, dtype=float)
    return FilterCase(
        stages=Network(*map(np.stack, zip(*stages, strict=True))),
        probes=np.array([probes[name] for name in ANALOG_CHANNELS]),
        terminals=circuit.terminals(healthy),
        control=converter.control_for(plant.converter, state.power_pu, state.voltage_pu),
        orders=orders,
        angular_frequencies=2 * math.pi * plant.converter.frequency * orders,
    )


def source_phasors(case: FilterCase) -> jax.Array:
    """[stage, order, converter] EMFs."""
    responses = jax.lax.map(lambda stage: case.terminals @ network.phasor_response(stage, 0.0).real, case.stages)
    means = converter.mean_emfs(case.control, *responses)
    return jax.vmap(converter.emf_phasors, (None, None, 0, 0))(case.control, case.orders, means, responses)


def waveforms(
    case: FilterCase, step: float, fault_time: float, steps_before: int, steps_after: int
) -> tuple[jax.Array, jax.Array]:
    """[step, analog channel] instantaneous values up to and including `fault_time`, and those after it."""
    frequencies, emfs = case.angular_frequencies, source_phasors(case)
    transitions, readouts = jax.lax.map(
        lambda stage: network.discretise(stage[0], frequencies, stage[1], case.probes, step),
        (case.stages, emfs),
    )
    # Both stages start from the healthy steady state, which is known at any time.
    healthy = Network(*(matrices[0] for matrices in case.stages))
    times = jnp.array([fault_time - steps_before * step, fault_time])
    starts = network.steady_state(healthy, frequencies, emfs[0], times)
    return (
        network.respond(transitions[0], readouts[0], starts[0], steps_before),
        network.respond(transitions[1], readouts[1], starts[1], steps_after),
    )
