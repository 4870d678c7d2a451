"""What the speed benchmarks share: a row of results, peak memory, and the machine's own limits."""

import contextlib
import dataclasses
import math
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.extend.core import jaxprs_in_params

_ARITHMETIC = {"add", "add_any", "sub", "mul", "div", "max", "min", "exp", "log", "tanh", "logistic", "sqrt", "rsqrt"}
_ARITHMETIC |= {"integer_pow", "lt", "le", "gt", "ge", "select_n", "sin", "cos", "abs", "neg"}


class Options(NamedTuple):
    short: bool
    repeats: int


@dataclasses.dataclass
class Usage:
    """What our side took. `operations` and `traffic` are the least arithmetic and bytes that its algorithm needs."""

    seconds: float = math.nan
    peak_bytes: float = math.nan
    operations: float = 0.0
    traffic: float = 0.0


class Row(NamedTuple):
    """`peer_seconds` is for the same work as `ours.seconds`. A `target` of 0 is none."""

    work: str
    ours: Usage
    peer: str
    peer_seconds: float
    target: float
    agrees: bool
    check: str


@contextlib.contextmanager
def measured() -> Iterator[Usage]:
    """Times a block, and watches the process's memory meanwhile."""
    usage, process, done = Usage(peak_bytes=0), psutil.Process(), threading.Event()

    def watch() -> None:
        while True:
            usage.peak_bytes = max(usage.peak_bytes, process.memory_info().rss)
            if done.wait(0.05):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    started = time.perf_counter()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - started
        done.set()
        watcher.join()
    if on_device := jax.local_devices()[0].memory_stats():
        usage.peak_bytes = on_device["peak_bytes_in_use"]


def operations(function: Callable[..., Any], *arguments: Any) -> float:
    """The arithmetic in a function. Unlike XLA's own count, it takes a scan's body as often as it runs."""

    def count(jaxpr: Any) -> float:
        total = 0.0
        for step in jaxpr.eqns:
            name = step.primitive.name
            total += step.params.get("length", 1) * sum(map(count, jaxprs_in_params(step.params)))
            if name == "dot_general":
                inner = step.params["dimension_numbers"][0][0]
                total += 2 * step.outvars[0].aval.size * math.prod(step.invars[0].aval.shape[axis] for axis in inner)
            elif name in _ARITHMETIC or name.startswith("reduce_"):
                total += max(getattr(operand.aval, "size", 0) for operand in step.invars)
        return total

    return count(jax.make_jaxpr(function)(*arguments).jaxpr)


def machine_limits() -> tuple[float, float]:
    """Operations a second in a large float32 product, and bytes a second read by a large matrix-vector product."""
    numerics: Any = np if jax.default_backend() == "cpu" else jnp
    square, wide = numerics.ones((4096, 4096), np.float32), numerics.ones((2**14, 2**14), np.float32)

    def best(work: Callable[[], Any]) -> float:
        return min(timeit.repeat(lambda: jax.block_until_ready(work()), number=1, repeat=4))

    return 2 * len(square) ** 3 / best(lambda: square @ square), wide.nbytes / best(lambda: wide @ wide[0])
