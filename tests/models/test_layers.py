import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hvdc_jax.models.layers import average_pool, convolve


@pytest.mark.parametrize("seed", range(16))
def test_convolution_and_its_gradients_equal_laxs(seed):
    rng = np.random.default_rng(seed)
    size, stride, dilation, channels, filters = (int(rng.integers(1, most)) for most in (8, 5, 4, 5, 9))
    padding = tuple(rng.integers(0, 4, 2).tolist())
    x = rng.normal(size=(2, rng.integers(25, 40), channels)).astype(np.float32)
    kernel = rng.normal(size=(size, channels, filters)).astype(np.float32)

    def reference(x, kernel):
        return jax.lax.conv_general_dilated(x, kernel, (stride,), [padding], None, (dilation,), ("NWC", "WIO", "NWC"))

    def with_gradients(function):
        y, pull_back = jax.vjp(function, x, kernel)
        return y, *pull_back(jnp.cos(y))

    with jax.default_matmul_precision("highest"):
        actual = jax.jit(lambda: with_gradients(lambda x, kernel: convolve(x, kernel, stride, dilation, padding)))()
        for ours, theirs in zip(actual, with_gradients(reference), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_pooling_counts_padding_as_zeros():
    x = jnp.arange(1.0, 6.0)[None, :, None]
    np.testing.assert_allclose(average_pool(x, 2)[0, :, 0], [1.5, 3.5])
    np.testing.assert_allclose(average_pool(x, 3, padding=2)[0, :, 0], [1 / 3, 3, 5 / 3], rtol=1e-6)
