"""`rocket`: ridge regression on random convolutions' features, with the penalty chosen by leave-one-out error."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.errors import require
from hvdc_jax.models.rocket import Rocket
from hvdc_jax.training.algebra import eigh, exact_product, whitener
from hvdc_jax.training.method import Method
from hvdc_jax.training.preprocessing import Preprocessing
from hvdc_jax.training.task import Fit, Task

_INIT_EXAMPLES = 128
_NOISE_PROBES = 16
_WHITENING = 0.03
_LARGEST_GRAM = 2500
_LEAST_DEVIATION = 1e-4  # A feature that varies less is constant but for rounding.


@dataclasses.dataclass(frozen=True)
class Ridge:
    """Settings of the ridge fit.

    Attributes:
        balanced: Whether each class weighs the same, whatever its size.
        noise: Features are played down if white noise of this share of a channel's AC part changes them.
        penalties: The candidates, relative to the features' mean variance.
    """

    balanced: bool = True
    noise: float = 0.01
    penalties: tuple[float, ...] = (1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

    def __post_init__(self) -> None:
        require(self.penalties and min(self.penalties) > 0, "penalties must be positive, and at least one.")


def fit(task: Task[Rocket, Ridge], key: jax.Array) -> Fit:
    """Draws the kernels and levels, standardises the features, and solves for the last layer."""
    init_key, sample_key, noise_key = jax.random.split(key, 3)
    sample = jax.random.randint(sample_key, (_INIT_EXAMPLES,), 0, task.examples.size)
    shown = task.inputs(sample)
    centred = (shown - shown.mean(axis=(0, 1))).reshape(-1, shown.shape[2])
    mixing = whitener(exact_product(centred.T, centred) / len(centred), _WHITENING)
    variables = task.network.init(init_key, shown, mixing=mixing)
    count = task.examples.size

    # Past a few thousand examples, only a share of the features is used, which keeps the cost linear.
    capacity, available = len(task.examples.rows), variables["constants"]["centre"].size
    width = available if capacity <= _LARGEST_GRAM else min(available, _LARGEST_GRAM)
    used = np.linspace(0, available, width, endpoint=False).astype(int)

    def describe(inputs: jax.Array) -> jax.Array:
        return jnp.asarray(task.network.apply(variables, inputs, features_only=True))[:, used]

    features = jax.lax.fori_loop(
        0, count, lambda k, rows: rows.at[k].set(describe(task.inputs(k[None]))[0]), jnp.zeros((capacity, width))
    )
    # Standardising alone would magnify features that measure nothing but the noise floor, and a noisier
    # recorder would then swamp the rest. So what noise does to a feature counts towards its spread.
    probes = sample[:_NOISE_PROBES]
    raw = task.raw(probes)
    noise = task.settings.noise * raw.std(axis=1, keepdims=True) * jax.random.normal(noise_key, raw.shape)
    noise_variance = jnp.mean((describe(task.examples.scaling(raw + noise)) - features[probes]) ** 2, axis=0)
    weights = task.weights(task.settings.balanced)
    centre = exact_product(weights, features)
    deviation = jnp.sqrt(exact_product(weights, (features - centre) ** 2))
    gain = jnp.where(deviation > _LEAST_DEVIATION, jax.lax.rsqrt((deviation**2 + noise_variance) * width), 0.0)
    wanted = task.wanted()
    bias = exact_product(weights, wanted)
    root = jnp.sqrt(weights * count)[:, None]
    kernel, error = solve(
        root * (features - centre) * gain, root * (wanted - bias), root[:, 0], task.settings.penalties
    )
    centre, gain, kernel = (
        jnp.zeros((available, *part.shape[1:])).at[used].set(part) for part in (centre, gain, kernel)
    )
    constants = variables["constants"] | {"centre": centre, "gain": gain}
    return Fit({"constants": constants, "params": {"head": {"kernel": kernel, "bias": bias}}}, error[None] / count)


def solve(
    x: jax.Array, y: jax.Array, intercept: jax.Array, penalties: tuple[float, ...]
) -> tuple[jax.Array, jax.Array]:
    """The ridge coefficients at the penalty with the least leave-one-out squared error, and that error.

    The columns of `x` and `y` are already orthogonal to `intercept`, the column of an unpenalised bias.
    One eigendecomposition of the smaller Gram matrix serves every penalty.
    """
    wide = len(x) <= x.shape[1]
    own = intercept / jnp.linalg.norm(intercept)
    if wide:
        # A large eigenvalue along the intercept keeps that direction apart from the small true ones.
        values, vectors = eigh(exact_product(x, x.T) + len(x) * jnp.outer(own, own))
        vectors -= jnp.outer(own, exact_product(own, vectors))
        basis = vectors
    else:
        values, vectors = eigh(exact_product(x.T, x))
        basis = exact_product(x, vectors)
    values, projected = jnp.maximum(values, 0)[:, None], exact_product(basis.T, y)

    def error(penalty: jax.Array) -> jax.Array:
        fitted, leverage = (
            exact_product(basis, projected / (values + penalty)),
            exact_product(basis**2, 1 / (values + penalty)),
        )
        # In the wide form these two are already the residual and 1 - leverage, both over the penalty.
        left_out = fitted / leverage if wide else (y - fitted) / (1 - own[:, None] ** 2 - leverage)
        return jnp.sum(jnp.where(intercept[:, None] > 0, left_out**2, 0.0))

    errors = jax.lax.map(error, jnp.array(penalties))
    best = jnp.argmin(jnp.nan_to_num(errors, nan=jnp.inf))
    coefficients = exact_product(vectors, projected / (values + jnp.array(penalties)[best]))
    return exact_product(x.T, coefficients) if wide else coefficients, errors[best]


METHOD = Method("rocket", Rocket(), Ridge(), Preprocessing("standard", knee=0.02), fit)
