"""What happens around the converter while it runs: disturbances that it rides through, and events that trip it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.mmc.circuit import CircuitState, Emergency
from hvdc_jax.plants.mmc.control import OperatingPoint
from hvdc_jax.plants.mmc.frames import Array, total
from hvdc_jax.plants.mmc.parameters import Circuit

_BLOCKING_CURRENT = 3.5  # Times the rated arm current, which is about twice its peak.


class Disturbances(NamedTuple):
    """Changes that rise along a ramp, stay for a while, and fall along the same ramp. Each field is [event, record]."""

    start: jax.Array  # s
    rise: jax.Array
    end: jax.Array  # Infinite for a change that stays.
    power: jax.Array  # W
    dc_voltage: jax.Array  # V
    sag: jax.Array  # [event, phase, terminal, record]: the share that each source voltage loses.
    unearthed: Array | None = None  # 1 where two phases sag towards each other, and not towards earth.

    def in_force(self, time: jax.Array) -> jax.Array:
        """[event, record], from 0 to 1."""
        return jnp.clip((time - self.start) / self.rise, 0, 1) - jnp.clip((time - self.end) / self.rise, 0, 1)

    def orders(self, point: OperatingPoint, time: jax.Array) -> OperatingPoint:
        """The set points at this time."""
        share = self.in_force(time)
        return point._replace(
            power=point.power + total(share * self.power), dc_voltage=point.dc_voltage + total(share * self.dc_voltage)
        )

    def sagged(self, voltage: jax.Array, time: jax.Array) -> jax.Array:
        """What is left of the [phase, terminal, record] source voltages."""
        sag = self.in_force(time)[:, None, None] * self.sag
        if self.unearthed is None:
            return voltage * (1 - total(sag))
        midpoint = jnp.sum(jnp.where(self.sag > 0, voltage, 0), axis=1, keepdims=True) / 2
        return voltage * (1 - total(sag)) + total(sag * midpoint * self.unearthed[:, None, None])


class Trip(NamedTuple):
    """A DC fault, orders to block and trip, and the overcurrent protection. Times are in control periods, or NEVER."""

    block: jax.Array  # [terminal, record]
    short: jax.Array  # [record]: when the poles are joined.
    short_node: jax.Array
    short_resistance: jax.Array
    earth: jax.Array  # [record]: when one pole is earthed.
    opening: jax.Array | None = None  # [terminal, record]: when a blocked terminal's AC supply is switched off.

    def strike(
        self, circuit: Circuit, state: CircuitState, blocked: jax.Array, tick: jax.Array
    ) -> tuple[CircuitState, Emergency]:
        """The circuit as this control period finds it. A terminal that has `blocked` stays so."""
        overcurrent = jnp.abs(state.arm_current).max(axis=(0, 1)) > _BLOCKING_CURRENT * circuit.rated_arm_current
        shorted = (np.arange(circuit.cable_sections + 1)[:, None] == self.short_node) & (tick >= self.short)
        # An earthed pole loses its charge, which halves the voltage between the poles until the converters restore it.
        state = state._replace(cable_voltage=state.cable_voltage * jnp.where(tick == self.earth, 0.5, 1))
        return state, Emergency(blocked | overcurrent | (tick >= self.block), shorted / self.short_resistance)
