"""Running the command line in a process of its own."""

import subprocess
import sys


def run(*words, cwd=None, status=0):
    command = [sys.executable, "-m", "hvdc_jax.experiments.main", *map(str, words)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done
