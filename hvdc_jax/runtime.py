"""Process-wide JAX settings. The commands apply them; importing the library never does."""

import os

from hvdc_jax.errors import InputError


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def configure(cache: bool = True) -> None:
    """Gives JAX one CPU device per core, and a compilation cache in the user's cache folder.

    Call it before anything runs on JAX. A setting that the environment already makes is left alone.
    """
    import jax
    import platformdirs

    count_is_set = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not count_is_set and jax.config.values["jax_num_cpu_devices"] < 0:
        try:
            jax.config.update("jax_num_cpu_devices", usable_cores())
        except RuntimeError as error:
            raise InputError("JAX has already started. Call hvdc_jax.configure() first.") from error
    if cache and not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("hvdc_jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
