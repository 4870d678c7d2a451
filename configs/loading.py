"""Finding a config, and applying overrides to it."""

import ast
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from hvdc_jax.configs import base
from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.methods import table
from hvdc_jax.plants import scenarios
from hvdc_jax.plants.protocol import Scenario
from hvdc_jax.settings import like, to_values, with_values
from hvdc_jax.station.nameplate import STATION_SCENARIOS, Station
from hvdc_jax.study.stress import Stress

SHIPPED = (
    "demo",
    "mmc_paper",
    "dc_filter_paper",
    "dc_filter_ablation",
    "mmc_field",
    "mmc_valve",
    "dc_filter_field",
    "own_data",
)
_OPEN_FIELDS = ("stress", "scenario", "train_scenario", "settings")


def load_config(name: str, overrides: Mapping[str, Any] | None = None, station: Station | None = None) -> ConfigDict:
    """A shipped config, or the one that a Python file's `get_config` returns, with dotted fields overridden.

    With a `station`, it simulates that converter, as far as its `scenario` does not say otherwise.
    """
    path = Path(__file__).with_name(f"{name}.py") if name in SHIPPED else Path(name)
    if not path.is_file():
        raise InputError(f"{name}: no such file.") if path.suffix else unknown_name("config", name, SHIPPED)
    try:
        given = ConfigDict(runpy.run_path(str(path))["get_config"]()).to_dict()
    except InputError:
        raise
    except Exception as error:  # The file is the user's own code.
        raise InputError(f"{name} must be Python with a get_config(), but gave {error!r}.") from None
    defaults = base.get_config().to_dict()
    values = defaults | given
    for dotted, value in (overrides or {}).items():
        *parents, last = dotted.split(".")
        node = values
        for parent in parents:
            node = node.setdefault(parent, {})
            require(isinstance(node, dict), f"Unknown config field {dotted!r}: {parent} has no fields.")
        node[last] = value
    for field, value in values.items():
        if field not in defaults:
            raise unknown_name("config field", field, defaults)
        if field in _OPEN_FIELDS:
            require(isinstance(value, dict), f"{field} has fields of its own: set --config.{field}.NAME=VALUE.")
        else:
            values[field] = like(defaults[field], value, field)
    if station is not None:
        require(
            values["plant"] in STATION_SCENARIOS,
            f"A station needs a config that simulates {' or '.join(STATION_SCENARIOS)}, and {name} does not.",
        )
        changed = to_values(station.scenario(values["plant"], **values["scenario"]))
        values["scenario"] |= {part: changed[part] for part in ("circuit", "control")}
    config = ConfigDict(values)
    # Mistakes show now, whichever command runs and whether or not it needs that part.
    table.resolve_all(config.methods, config.settings.to_dict())
    stress_of(config)
    if config.scenario or config.train_scenario:
        scenario_of(config, training=True)
    return config


def stress_of(config: ConfigDict) -> Stress:
    """The levels of the config's stress tests."""
    return with_values(Stress(), config.stress.to_dict())


def scenario_of(config: ConfigDict, training: bool = False) -> Scenario:
    """What the config simulates, for a sweep or for `training` one model."""
    require(config.plant, "This config simulates nothing. Give --data, or a config such as mmc_paper.")
    extra = config.train_scenario.to_dict() if training else {}
    return scenarios.scenario(config.plant, **{"seed": config.seed} | extra | config.scenario.to_dict())


def parse_value(text: str) -> Any:
    """A value as typed on a command line: 3, 1e-3, true, cnn, "cnn,softmax" or "(0.2, 0.5)"."""
    text = text.strip()
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        if "," in text or text.startswith(("(", "[")):
            return tuple(parse_value(item) for item in text.strip("()[]").split(",") if item.strip())
        return {"true": True, "false": False}.get(text.lower(), text)
