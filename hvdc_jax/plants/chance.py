"""Random draws that both plants make."""

import math

import numpy as np


def log_uniform(generator: np.random.Generator, low: float, high: float) -> float:
    """A number from `low` to `high` that is uniform in its logarithm."""
    return math.exp(generator.uniform(math.log(low), math.log(high)))
