"""Times the DC filter simulator beside ngspice, per record: the same circuit, span and step.

    python -m benchmarks.dc_filter_simulation

Our time covers the whole data set, with compilation, RMS, sensor errors and flags. ngspice runs an evenly
spread sample of the records, one process per core, and its time covers only solving and returning waveforms.
"""

import dataclasses
import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from absl import app, flags

import hvdc_jax as hj
from hvdc_jax.plants.dc_filter.scenario import PaperScenario, simulate
from hvdc_jax.runtime import usable_cores
from tests.plants import dc_filter_netlist, ngspice

TARGET = 20
_PER_CORE = flags.DEFINE_integer("peer_records_per_core", 8, "The size of ngspice's sample.", lower_bound=1)


def time_ours(scenario: PaperScenario) -> tuple[int, float]:
    """The number of records, and the seconds that they took."""
    start = time.perf_counter()
    return len(simulate(scenario)), time.perf_counter() - start


def time_ngspice(scenario: PaperScenario, count: int, cores: int) -> float:
    """The seconds that `count` of the records took."""
    records = list(itertools.product(scenario.operating_states(), scenario.fault_points))
    settings = scenario.fault_resistance, scenario.fault_time, scenario.duration, scenario.step
    netlists = [
        dc_filter_netlist.netlist(scenario.plant, *records[index], *settings)
        for index in np.linspace(0, len(records) - 1, count).astype(int)
    ]

    def solve(netlist: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            times, _ = ngspice.run(netlist, Path(folder), dc_filter_netlist.VECTORS)
        if not np.isclose(times[-1], scenario.duration):
            raise RuntimeError(f"ngspice stopped at {times[-1]} s.")

    start = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(solve, netlists))
    return time.perf_counter() - start


def main(_: list[str]) -> None:
    hj.configure(cache=False)
    paper, cores = PaperScenario(), usable_cores()
    scenario = dataclasses.replace(paper, stored_from=0.0, stored_until=paper.duration)
    records, ours = time_ours(scenario)
    sample = _PER_CORE.value * cores
    theirs = time_ngspice(scenario, sample, cores)
    print(f"{scenario.duration:g} s a record at a step of {scenario.step * 1e6:g} us, on {cores} cores")
    for name, count, seconds in ("hvdc_jax", records, ours), ("ngspice", sample, theirs):
        print(f"{name:9} {count:4} records in {seconds:6.1f} s: {1e3 * seconds / count:7.1f} ms a record")
    print(f"{theirs / sample / (ours / records):.1f} times as fast as ngspice; the target is {TARGET}")


if __name__ == "__main__":
    app.run(main)
