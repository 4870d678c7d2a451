import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from hvdc_jax.methods.rocket import solve


@pytest.mark.parametrize("width", [6, 90])
def test_it_equals_scikit_learns_leave_one_out_ridge(width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, width)) / width**0.5
    y = 3 * x @ rng.normal(size=(width, 2)) + rng.normal(size=(30, 2))
    penalties = (0.01, 0.3, 3.0, 100.0)
    expected = RidgeCV(penalties).fit(x, y)
    padded = (
        jnp.pad(part, [(0, 4)] + [(0, 0)] * (part.ndim - 1)) for part in (x - x.mean(0), y - y.mean(0), np.ones(30))
    )
    coefficients, error = solve(*padded, penalties)
    np.testing.assert_allclose(coefficients, expected.coef_.T, atol=1e-3)
    np.testing.assert_allclose(error / y.size, -expected.best_score_, rtol=1e-3)
