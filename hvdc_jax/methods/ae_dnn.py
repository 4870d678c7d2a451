"""`ae_dnn`: the MMC paper's stacked autoencoder, pretrained layer by layer and then fine-tuned."""

import dataclasses
import functools
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from hvdc_jax.decision.windows import WindowRule
from hvdc_jax.errors import require
from hvdc_jax.models.autoencoder import Autoencoder, StackedAutoencoder, satlin
from hvdc_jax.models.softmax import Softmax
from hvdc_jax.settings import tidy_searchable
from hvdc_jax.training import row_space, scg
from hvdc_jax.training.full_batch import FullBatch, classify
from hvdc_jax.training.method import Method
from hvdc_jax.training.preprocessing import Preprocessing
from hvdc_jax.training.row_space import Design
from hvdc_jax.training.task import Fit, Task
from hvdc_jax.trees import Tree

_ACTIVATION_MARGIN = 1e-6  # Some units start dead, and the sparsity term is infinite at 0 and 1.


@dataclasses.dataclass(frozen=True)
class Pretraining(FullBatch):
    """Settings of the stacked autoencoder. `epochs` are those of fine-tuning, which has no penalty.

    Attributes:
        pretrain_epochs: For each autoencoder.
        head_epochs: For the softmax layer, on the last code.
        l2: The factor of the penalty 1/2 sum W^2 in pretraining, or several to choose among.
        sparsity: The mean activation that pretraining draws each unit towards.
        sparsity_weight: The factor of that Kullback-Leibler term.
    """

    SEARCHABLE: ClassVar[tuple[str, ...]] = ("l2",)

    pretrain_epochs: int = 10
    head_epochs: int = 20
    l2: float = 1e-3
    sparsity: float = 0.05
    sparsity_weight: float = 1.0

    def __post_init__(self) -> None:
        tidy_searchable(self)
        super().__post_init__()
        require(0 < self.sparsity < 1, f"sparsity must lie between 0 and 1, not {self.sparsity}.")


class _Unseen(NamedTuple):
    """What the examples do not see of an initial kernel, and the share of it that the penalty has left."""

    share: jax.Array
    initial: jax.Array
    initial_seen: jax.Array


def fit(task: Task[StackedAutoencoder, Pretraining], key: jax.Array) -> Fit:
    """Pretrains each layer on the code of the one before, then the softmax layer, then the whole stack."""
    settings = task.settings
    design = layer = Design.of(task)
    params, unseen = {}, []
    for depth, width in enumerate(task.network.hidden):
        encoder, rest = _pretrain(settings, jax.random.fold_in(key, depth), layer, width)
        params[f"encoder_{depth}"] = encoder
        unseen.append(rest)
        layer = layer._replace(matrix=satlin(layer.inputs @ encoder["kernel"] + encoder["bias"]), basis=None)
    head = Softmax(task.network.classes)
    start = head.init(key, layer.inputs)["params"]
    params |= classify(head, start, layer, settings.head_epochs, settings.tolerance).params
    params, losses = classify(task.network, params, design, settings.epochs, settings.tolerance)
    share, initial, initial_seen = unseen[0]
    first = params["encoder_0"]
    first = first | {"kernel": design.expand(first["kernel"] - share * initial_seen) + share * initial}
    return Fit({"params": params | {"encoder_0": first}}, losses)


def _pretrain(settings: Pretraining, key: jax.Array, design: Design, width: int) -> tuple[Tree, _Unseen]:
    """Trains one autoencoder. Returns its encoder, and what `fit` needs to expand its kernel.

    The part of the initial kernel outside the examples' span changes no output, but the penalty shrinks it.
    It is one more coordinate, its own length, and what is left of it comes back as a share.
    """
    features = design.matrix.shape[1]
    autoencoder = Autoencoder(width, features)
    params = autoencoder.init(key, design.matrix[:1])["params"]
    initial = params["encoder"]["kernel"]
    seen = design.reduce(initial)
    outside = jnp.sqrt(jnp.maximum(jnp.sum(initial**2) - jnp.sum(seen**2), 0.0))
    params = params | {"encoder": params["encoder"] | {"kernel": seen}}

    def loss(point: Tree, reverse_only: bool = False) -> jax.Array:
        params, outside = point
        code, reconstruction = autoencoder.bind({"params": params})(design.inputs, reverse_only)
        # Summed by a product: XLA's CPU back end would fuse a plain sum with the decoder, at twice the time.
        error = jnp.sum(design.weights @ (reconstruction - design.matrix) ** 2)
        squares = outside**2 + sum(jnp.vdot(w, w) for w in (params["encoder"]["kernel"], params["decoder_kernel"]))
        sparsity = _sparsity_penalty(settings.sparsity, design.weights @ code)
        return (error + settings.l2 / 2 * squares + settings.sparsity_weight * sparsity) / features

    fast = functools.partial(loss, reverse_only=True)
    (params, left), _ = scg.minimize(
        loss, (params, outside), settings.pretrain_epochs, settings.tolerance, reverse_loss=fast
    )
    return params["encoder"], _Unseen(jnp.where(outside > 0, left / outside, 0.0), initial, seen)


def _sparsity_penalty(goal: float, active: jax.Array) -> jax.Array:
    """The Kullback-Leibler divergence of each unit's mean activation from the goal, summed."""
    active = jnp.clip(active, _ACTIVATION_MARGIN, 1 - _ACTIVATION_MARGIN)
    return jnp.sum(goal * jnp.log(goal / active) + (1 - goal) * jnp.log((1 - goal) / (1 - active)))


METHOD = Method(
    "ae_dnn",
    StackedAutoencoder(),
    Pretraining(),
    Preprocessing("channel_range"),
    fit,
    row_space.prepare,
    WindowRule(aligned=True),
)
