"""The scenarios by name."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import InputError, unknown_name
from hvdc_jax.settings import with_values

Scenario = Any  # A plant's frozen dataclass of what to simulate.
_PLANTS = {"mmc_paper": "mmc", "dc_filter_paper": "dc_filter"}


def scenario(name: str, **values: Any) -> Scenario:
    """A shipped scenario with some fields changed. A dict changes fields of a nested part."""
    if name not in _PLANTS:
        raise unknown_name("scenario", name, _PLANTS)
    return with_values(_module(name).PaperScenario(), values)


def simulate(what: str | Scenario, **values: Any) -> Dataset:
    """Simulates a scenario, given by name or as `scenario` returns it, with some fields changed."""
    chosen = with_values(scenario(what) if isinstance(what, str) else what, values)
    return _module(name_of(chosen)).simulate(chosen)


def name_of(chosen: Scenario) -> str:
    """The name that `scenario` knows it by."""
    homes: Mapping[str, str] = {_home(name): name for name in _PLANTS}
    if type(chosen).__module__ not in homes:
        raise InputError(f"Expected a Dataset or a scenario, not {type(chosen).__name__}.")
    return homes[type(chosen).__module__]


def _home(name: str) -> str:
    return f"hvdc_jax.plants.{_PLANTS[name]}.scenario"


def _module(name: str) -> ModuleType:
    return importlib.import_module(_home(name))
