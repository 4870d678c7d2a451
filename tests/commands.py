"""Running the command line in a process of its own, and finding the manual's examples."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def run(*words, cwd=None, status=0):
    command = [sys.executable, "-m", "hvdc_jax.experiments.main", *map(str, words)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done
