"""The model that ships in the package, and any model as it serves one station."""

import dataclasses
import math
from pathlib import Path

from hvdc_jax.data import units
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.errors import InputError, require
from hvdc_jax.methods.stations import AdaptsToStation, Nameplate

FOLDER = Path(__file__).with_name("arm_model")
_PER_UNIT, _UNIT = "pu", "kA"


def for_station(model: Model, nameplate: Nameplate) -> Model:
    """A model in per unit is scaled to the station's current and frequency. Another must be made for those."""
    adapt = model.method.adapt
    if not isinstance(adapt, AdaptsToStation):
        raise InputError(
            f"A {model.method.name} model has no use for a station. Leave out either the model or the station."
        )
    speed = nameplate.frequency / adapt.frequency(model.method)
    if set(model.units) == {_PER_UNIT}:
        model = _in_kiloamperes(model, nameplate.rated_arm_current / 1e3, speed)
    else:
        require(
            math.isclose(speed, 1),
            f"The model is for {nameplate.frequency / speed:g} Hz, and the station has {nameplate.frequency:g} Hz."
            " Leave out the model, or train one for this station.",
        )
    unit = next((unit for unit in model.units if unit and units.are_compatible(unit, "A")), _UNIT)
    current = nameplate.rated_arm_current * units.conversion_factor("A", unit)
    method, rule = adapt.to_station(model.method, model.rule, nameplate, speed, current)
    return dataclasses.replace(model, method=method, rule=rule)


def _in_kiloamperes(model: Model, rated: float, speed: float) -> Model:
    scaling = model.variables["scaling"]
    return dataclasses.replace(
        model,
        variables=model.variables | {"scaling": {"offset": scaling["offset"] * rated, "gain": scaling["gain"] / rated}},
        units=(_UNIT,) * len(model.units),
        sample_rate=model.sample_rate * speed,
        envelope=model.envelope and model.envelope.rescaled(rated),
        baseline=None,
    )
