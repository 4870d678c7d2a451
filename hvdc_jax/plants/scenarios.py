"""The scenarios by name."""

import pkgutil
import sys
from typing import Any

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.settings import with_values

Scenario = Any  # A plant's frozen dataclass of what to simulate.
# Each scenario's dataclass. Its module also has the function `simulate`.
_HOMES = {
    "mmc_paper": "mmc.scenario.PaperScenario",
    "mmc_field": "mmc.field.FieldScenario",
    "dc_filter_paper": "dc_filter.scenario.PaperScenario",
    "dc_filter_field": "dc_filter.field.FieldScenario",
}


def scenario(name: str, **values: Any) -> Scenario:
    """A shipped scenario with some fields changed. A dict changes fields of a nested part."""
    if name not in _HOMES:
        raise unknown_name("scenario", name, _HOMES)
    return with_values(pkgutil.resolve_name(f"{__package__}.{_HOMES[name]}")(), values)


def simulate(what: str | Scenario, **values: Any) -> Dataset:
    """Simulates a scenario, given by name or as `scenario` returns it, with some fields changed."""
    chosen = scenario(what) if isinstance(what, str) else what
    name_of(chosen)
    return sys.modules[type(chosen).__module__].simulate(with_values(chosen, values))


def name_of(chosen: Scenario) -> str:
    """The name that `scenario` knows it by."""
    names = {f"{__package__}.{home}": name for name, home in _HOMES.items()}
    home = f"{type(chosen).__module__}.{type(chosen).__name__}"
    require(home in names, f"Expected a Dataset or a scenario, not {type(chosen).__name__}.")
    return names[home]
