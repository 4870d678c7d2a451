"""Runs ngspice, the independent solver that the plants are checked against."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

needs_ngspice = pytest.mark.skipif(shutil.which("ngspice") is None, reason="ngspice is not installed")


def run(netlist: str, folder: Path, vectors: Sequence[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Runs a netlist's transient analysis in a folder, where any files that it reads must lie.

    Args:
        netlist: A title line, the circuit and a `.tran` line, without `.end`.
        folder: Receives `circuit.cir` and `circuit.raw`.
        vectors: What to record, such as "v(pole)" or "i(vsense)".

    Returns:
        The solver's own, uneven times in seconds, and each vector at those times.
    """
    raw = folder / "circuit.raw"
    raw.unlink(missing_ok=True)
    (folder / "circuit.cir").write_text(f"{netlist.rstrip()}\n.save {' '.join(vectors)}\n.end\n")
    done = subprocess.run(["ngspice", "-b", "-r", raw.name, "circuit.cir"], cwd=folder, capture_output=True, text=True)
    # ngspice can give up half way and still exit with 0.
    if done.returncode or not raw.exists() or "aborted" in done.stderr:
        raise RuntimeError(f"ngspice failed in {folder}:\n{done.stdout[-1000:]}\n{done.stderr[-2000:]}")
    columns = _read_raw(raw)
    return columns["time"], {vector: columns[vector.lower()] for vector in vectors}


def _read_raw(path: Path) -> dict[str, np.ndarray]:
    header, _, body = path.read_bytes().partition(b"Binary:\n")
    names = [line.split()[1].lower() for line in header.decode().split("\nVariables:\n")[1].splitlines()]
    return dict(zip(names, np.frombuffer(body, np.float64).reshape(-1, len(names)).T, strict=True))
