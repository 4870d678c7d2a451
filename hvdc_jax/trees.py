"""Names for JAX's trees of arrays, whose shapes no static type can state."""

from typing import Any, TypeVar

import jax
import numpy as np

Tree = Any  # Nested tuples, lists and dicts of arrays.
Variables = dict[str, Tree]  # Trees by the name of their collection, such as "params".
Array = TypeVar("Array", np.ndarray, jax.Array)  # Of a function that serves both NumPy and JAX.
