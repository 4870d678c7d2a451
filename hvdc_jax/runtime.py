"""The machine's cores and memory, and process-wide JAX settings, which importing the library never applies."""

import concurrent.futures
import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import platformdirs
import psutil

from hvdc_jax.errors import InputError, require

MEMORY_VARIABLE = "HVDC_JAX_MEMORY"
_UNITS = ("B", "kB", "MB", "GB", "TB")
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name, which version 2 leaves empty: the limit, the use, and the files' share of that use.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
}


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def lanes() -> int:
    """How many fits can run side by side: one on each device, or on each core where nobody chose the CPU devices."""
    import jax

    return jax.local_device_count() if jax.default_backend() != "cpu" or _devices_are_chosen() else usable_cores()


@functools.cache
def threads() -> concurrent.futures.ThreadPoolExecutor:
    """A thread for each core. It outlives its users, so that Ctrl-C need not wait for a fit."""
    return concurrent.futures.ThreadPoolExecutor(usable_cores(), "hvdc_jax")


def memory_setting() -> int | None:
    """The bytes that the user allows in HVDC_JAX_MEMORY, if it is set."""
    if not (text := os.environ.get(MEMORY_VARIABLE, "").strip()):
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT])(I?)B?", text.upper())
    if not match or not float(match[1]):
        raise InputError(f"{MEMORY_VARIABLE} must be a size such as 500MB or 8GB, not {text!r}.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2])))


def available_memory() -> int:
    """The bytes that a job may still take: the least of what the system, a container and the user allow."""
    free = psutil.virtual_memory().available
    return min(free, memory_setting() or free, *_cgroup_room())


def is_large(size: float, available: int | None = None) -> bool:
    """Whether data of this many bytes should be read in pieces. A copy and the work on it need room too."""
    return size > (available_memory() if available is None else available) / 4


def require_memory(size: float, what: str, remedy: str = "", available: int | None = None) -> None:
    """Refuses a job of `size` bytes that would not fit. `what` opens the sentence, as in "Simulating 700 records"."""
    available = available_memory() if available is None else available
    limited = f" under {MEMORY_VARIABLE}" * (available == memory_setting())
    require(
        size <= available,
        f"{what} needs {size_text(size)} of memory, and {size_text(available)} is available{limited}. {remedy}".strip(),
    )


def size_text(size: float) -> str:
    """Bytes for a message, as in "1.5 GB"."""
    power = sum(size >= 999.5 * 1000**k for k in range(len(_UNITS) - 1))
    return f"{size / 1000**power:.3g} {_UNITS[power]}"


def _cgroup_room() -> Iterator[int]:
    """What is left under each Linux control group that limits this process, as Docker's and Slurm's do."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, used, cached = _CGROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in (_CGROUP_ROOT / controller / part for part in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError, KeyError):  # It is hidden from us, or its limit is "max".
                room = int((group / limit).read_text()) - int((group / used).read_text())
                counts = dict(row.split() for row in (group / "memory.stat").read_text().splitlines())
                yield max(room + sum(int(counts[name]) for name in cached), 0)


def _devices_are_chosen() -> bool:
    import jax

    is_flagged = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    return is_flagged or jax.config.values["jax_num_cpu_devices"] >= 0


def configure(cache: bool = True) -> None:
    """Gives JAX one CPU device per core, a compilation cache in the user's cache folder, and GPU memory as needed.

    Call it before anything runs on JAX. A setting that the environment already makes is left alone.
    """
    import jax

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or even a small job takes 75 % of a GPU.
    if not _devices_are_chosen():
        try:
            jax.config.update("jax_num_cpu_devices", usable_cores())
        except RuntimeError as error:
            raise InputError("JAX has already started. Call hvdc_jax.configure() first.") from error
    if cache and not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("hvdc_jax"))
    if cache and "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:  # JAX's 1 s would keep few of ours.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
