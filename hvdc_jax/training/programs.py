"""The compiled programs of a chunk of fits: the fits are a `vmap` axis, and devices a sharding of that axis."""

import functools
from collections.abc import Callable, Hashable
from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from hvdc_jax import runtime
from hvdc_jax.training import forward, preprocessing, search
from hvdc_jax.training.method import Method
from hvdc_jax.training.pieces import Signals
from hvdc_jax.training.task import Task, ValidatedFit
from hvdc_jax.trees import Tree


def mesh(devices: int) -> Mesh:
    """The first of this host's devices. Fits never talk to each other, so no program spans hosts."""
    return Mesh(np.array(jax.local_devices()[:devices]), ("repeat",))


def shares(batch: Tree, lanes: int) -> list[Tree]:
    """A batch as its program takes it: whole, or in a part for each lane where the lanes share one device."""
    if lanes <= jax.local_device_count():
        return [batch]
    width = len(jax.tree.leaves(batch)[0]) // lanes
    return [take(batch, slice(lane * width, (lane + 1) * width)) for lane in range(lanes)]


def run(program: Callable[[Tree, Tree], Tree], shared: Tree, batch: Tree, lanes: int) -> Tree:
    """Runs a `batched` program to its end. One CPU device runs the calls of several threads side by side."""

    def of_part(part: Tree) -> Tree:
        return jax.block_until_ready(program(shared, part))

    if len(parts := shares(batch, lanes)) == 1:
        return of_part(batch)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *runtime.threads().map(of_part, parts))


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


def compiled(program: jax.stages.Wrapped, arguments: Tree) -> jax.stages.Compiled:
    """The program for arguments like these. It is the same object each time, so what is known of it can be cached."""
    leaves, structure = jax.tree.flatten(arguments)
    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=getattr(x, "sharding", None)) for x in leaves)
    return _compiled(cast(Hashable, program), structure, tuple(shapes))


@functools.lru_cache(maxsize=64)
def _compiled(program: Tree, structure: Tree, shapes: Tree) -> jax.stages.Compiled:
    return program.lower(*jax.tree.unflatten(structure, shapes)).compile()


def preprocess(settings: preprocessing.Preprocessing, signals: Signals, own: Tree) -> preprocessing.Examples:
    seed, rows, count = own
    return preprocessing.fit(settings, _key(seed), signals, rows, count)


def fit(method: Method, classes: int, shared: Tree, own: Tree) -> ValidatedFit:
    (signals, targets, facts, bundles), (seed, examples, prepared, candidate) = shared, own
    length = method.preprocessing.length(signals.shape[1])
    settings = search.with_traced(method.training, candidate) if candidate else method.training
    variables = {"scaling": {name: part for name, part in examples.scaling._asdict().items() if part is not None}}
    if not classes:
        labels, is_real = targets[examples.rows], jnp.arange(len(examples.rows)) < examples.size
        mean, deviation = labels.mean(where=is_real, keepdims=True), labels.std(where=is_real, keepdims=True)
        variables["label"] = {"mean": mean, "deviation": deviation}
        targets = (targets - mean) / jnp.where(deviation > 0, deviation, 1)
    task = Task(method.network(classes), settings, signals, targets, length, examples, prepared, facts, bundles)
    fitted = method.fit(task, _key(seed))
    variables["network"], held_out = fitted[0], getattr(fitted, "held_out", None)
    return ValidatedFit(variables, fitted[1], None if held_out is None else forward.as_scores(variables, held_out))


def score(network: nn.Module, length: int, signals: jax.Array, variables: Tree) -> jax.Array:
    return forward.window_scores(network, length, variables, signals)


def take(tree: Tree, index: int | slice) -> Tree:
    """One fit's part of a batch."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _key(seed: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")
