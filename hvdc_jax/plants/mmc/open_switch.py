"""Sub-modules with an open IGBT. While that switch is the one commanded on, they are left with their two diodes.

The diodes insert the capacitor for a positive current and bypass it for a negative one. Between the two, both
block, and the sub-module takes whatever voltage holds the arm's current at zero.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.mmc.frames import ARM_AXES, Array, computed_once, submodule_index, total

NEVER = np.iinfo(np.int32).max
_ARM_INDEX = np.arange(np.prod(ARM_AXES), dtype=np.int32).reshape(*ARM_AXES, 1)
# Gauss-Seidel passes over several faults. One is exact unless two arms block at once, and what the last leaves
# of such an arm's current is taken up by the next step.
_PASSES = 3


FAULT_KINDS = ("open_switch", "bypass", "short")  # A short also empties the capacitor.


class Fault(NamedTuple):
    """One sub-module that fails for good, by default with an open switch. Each field is [record]."""

    arm: Array  # A flat index into [side, phase, terminal].
    submodule: Array
    t1_open: Array  # T1 inserts the capacitor. If false, the open switch is T2, which bypasses it.
    onset: Array  # In control periods, and negative before the record; NEVER in a record without this fault.
    kind: Array | None = None  # An index into FAULT_KINDS. None leaves all but open switches out of the program.

    def has_struck(self, tick: jax.Array | int, *kinds: str) -> Array:
        """[record]: whether it is of one of these kinds, and there in this control period."""
        return jnp.isin(jnp.asarray(self.kind), np.array([*map(FAULT_KINDS.index, kinds)])) & (tick >= self.onset)

    @property
    def arm_mask(self) -> Array:
        """[side, phase, terminal, record]"""
        return self.arm == _ARM_INDEX

    @property
    def place(self) -> Array:
        """A flat index into [submodule, side, phase, terminal]."""
        return self.submodule * _ARM_INDEX.size + self.arm

    def submodule_mask(self, submodules: int, only: Array) -> Array:
        """[submodule, side, phase, terminal, record]: true for the faulty sub-module, in `only` these records."""
        in_each_arm = computed_once(jnp.where(self.arm_mask & only, self.submodule, -1).astype(jnp.float32))
        return submodule_index(submodules) == in_each_arm

    def in_arm(self, values: jax.Array) -> jax.Array:
        """[record]: the faulty arm's among the values of all arms."""
        return total(jnp.where(self.arm_mask, values, 0), axes=3)

    def in_submodule(self, values: jax.Array) -> jax.Array:
        """[record]: the faulty sub-module's among the values of all sub-modules."""
        return jnp.take_along_axis(values.reshape(-1, len(self.arm)), self.place[None], 0, mode="promise_in_bounds")[0]


class Exposure(NamedTuple):
    """How far a fault has shown, by making actual and commanded insertion differ. Each field is [record]."""

    first: jax.Array  # The first such step, or NEVER.
    periods: jax.Array  # The control periods that held such a step.
    stray_charge: jax.Array  # Coulombs that its capacitor holds beyond what the commands would have let in.

    @classmethod
    def none(cls, records: int) -> "Exposure":
        zeros = jnp.zeros(records, jnp.int32)
        return cls(zeros + NEVER, zeros, zeros.astype(jnp.float32))

    def followed_by(self, later: "Exposure", first_step: jax.Array) -> "Exposure":
        """Adds a control period that starts at this step. One before t = 0 is in no record, and does not count."""
        counts = (later.first != NEVER) & (first_step >= 0)
        return Exposure(
            jnp.where(counts & (self.first == NEVER), first_step + later.first, self.first),
            self.periods + counts * later.periods,
            self.stray_charge + jnp.where(counts, later.stray_charge, 0),
        )


class Diodes(NamedTuple):
    """A faulty sub-module during one control period. Fields are [record] unless stated."""

    fault: Fault
    in_use: jax.Array  # Whether the sub-module is left with them.
    capacitor_voltage: jax.Array  # At the period's start.
    elastance: jax.Array
    response: jax.Array  # [side, phase, terminal, record]: what a volt across them takes from each current in a step.


def through_diodes(
    diodes: Sequence[Diodes], charges: Sequence[jax.Array], if_bypassed: jax.Array
) -> tuple[jax.Array, list[jax.Array]]:
    """The arm currents at the end of a step, and whether each fault was exposed in it.

    Args:
        diodes: Of each fault.
        charges: What each has let into its capacitor since the period began.
        if_bypassed: The arm currents, were all of these sub-modules bypassed.
    """
    if_inserted = [
        jnp.where(one.in_use, one.capacitor_voltage + charge * one.elastance, 0)
        for one, charge in zip(diodes, charges, strict=True)
    ]
    # By fault: the voltage that would hold its arm's current at zero, and the voltage that it takes.
    blocking: dict[int, jax.Array] = {}
    voltage: dict[int, jax.Array] = {}
    for _ in range(_PASSES if len(diodes) > 1 else 1):
        for k, one in enumerate(diodes):
            current = one.fault.in_arm(if_bypassed)
            for other in sorted(voltage.keys() - {k}):
                current -= one.fault.in_arm(diodes[other].response) * voltage[other]
            blocking[k] = current / one.fault.in_arm(one.response)
            voltage[k] = jnp.clip(blocking[k], 0, if_inserted[k])
    arm_current, exposed = if_bypassed, []
    for k, one in enumerate(diodes):
        arm_current -= one.response * voltage[k]
        exposed.append(one.in_use & jnp.where(one.fault.t1_open, blocking[k] < if_inserted[k], blocking[k] > 0))
    return arm_current, exposed
