"""A linear network driven by sinusoids: its steady state, and its exact response in time.

A phasor U stands for the waveform Re(U exp(j w t)), so it is a peak value. All of this needs float64.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array | np.ndarray


class Network(NamedTuple):
    """Kirchhoff's laws for the states x (node voltages, inductor currents) and the ammeter currents i:

    storage dx/dt + coupling x + ammeters i = sources emf,  and  ammeters.T x = 0.
    """

    storage: Array  # [state, state]
    coupling: Array  # [state, state]
    ammeters: Array  # [state, ammeter]
    sources: Array  # [state, source]


def phasor_response(network: Network, angular_frequency: Array | float) -> jax.Array:
    """[unknown, source] phasors of (x, i) for an EMF of 1 V in each source."""
    return _solve(network, 1j * angular_frequency * network.storage + network.coupling, network.sources)


def steady_state(network: Network, angular_frequencies: Array, emfs: Array, times: Array) -> jax.Array:
    """[time, extended state] under [frequency, source] EMF phasors that have always acted.

    The extended state is x, then the cosine of each frequency, then the sine of each.
    """
    responses = jax.lax.map(lambda frequency: phasor_response(network, frequency), angular_frequencies)
    rotors = jnp.exp(1j * times[:, None] * angular_frequencies)
    unknowns = jnp.einsum("fus,fs,tf->tu", responses, emfs, rotors).real
    return jnp.hstack([unknowns[:, : len(network.storage)], rotors.real, rotors.imag])


def discretise(
    network: Network, angular_frequencies: Array, emfs: Array, probes: Array, step: float
) -> tuple[jax.Array, jax.Array]:
    """The matrix that advances the extended state by one step, and the one that reads the probes from it.

    With the sinusoids as further states the system has no input, and a matrix exponential solves it with no
    truncation error, however stiff the fault.
    """
    states = len(network.storage)
    forcing = network.sources @ jnp.concatenate([emfs.real, -emfs.imag]).T
    solved = _solve(network, network.storage, jnp.hstack([-network.coupling, forcing]))
    slopes, ammeter_currents = solved[:states], solved[states:]
    rotation = jnp.kron(jnp.array([[0.0, -1.0], [1.0, 0.0]]), jnp.diag(angular_frequencies))
    system = jnp.vstack([slopes, jnp.pad(rotation, ((0, 0), (states, 0)))])
    readout = jnp.matmul(probes, jnp.vstack([jnp.eye(states, len(system)), ammeter_currents]))
    return jax.scipy.linalg.expm(system * step, max_squarings=48), readout


def respond(transition: Array, readout: Array, state: Array, steps: int) -> jax.Array:
    """[step, probe] readings after each of `steps` steps.

    The readings of a block of steps are linear in the state at its start. So only the blocks' starts are
    stepped one by one, and a single matrix product gives all the readings.
    """
    block = 2 ** max(0, round(math.log2(steps / 4) / 2))  # Balances the cost of the two loops.
    leap = jnp.linalg.matrix_power(transition, block)
    readouts = _orbit(readout @ transition, transition, block)  # [step in block, probe, state]
    starts = _orbit(state, leap.T, -(-steps // block))  # [block, state]
    return (starts @ readouts.reshape(-1, len(state)).T).reshape(-1, len(readout))[:steps]


def _orbit(first: Array, matrix: Array, count: int) -> jax.Array:
    """first, first @ matrix, first @ matrix @ matrix, and so on."""
    return jax.lax.scan(lambda rows, _: (rows @ matrix, rows), jnp.asarray(first), length=count)[1]


def _solve(network: Network, matrix: Array, right_side: Array) -> jax.Array:
    """Stacks the y and i that satisfy matrix y + ammeters i = right_side, with no voltage on any ammeter."""
    count = network.ammeters.shape[1]
    bordered = jnp.block([[matrix, network.ammeters], [network.ammeters.T, jnp.zeros((count, count))]])
    return jnp.linalg.solve(bordered, jnp.pad(right_side, ((0, count), (0, 0))).astype(bordered.dtype))
