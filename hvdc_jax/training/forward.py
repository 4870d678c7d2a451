"""From signals to scores, through a fit's scaling and its network.

A fit's variables are {"scaling": ..., "network": ...}. The network's own lie a level down, so that nobody can run it
on raw signals by mistake. A fit that estimates a number has "label" too: the mean and deviation of its labels.
"""

from collections.abc import Callable

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from hvdc_jax.training.preprocessing import Scaling, covering_starts
from hvdc_jax.trees import Array, Variables

_BATCH_BYTES = 2**22  # Records are scored in batches of about this size, which stay in the cache.
_LEAST_WINDOWS = 32  # In a batch, however large they are.


def window_scores(network: nn.Module, length: int, variables: Variables, signals: jax.Array) -> jax.Array:
    """[record, window, class] scores of the windows of this length that cover each decimated record."""

    def of_inputs(inputs: jax.Array) -> jax.Array:
        return as_scores(variables, jnp.asarray(network.apply(variables["network"], inputs, train=False)))

    return over_windows(of_inputs, length, Scaling(**variables["scaling"]), signals)


def as_scores(variables: Variables, outputs: jax.Array) -> jax.Array:
    """A network's outputs as log-probabilities, or as an estimate in the labels' unit."""
    if "label" in variables:
        return variables["label"]["mean"] + variables["label"]["deviation"] * outputs
    return jax.nn.log_softmax(outputs)


def record_scores(scores: Array) -> Array:
    """[..., class] logits from a record's [..., window, class] scores: the mean of their log-probabilities."""
    return scores.mean(axis=-2)


def over_windows(
    function: Callable[[jax.Array], jax.Array], length: int, scaling: Scaling, signals: jax.Array
) -> jax.Array:
    """Maps a function of scaled [window, time, channel] inputs over decimated records: [record, window, ...].

    Its products are in full float32. A GPU's default keeps 10 bits, and the scores would depend on the device.
    """
    chex.assert_shape(signals, (None, None, scaling.gain.shape[-1]))
    records, samples, channels = signals.shape
    starts = covering_starts(samples, length)
    batch = min(records, max(_LEAST_WINDOWS // len(starts), _BATCH_BYTES // (4 * samples * channels), 1))
    batch = -(-records // -(-records // batch))  # Evenly, so that the last one repeats few records.

    def run(first: jax.Array | int) -> jax.Array:
        block = jax.lax.dynamic_slice_in_dim(signals, first, batch)
        windows = jnp.stack([block[:, start : start + length] for start in starts], axis=1)
        with jax.default_matmul_precision("highest"):
            outputs = function(scaling(windows.reshape(-1, *windows.shape[2:])))
        return outputs.reshape(batch, len(starts), *outputs.shape[1:])

    if batch == records:
        return run(0)
    # The last batch overlaps the one before it, so that one compiled body serves all.
    outputs = jax.lax.map(run, jnp.arange(0, records, batch))
    whole, rest = divmod(records, batch)
    parts = [outputs[:whole].reshape(-1, *outputs.shape[2:])] + ([outputs[-1, -rest:]] if rest else [])
    return jnp.concatenate(parts)
