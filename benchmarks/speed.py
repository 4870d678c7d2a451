"""Runs every speed target beside its peer, on the GPU if there is one.

    python -m benchmarks.speed [--short] [WORK ...]

Each row gives the ratio to the peer, whether the two agree, our peak memory, and the share of the machine's measured
arithmetic or memory limit, whichever is larger. Each work runs in a fresh process, with compilation on the clock.
The exit status is 1 if a result disagrees with its peer's.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax

import hvdc_jax as hj
from benchmarks import measure

METHODS = ("softmax", "ae_dnn", "cnn", "drncnn", "fc", "rnn", "lstm")
OTHERS = ("mmc_simulation", "dc_filter_simulation", "monitoring", "valve_speed")
# The GPU's row. On a CPU it runs only when it is named.
STACKED = ("stacked_cnn", "stacked_drncnn")


def _apart(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _machine() -> tuple[str, str, float, float]:
    hj.configure(cache=False)
    return jax.default_backend(), f"{jax.device_count()} x {jax.devices()[0].device_kind}", *measure.machine_limits()


def _rows(work: str, options: measure.Options) -> list[measure.Row]:
    hj.configure(cache=False)
    if work in OTHERS:
        return list(importlib.import_module(f"benchmarks.{work}").rows(options))
    training = importlib.import_module("benchmarks.training")
    return list(training.rows(work.removeprefix("stacked_"), options, stacked=work in STACKED))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("works", nargs="*", help=", ".join(METHODS + OTHERS + STACKED))
    parser.add_argument(
        "--short", action="store_true", help="one test proportion, and the smallest sample of each peer"
    )
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - {*METHODS, *OTHERS, *STACKED}:
        parser.error(f"unknown work: {', '.join(unknown)}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs the GPU's memory too.
    backend, devices, most_operations, most_traffic = _apart(_machine)
    print(f"{devices}: {most_operations / 1e9:.0f} GFLOP/s, {most_traffic / 1e9:.0f} GB/s")
    print(f"{'work':28}{'ours, s':>10}{'peak, GB':>10}{'of limit':>13}  {'peer':38}{'ratio':>7}{'target':>13}  result")
    all_agree = True
    for work in arguments.works or METHODS + OTHERS + STACKED * (backend != "cpu"):
        for row in _apart(_rows, work, measure.Options(arguments.short, arguments.repeats)):
            ours, ratio = row.ours, row.peer_seconds / row.ours.seconds
            share, kind = max((ours.operations / most_operations, "arith"), (ours.traffic / most_traffic, "memory"))
            target = f"{row.target:g}x {'met' if ratio >= row.target else 'MISSED'}" if row.target else ""
            print(
                f"{row.work:28}{ours.seconds:10.3g}{ours.peak_bytes / 1e9:10.1f}{share / ours.seconds:6.0%} {kind:6}"
                f"  {row.peer:38}{ratio:6.1f}x{target:>13}  {'agrees' if row.agrees else 'DIFFERS'}: {row.check}",
                flush=True,
            )
            all_agree &= row.agrees
    return int(not all_agree)


if __name__ == "__main__":
    sys.exit(main())
