"""The two networks that ship: one for each sub-module's voltage, and one for an arm's summary."""

import functools
from pathlib import Path
from typing import NamedTuple, cast

import flax.serialization
import jax
import jax.numpy as jnp

from hvdc_jax.models.valve_net import Memory, ValveNet
from hvdc_jax.trees import Variables

FILE = Path(__file__).with_name("networks.msgpack")
NETWORK = ValveNet()
LEAST_CYCLES = 3  # That a network must have seen. Balancing leaves a sound capacitor apart for a cycle or two.
RECORD_CYCLES = 15  # The length of the records that they were trained and measured on.


class Trained(NamedTuple):
    """A network's weights, and the numbers of its rule.

    Attributes:
        variables: Of `NETWORK`.
        threshold: The log-odds of a fault that a sound converter seldom passes in `RECORD_CYCLES`. It serves every
            size, since the network is warier of one among many.
        tail_scale: By how much a sound converter's highest log-odds rise with each e-fold of the time.
    """

    variables: Variables
    threshold: float
    tail_scale: float


class Networks(NamedTuple):
    submodules: Trained
    summaries: Trained

    def save(self, path: Path) -> None:
        path.write_bytes(flax.serialization.to_bytes(self))


@functools.cache
def shipped() -> Networks:
    stored = flax.serialization.msgpack_restore(FILE.read_bytes())
    return Networks(**{name: Trained(**fields) for name, fields in stored.items()})


@jax.jit
@jax.default_matmul_precision("highest")
def judge(variables: Variables, memory: Memory, features: jax.Array, is_known: jax.Array) -> tuple[Memory, jax.Array]:
    """One cycle's [..., fault] log-odds against "sound". Where the features are not known, nothing is remembered."""
    later, logits = cast(tuple[Memory, jax.Array], NETWORK.apply(variables, memory, features))
    memory = Memory(
        jnp.where(is_known, later.cycles, memory.cycles),
        jnp.where(is_known[..., None, None], later.averages, memory.averages),
    )
    return memory, jnp.where(is_known[..., None], logits[..., 1:] - logits[..., :1], -jnp.inf)
