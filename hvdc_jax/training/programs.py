"""The compiled programs of a chunk of fits: the fits are a `vmap` axis, and devices a sharding of that axis."""

import functools
from collections.abc import Callable, Hashable

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from hvdc_jax.training import forward, preprocessing, search
from hvdc_jax.training.method import Method
from hvdc_jax.training.pieces import Signals
from hvdc_jax.training.task import Fit, Task
from hvdc_jax.trees import Tree


def mesh(devices: int) -> Mesh:
    """The first of this host's devices. Fits never talk to each other, so no program spans hosts."""
    return Mesh(np.array(jax.local_devices()[:devices]), ("repeat",))


@functools.lru_cache(maxsize=64)
def batched(function: Callable[..., Tree], mesh: Mesh, *static: Hashable) -> jax.stages.Wrapped:
    """Compiles `function(*static, shared, own)` for a batch of `own` arguments, sharded over the mesh.

    Its products are in full float32. An accelerator's default rounding drowns the small differences that whitening
    magnifies, and that SCG compares.
    """

    @jax.default_matmul_precision("highest")
    def on_device(shared: Tree, batch: Tree) -> Tree:
        one = functools.partial(function, *static, shared)
        if len(jax.tree.leaves(batch)[0]) > 1:
            return jax.vmap(one)(batch)
        # `vmap` over one fit would still turn slices into gathers, and loop carries into selects.
        return jax.tree.map(lambda leaf: leaf[None], one(take(batch, 0)))

    # With the check on, constant initial weights count as replicated, and devices would sum their gradients.
    own = PartitionSpec("repeat")
    return jax.jit(jax.shard_map(on_device, mesh=mesh, in_specs=(PartitionSpec(), own), out_specs=own, check_vma=False))


def preprocess(settings: preprocessing.Preprocessing, signals: Signals, own: Tree) -> preprocessing.Examples:
    seed, rows, count = own
    return preprocessing.fit(settings, _key(seed), signals, rows, count)


def fit(method: Method, classes: int, shared: Tree, own: Tree) -> Fit:
    (signals, targets, facts), (seed, examples, prepared, candidate) = shared, own
    length = method.preprocessing.length(signals.shape[1])
    settings = search.with_traced(method.training, candidate) if candidate else method.training
    task = Task(method.network(classes), settings, signals, targets, length, examples, prepared, facts)
    variables, losses = method.fit(task, _key(seed))
    scaling = {name: part for name, part in examples.scaling._asdict().items() if part is not None}
    return Fit({"network": variables, "scaling": scaling}, losses)


def score(network: nn.Module, length: int, signals: jax.Array, variables: Tree) -> jax.Array:
    return forward.window_scores(network, length, variables, signals)


def take(tree: Tree, index: int) -> Tree:
    """One fit's part of a batch."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _key(seed: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")
