"""Small models that take no time to make."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import hvdc_jax as hj
from tests.toys import three_phase

DATA = three_phase(per_class=2, samples=61, aligned=False)
SMALL = {
    "widths": (4, 8),
    "kernels": 8,
    "dilations": 2,
    "dense": 8,
    "window": 40,
    "stride": 3,
    "pool": 2,
    "decimation": 2,
}


def untrained(method, data=DATA):
    """Random weights and every stage of preprocessing, which test a computation as well as trained ones do."""
    rng = np.random.default_rng(0)
    method = method.configured({key: value for key, value in SMALL.items() if method.settings.get(key)})
    model = hj.Model.of(method, {}, data)
    shapes = jax.eval_shape(model.network.init, jax.random.key(0), jnp.zeros((2, model.window, 3)))

    def draw(path, array):
        values = rng.normal(0, np.prod(array.shape[:-1]) ** -0.5, array.shape).astype(np.float32)
        return abs(values) + 0.5 if path[-1].key in ("var", "spreads") else values

    scaling = {"offset": [0.1, 0, -0.2], "gain": [1, 2, 0.5], "knee": [0.1, 0, 0], "mixing": np.eye(3) + 0.2}
    variables = {
        "network": jax.tree.map_with_path(draw, shapes),
        "scaling": {k: np.float32(v) for k, v in scaling.items()},
    }
    return dataclasses.replace(model, variables=variables, rule=dataclasses.replace(model.rule, temperature=2.0))
