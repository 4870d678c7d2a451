"""A damaged file gives a valid reading or our own error. HVDC_JAX_TRIALS=5000 makes a long campaign of it."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from hvdc_jax.errors import InputError
from hvdc_jax.formats import isolation
from hvdc_jax.formats.read import read_recording
from tests.formats import damage, wild_parsers

TRIALS = int(os.environ.get("HVDC_JAX_TRIALS", 60))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", damage.SAMPLES)
def test_a_damaged_file_gives_a_valid_reading_or_a_message(tmp_path, name):
    originals = list(damage.write_sample(tmp_path, name).items())
    damage.use(tmp_path / name)
    refused = 0
    for seed in range(TRIALS):
        path, data = originals[seed % len(originals)]
        path.write_bytes(damage.damaged(data, np.random.default_rng(seed)))
        try:
            damage.use(tmp_path / name)
        except InputError as error:
            assert name in str(error)
            refused += 1
        path.write_bytes(data)
    assert 0 < refused < TRIALS + name.endswith(".gz")  # Its checksum may stop them all.


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("crash", "crashed"), ("hang", "does not finish"), ("swell", "too much memory")],
)
def test_a_parser_that_runs_wild_is_stopped_and_the_next_file_is_read(monkeypatch, fault, cause):
    path = damage.WORKBOOKS / "run.ods"
    with monkeypatch.context() as limits, pytest.raises(InputError, match=cause):
        limits.setattr(isolation, "SECONDS", 0.2 if fault == "hang" else 60)
        limits.setattr(isolation, "MEMORY", 2**25)
        isolation.parse_apart(getattr(wild_parsers, fault), path, "a workbook")
    assert read_recording(path).values.shape == (12, 2)


def test_a_script_needs_no_main_guard_and_may_read_in_a_pool_of_its_own(tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, sys, hvdc_jax as hj\n"
        "print(hj.read_recording(sys.argv[1]).channels[0], flush=True)\n"
        "if sys.platform == 'linux':\n"
        "    with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "        assert pool.apply(hj.read_recording, sys.argv[1:]).channels[0] == 'Ia'\n"
    )
    command = [sys.executable, tmp_path / "script.py", damage.WORKBOOKS / "run.ods"]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout == "Ia\n"


@pytest.mark.parametrize(
    ("kind", "count", "cause"), [("<U1", 3, "damaged"), ("<U0", 10**12, "too short"), ("<f8", 10**12, "too short")]
)
def test_arrays_that_python_cannot_hold(tmp_path, kind, count, cause):
    with zipfile.ZipFile(tmp_path / "r.npz", "w") as archive, archive.open("names.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": kind, "fortran_order": False, "shape": (count,)})
        member.write(b"\xff" * 12)
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / "r.npz")
