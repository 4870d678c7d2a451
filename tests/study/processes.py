"""Running `sweep` in processes that a test can kill. They fork from one that has done the slow imports."""

import functools
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from jaxlib import _jax

import hvdc_jax as hj

if "forkserver" in multiprocessing.get_all_start_methods():
    _CONTEXT = multiprocessing.get_context("forkserver")
    _CONTEXT.set_forkserver_preload(["hvdc_jax.study.runner", "hvdc_jax.configs.loading", "orbax.checkpoint.v1"])
else:
    _CONTEXT = multiprocessing.get_context("spawn")
_CACHE = tempfile.TemporaryDirectory()
TIMES = ["train_seconds", "test_seconds"]


class Sweep:
    """The command, less its report. `before` is (function, arguments...), which the process calls first."""

    def __init__(self, *flags, devices=1, before=None):
        self._log = tempfile.TemporaryDirectory()
        self.process = _CONTEXT.Process(target=_main, args=(flags, devices, before, self._log.name, _CACHE.name))
        self.process.start()

    def wait(self, status=0):
        """What it printed. `status` may be None for any."""
        self.process.join(200)
        self.process.kill()
        self.results = Path(self._log.name, "results").read_text("utf-8")
        output = Path(self._log.name, "output").read_text("utf-8") + self.results
        assert status in (None, self.process.exitcode), output
        assert "Traceback" not in output and (status is None or "stack trace" not in output), output
        return output


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.table.drop(columns=TIMES), b.table.drop(columns=TIMES), check_exact=True)
    for key, fit in a.fits.items():
        np.testing.assert_array_equal(fit.losses, b.fits[key].losses)
        np.testing.assert_array_equal(fit.predictions, b.fits[key].predictions)


def die():
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def press_ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.SIGINT)


def at_file_operation(number, workdir, action):
    """Acts just before the process opens, makes, renames or removes something in the workdir for the nth time."""
    events, seen = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree"), []

    def count(event, arguments):
        if event in events and str(arguments[0]).startswith(str(workdir)):
            seen.append(event)
            if len(seen) == number:
                action()

    sys.addaudithook(count)


def at_fit(number, action):
    """Acts when the process has trained its nth fit."""
    from hvdc_jax.study import metrics

    score, seen = metrics.score, []

    def counting(*arguments):
        seen.append(None)
        if len(seen) == number:
            action()
        return score(*arguments)

    metrics.score = counting


def with_heartbeat(seconds, before):
    """Lets JAX notice a lost host sooner."""
    from hvdc_jax.study import hosts

    hosts.HEARTBEAT_SECONDS = seconds
    if before:
        before[0](*before[1:])


def limit_files(size):
    """Writes past this size fail, as on a full disk."""
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _main(flags, devices, before, log, cache):
    from hvdc_jax.experiments import sweep

    with Path(log, "output").open("wb") as file:
        os.dup2(file.fileno(), 2)
    with Path(log, "results").open("wb") as file:
        os.dup2(file.fileno(), 1)
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    hj.write_report = lambda _, by: "left out"
    if before:
        before[0](*before[1:])
    sys.argv = ["hvdc-jax", *map(str, flags)]
    # Gloo listens at the address of the machine's name. Tests keep to loopback, whatever that is.
    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    try:
        sweep.run()
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr, flush=True)
            raise SystemExit(1) from None
        raise
    finally:
        sys.stdout.flush()
        jax.distributed.shutdown()  # As JAX does at an exit, but a forked process skips that.
