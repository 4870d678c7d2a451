import importlib.metadata
import os
import tempfile
from pathlib import Path

import pytest

# Most of the tests' time goes into compiling programs that then run for milliseconds. So they are optimised less, and
# shared with the other workers and with the commands that the tests start, which inherit these variables.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it no longer has.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.02"
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _CACHE.name

import jax

# Two devices, so that every test also exercises the sharded path.
jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public files that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data files are absent")
    return folder
