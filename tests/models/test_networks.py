"""Each network against the same network written plainly in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import expit

from hvdc_jax.methods.table import ABLATIONS
from hvdc_jax.models.autoencoder import Autoencoder, StackedAutoencoder
from hvdc_jax.models.cnn import Cnn
from hvdc_jax.models.dense import FullyConnected
from hvdc_jax.models.drncnn import Drncnn
from hvdc_jax.models.recurrent import Recurrent, lstm_cell, mean_output, tanh_cell
from hvdc_jax.models.rocket import Rocket

X = np.random.default_rng(0).normal(size=(3, 64, 4)).astype(np.float32)


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def random_variables(module, x=X):
    """Every leaf random, so that no zero start hides a mistake; variances positive."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(module.init, jax.random.key(0), x)

    def draw(path, leaf):
        return (rng.uniform(0.5, 2, leaf.shape) if path[-1].key == "var" else rng.normal(0, 0.2, leaf.shape)).astype(
            np.float32
        )

    return jax.tree.map_with_path(draw, shapes)


def dense(layer, x):
    return x @ layer["kernel"] + layer.get("bias", 0)


def conv(layer, x, stride=1, dilation=1, padding=0):
    x, kernel = np.pad(x, [(0, 0), (padding, padding), (0, 0)]), layer["kernel"]
    reach = (len(kernel) - 1) * dilation + 1
    steps = [np.tensordot(x[:, t : t + reach : dilation], kernel, 2) for t in range(0, x.shape[1] - reach + 1, stride)]
    return np.stack(steps, 1) + layer.get("bias", 0)


def pool(x, size):
    return np.stack([x[:, t : t + size].mean(1) for t in range(0, x.shape[1] - size + 1, size)], 1)


def check(module, variables, expected):
    np.testing.assert_allclose(jax.jit(module.apply)(variables, X), expected, rtol=1e-4, atol=1e-4)


def test_the_mmc_networks_have_the_papers_sizes():
    record = jnp.zeros((1, 5001, 9))
    cnn = jax.eval_shape(Cnn(7).init, jax.random.key(0), record)["params"]
    assert (cnn["conv"]["kernel"].shape, cnn["head"]["kernel"].shape) == ((30, 9, 6), (94 * 6, 7))
    stack = jax.eval_shape(StackedAutoencoder(7).init, jax.random.key(0), record)["params"]
    assert stack["encoder_0"]["kernel"].shape == (45009, 250)


def test_cnn():
    variables = random_variables(Cnn(3))
    y = conv(variables["params"]["conv"], X, stride=9, padding=3)
    y = pool(np.pad(np.maximum(y, 0.01 * y), [(0, 0), (5, 5), (0, 0)]), 6)
    check(Cnn(3), variables, dense(variables["params"]["head"], y.reshape(3, -1)))


@pytest.mark.parametrize(
    ("module", "prefix", "ceiling"),
    [(StackedAutoencoder(3, (7, 5)), "encoder", 1), (FullyConnected(3, (7, 5)), "dense", np.inf)],
)
def test_dense_stacks(module, prefix, ceiling):
    variables, y = random_variables(module), X.reshape(3, -1)
    for depth in range(2):
        y = np.clip(dense(variables["params"][f"{prefix}_{depth}"], y), 0, ceiling)
    check(module, variables, dense(variables["params"]["head"], y))


def test_the_decoders_own_gradient_equals_autodiff():
    module, x = Autoencoder(5, 256), X.reshape(3, -1)
    variables = random_variables(module, x)
    plain, fast = (
        jax.grad(lambda v, way=way: jnp.sum(module.apply(v, x, way)[1] * x))(variables) for way in (False, True)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), plain, fast)


@pytest.mark.parametrize("letters", ABLATIONS)
def test_each_ablation(letters):
    module = ABLATIONS[letters].network(3).clone(widths=(4, 6, 6, 8), dense=5)
    variables, x = random_variables(module), X
    params = variables["params"]

    def activate(y, name):
        return np.where(y > 0, y, y * params[name] if "d" in letters else 0)

    for k in range(4):
        dilation = 2**k if "c" in letters else 1
        y = conv(params[f"conv_{k}"], x, dilation=dilation, padding=dilation)
        if "b" in letters:
            norm, seen = params[f"norm_{k}"], variables["batch_stats"][f"norm_{k}"]
            y = (y - seen["mean"]) / np.sqrt(seen["var"] + 1e-5) * norm["scale"] + norm["bias"]
        if "a" in letters:
            y += conv(params[f"skip_{k}"], x) if k % 2 else x
        x = pool(activate(y, f"slope_{k}"), 2)
    check(module, variables, dense(params["head"], activate(dense(params["dense"], x.mean(1)), "slope_dense")))


@pytest.mark.parametrize(("dilated", "field"), [(True, 186), (False, 46)])
def test_the_measured_receptive_field_is_the_calculated_one(dilated, field):
    module = Drncnn(3, dilated=dilated, widths=(3, 3, 3, 3))
    x = np.random.default_rng(0).normal(size=(1, 512, 2)).astype(np.float32)
    variables = random_variables(module, x)

    def middle(x):
        return module.apply(variables, x, mutable="intermediates")[1]["intermediates"]["feature_map"][0][0, 16].sum()

    felt = np.flatnonzero(np.abs(jax.jit(jax.grad(middle))(x)[0]).sum(axis=1))
    assert felt[-1] - felt[0] + 1 == module.receptive_field == field


@pytest.mark.parametrize("gated", [False, True])
def test_recurrent(gated):
    module = Recurrent(3, gated, hidden=5, dense=6)
    variables = random_variables(module)
    params, output, cell, outputs = variables["params"], np.zeros((3, 5)), 0, []
    for sample in X.swapaxes(0, 1):
        total = sample @ params["input_kernel"] + params["input_bias"] + output @ params["feedback"]
        if gated:
            i, f, g, o = np.split(total, 4, axis=1)
            cell = expit(f + 1) * cell + expit(i) * np.tanh(g)
        output = expit(o) * np.tanh(cell) if gated else np.tanh(total)
        outputs.append(output)
    check(module, variables, dense(params["head"], np.maximum(dense(params["dense"], np.mean(outputs, 0)), 0)))


@pytest.mark.parametrize(("cell", "gates"), [(tanh_cell, 1), (lstm_cell, 4)])
def test_the_recurrent_gradient_equals_finite_differences(cell, gates):
    rng = np.random.default_rng(0)
    with jax.enable_x64():
        arguments = jnp.array(rng.normal(size=(6, 2, 3))), jnp.array(rng.normal(0, 0.5, (5 + 3, 5 * gates)))
        check_grads(lambda steps, weights: mean_output(cell, steps, weights), arguments, order=1, modes=["rev"])


def test_rocket_features_at_the_finest_dilation():
    module, x = Rocket(3, dilations=1, kernels=8, positions=56), X
    variables = jax.jit(module.init)(jax.random.key(0), x)
    constants = variables["constants"]
    y = conv({"kernel": np.asarray(constants["kernels"][0])}, x)
    levels, floor = (
        np.asarray(constants["thresholds"]["levels"][0]),
        0.01 * np.asarray(constants["thresholds"]["spreads"][0]),
    )
    spread = np.log(np.ptp(y, axis=1) + floor)
    sizes = [np.log((y**2).mean(1) + floor**2) / 2, spread, spread - np.log(y.var(1) + floor**2) / 2]
    expected = np.stack([*((y > level).mean(1) for level in levels), *sizes], 1)
    np.testing.assert_allclose(module.apply(variables, x, features_only=True), expected.reshape(3, -1), atol=1e-4)
