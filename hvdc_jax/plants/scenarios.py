"""The table of scenarios."""

import dataclasses

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.plants.dc_filter.field import FilterFieldScenario
from hvdc_jax.plants.dc_filter.scenario import PaperScenario as FilterPaperScenario
from hvdc_jax.plants.mmc.family import FamilyScenario
from hvdc_jax.plants.mmc.field import LinkFieldScenario, ValveScenario
from hvdc_jax.plants.mmc.scenario import PaperScenario as LinkPaperScenario
from hvdc_jax.plants.protocol import Scenario
from hvdc_jax.settings import to_values, with_values

_ROWS: tuple[Scenario, ...] = (
    LinkPaperScenario(),
    LinkFieldScenario(),
    ValveScenario(),
    FamilyScenario(),
    FilterPaperScenario(),
    FilterFieldScenario(),
)
SCENARIOS = {row.name: row for row in _ROWS}


def register_scenario(defaults: Scenario) -> Scenario:
    """Adds a row, so that `simulate`, configs and reports know it by its name."""
    name = name_of(defaults)
    require(name not in (row.name for row in _ROWS), f"{name} is built in. Choose another name.")
    require("seed" in to_values(defaults), f"The scenario {name} needs a field `seed`, which a config sets.")
    SCENARIOS[name] = defaults
    return defaults


def scenario(name: str, **values: object) -> Scenario:
    """A row of the table with some fields changed. A dict changes fields of a nested part."""
    if name not in SCENARIOS:
        raise unknown_name("scenario", name, SCENARIOS)
    return with_values(SCENARIOS[name], values)


def simulate(what: str | Scenario, **values: object) -> Dataset:
    """Simulates a scenario, given by name or as `scenario` returns it, with some fields changed."""
    chosen = scenario(what) if isinstance(what, str) else what
    name = name_of(chosen)
    data = with_values(chosen, values).simulate()
    require(isinstance(data, Dataset), f"The scenario {name}'s simulate() must return a Dataset.")
    return dataclasses.replace(data, scenario=name)


def name_of(chosen: Scenario) -> str:
    """A scenario's name. Anything else is refused."""
    require(
        isinstance(chosen, Scenario) and not isinstance(chosen, type),
        f"Expected a scenario, not {type(chosen).__name__}. That is an instance of a frozen dataclass which"
        " subclasses hvdc_jax.Scenario and has a `name`.",
    )
    return chosen.name
