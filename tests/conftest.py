from pathlib import Path

import jax
import pytest

# Two devices, so that every test also exercises the sharded path.
jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public files that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data files are absent")
    return folder
