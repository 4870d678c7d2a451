import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize
from sklearn.linear_model import LogisticRegression

from hvdc_jax.training.scg import minimize
from hvdc_jax.training.task import cross_entropy


def test_a_quadratic_takes_as_many_steps_as_it_has_dimensions():
    rng = np.random.default_rng(0)
    root, b = rng.normal(size=(12, 6)), rng.normal(size=6)
    with jax.enable_x64():
        solution = minimize(lambda x: jnp.sum((root @ x) ** 2) / 2 - b @ x, jnp.zeros(6), 6, damping=0.0)
    np.testing.assert_allclose(solution.params, np.linalg.solve(root.T @ root, b), atol=1e-8)


def test_rosenbrock_from_where_it_is_not_convex():
    start = {"x": jnp.array(0.0), "y": jnp.array(1.0)}
    assert np.linalg.eigvalsh(optimize.rosen_hess(np.array([0.0, 1.0]))).min() < 0
    params, losses = minimize(lambda p: 100 * (p["y"] - p["x"] ** 2) ** 2 + (1 - p["x"]) ** 2, start, 300)
    np.testing.assert_allclose([params["x"], params["y"]], 1, atol=1e-3)
    assert (np.diff(losses[np.isfinite(losses)]) <= 0).all()


def test_logistic_regression_equals_scikit_learns():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(80, 5)), rng.integers(0, 3, 80)
    solution = minimize(lambda w: cross_entropy(x @ w, y).sum() + jnp.sum(w**2) / 2, jnp.zeros((5, 3)), 200)
    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(x, y).coef_.T
    np.testing.assert_allclose(solution.params, expected, atol=2e-3)


def test_it_stays_at_a_minimum_and_backs_off_from_nan():
    solution = minimize(lambda x: jnp.sum(x**2), jnp.zeros(3), 5)
    assert not solution.params.any() and np.isnan(solution.losses).all()
    np.testing.assert_allclose(minimize(lambda x: x - jnp.log(x), jnp.array(30.0), 200).params, 1, atol=1e-2)


def test_cross_entropy_resolves_tiny_losses():
    logits = jnp.array([[30.0, 0.0, 0.0], [1.0, 2.0, 3.0]])
    expected = [2 * np.exp(-30), np.log(np.exp([1, 2, 3]).sum()) - 2]
    np.testing.assert_allclose(cross_entropy(logits, jnp.array([0, 1])), expected, rtol=1e-5)
