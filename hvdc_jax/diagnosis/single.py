"""Scoring one record at a time, where the cost of a call matters as much as its arithmetic."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from hvdc_jax.models.autoencoder import StackedAutoencoder
from hvdc_jax.models.softmax import Softmax
from hvdc_jax.training.method import record_logits
from hvdc_jax.training.preprocessing import Preprocessing, Scaling
from hvdc_jax.training.task import Variables

Scorer = Callable[[np.ndarray], np.ndarray]  # From a raw [time, channel] record to [class] logits.

_ALIGNMENT = 64  # In bytes. XLA reads an array so aligned in place, and has another thread copy any other.
ONE_THREAD = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}  # Waking threads takes longer than the work.
_CONSTANT_BYTES = 2**19  # Smaller variables are compiled in, so that XLA lays them out once and not at each call.
_record_logits = jax.jit(record_logits, static_argnums=(0, 1, 2))


def on_host(network: Any, preprocessing: Preprocessing, variables: Variables) -> Scorer | None:
    """For the networks that are little more than one wide product, which BLAS does faster than XLA. Else None."""
    scaling = Scaling(**variables["scaling"])
    is_affine = scaling.knee is None and scaling.mixing is None and not preprocessing.window
    if type(network) not in (Softmax, StackedAutoencoder) or not is_affine:
        return None
    # `Softmax` is the stack without encoders.
    names = [*(f"encoder_{depth}" for depth in range(len(getattr(network, "hidden", ())))), "head"]
    params = jax.device_get(variables["params"])
    (wide, bias), *rest = ((params[name]["kernel"], params[name]["bias"]) for name in names)
    channels = np.shape(scaling.gain)[-1]
    offset, gain = (np.broadcast_to(part, (len(wide) // channels, channels)).ravel() for part in scaling[:2])
    # The offset is not folded into the bias as the gain is into the kernel: that would lose a ripple on a large level.
    rows, is_centred = _aligned(wide.T), offset.any()
    rows *= gain

    def score(record: np.ndarray) -> np.ndarray:
        x = (record if preprocessing.decimation == 1 else preprocessing.decimate(record[None])).ravel()
        x = rows.dot(x - offset if is_centred else x) + bias
        for kernel, shift in rest:
            x = x.clip(0, 1).dot(kernel) + shift
        return x

    return score


def on_device(network: Any, preprocessing: Preprocessing, window: int, variables: Variables) -> Scorer:
    """For any network. Its variables are on the device already."""
    parts = network, preprocessing, window, variables
    program: Callable[..., jax.Array]
    if sum(leaf.nbytes for leaf in jax.tree.leaves(variables)) < _CONSTANT_BYTES:
        program = jax.jit(functools.partial(record_logits, *parts), compiler_options=ONE_THREAD)
    else:
        program = functools.partial(_record_logits, *parts)
    return lambda record: np.asarray(program(_aligned(record)))


def _aligned(array: np.ndarray) -> np.ndarray:
    """A float32 copy in row order."""
    space = np.empty(4 * array.size + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, np.float32, space, -space.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy
