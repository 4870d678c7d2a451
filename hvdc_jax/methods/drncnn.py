"""`drncnn` of the DC filter paper, its ablations, and its baselines `fc`, `rnn` and `lstm`."""

import dataclasses
import itertools

from hvdc_jax.models.dense import FullyConnected
from hvdc_jax.models.drncnn import Drncnn
from hvdc_jax.models.recurrent import Recurrent
from hvdc_jax.settings import with_values
from hvdc_jax.training.method import Method
from hvdc_jax.training.minibatch import Minibatch
from hvdc_jax.training.preprocessing import Preprocessing

# DRNCNN and its baselines get the same inputs and the same budget.
_WINDOWS = Preprocessing("channel_range", window=1000, knee=1e-4, whitening=1e-3)
_ADAM = Minibatch(batch_size=64, learning_rate=0.01, l2=3e-3)
_ADAM_RECURRENT = dataclasses.replace(_ADAM, l2=3e-4)
SWITCHES = {"a": "residual", "b": "batch_norm", "c": "dilated", "d": "prelu"}


def _ablation(letters: str) -> Method:
    """DRNCNN with only these switches on."""
    name = {"": "drncnn_plain", "abcd": "drncnn"}.get(letters, f"drncnn_{letters}")
    module = with_values(Drncnn(), {switch: letter in letters for letter, switch in SWITCHES.items()})
    return Method(name, module, _ADAM, _WINDOWS)


# The rows of the DC filter paper's Table 4, in its order, by the letters of their switches.
ABLATIONS = {
    letters: _ablation(letters)
    for count in range(len(SWITCHES) + 1)
    for letters in map("".join, itertools.combinations(SWITCHES, count))
}
BASELINES = (
    Method("fc", FullyConnected(), _ADAM, _WINDOWS),
    Method("rnn", Recurrent(), _ADAM_RECURRENT, _WINDOWS),
    Method("lstm", Recurrent(gated=True), _ADAM_RECURRENT, _WINDOWS),
)
