"""A station's nameplate, and the file that holds it. JAX is imported only once a station is simulated or modelled."""

import dataclasses
import math
import numbers
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from hvdc_jax.data import mmc_ratings
from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.files import PathLike, as_path

if TYPE_CHECKING:
    from hvdc_jax.data.dataset import Dataset
    from hvdc_jax.diagnosis.model import Model
    from hvdc_jax.plants.protocol import Scenario

EXAMPLES = {path.stem: path for path in sorted(Path(__file__).with_name("examples").glob("*.toml"))}
STATION_SCENARIOS = ("mmc_field", "mmc_valve")
_MOST_BYTES = 2**20

_TYPICAL = float("nan")  # Stands for an optional value that was left out.
_TYPICAL_ENERGY = 35.0  # kJ/MVA
_TYPICAL_REACTANCE = 0.15  # pu, of an arm's reactor and of the transformer alike.

# A number, with an optional unit. A DC voltage may be given from pole to earth, after a plus-minus sign.
_QUANTITY = re.compile(r"(?P<each_pole>±|\+/?-)?\s*(?P<number>[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)\s*(?P<unit>\D*)")
# No two units of a key differ in letter case alone, so "KV" and "mva" are safe to take.
_POWER_UNITS = {"VA": 1.0, "kVA": 1e3, "MVA": 1e6, "GVA": 1e9, "W": 1.0, "kW": 1e3, "MW": 1e6, "GW": 1e9}
_VOLTAGE_UNITS = {"V": 1.0, "kV": 1e3, "MV": 1e6}


@dataclasses.dataclass(frozen=True)
class Station:
    """One half-bridge MMC. Values are in SI units, and may be given as text with a unit, such as "10 mF".

    Attributes:
        rated_power: VA.
        dc_voltage: Pole to pole.
        ac_voltage: RMS, line to line, on the converter side.
        frequency: Nominal.
        submodules: In each arm, spares included.
        capacitance: Of each sub-module. By default, what stores 35 kJ/MVA.
        arm_inductance: By default 0.15 pu.
        transformer_inductance: By default 0.15 pu.
        name: For people to read.
        assumed: The keys that were left out, and so have typical values.
    """

    rated_power: float
    dc_voltage: float
    ac_voltage: float
    frequency: float
    submodules: int
    capacitance: float = _TYPICAL
    arm_inductance: float = _TYPICAL
    transformer_inductance: float = _TYPICAL
    name: str = ""
    assumed: tuple[str, ...] = dataclasses.field(default=(), init=False, compare=False)

    def __post_init__(self) -> None:
        require(isinstance(self.name, str), f"name must be text in quotes, not {self.name!r}.")
        self._convert("rated_power", _POWER_UNITS)
        self._convert("dc_voltage", _VOLTAGE_UNITS)
        self._convert("ac_voltage", _VOLTAGE_UNITS)
        self._convert("frequency", {"Hz": 1.0})
        self._convert("submodules", {})
        require(self.submodules % 1 == 0, f"submodules must be a whole number, not {self.submodules:g}.")
        object.__setattr__(self, "submodules", int(self.submodules))
        self._check_ratings()

        farads = 1 / mmc_ratings.energy_per_farad(self.rated_power, self.dc_voltage, self.submodules)
        units = {"F": 1.0, "mF": 1e-3, "uF": 1e-6, "μF": 1e-6, "kJ/MVA": farads}
        self._convert("capacitance", units, _TYPICAL_ENERGY * farads)
        advice = 'It is one sub-module\'s, in F or with a unit, as in "10 mF".'
        _require_within("capacitance gives a stored energy of", self.capacitance / farads, 5, 2000, " kJ/MVA", advice)

        henries = self.ac_voltage**2 / self.rated_power / (math.tau * self.frequency)
        units = {"H": 1.0, "mH": 1e-3, "uH": 1e-6, "μH": 1e-6, "%": henries / 100, "pu": henries}
        for key, least in ("arm_inductance", 0.005), ("transformer_inductance", 0.0):
            self._convert(key, units, _TYPICAL_REACTANCE * henries, may_be_zero=not least)
            advice = 'It is in H or with a unit, as in "50 mH" or "15 %".'
            _require_within(f"{key} gives a reactance of", getattr(self, key) / henries, least, 1, " pu", advice)

    @classmethod
    def load(cls, path: PathLike) -> "Station":
        """Reads a TOML station file. The name of an example station serves too, unless a file has that name."""
        from hvdc_jax.formats.text.sheets import guess_encoding

        file = as_path(path, "A station")
        if not file.is_file():
            require(
                str(path) in EXAMPLES,
                f"{path}: no such file. Give a station's TOML file, or an example: {', '.join(EXAMPLES)}.",
            )
            file = EXAMPLES[str(path)]
        try:
            require(file.stat().st_size <= _MOST_BYTES, "it is over 1 MB, so it is no station file.")
            data = file.read_bytes()
            return cls._from_table(tomllib.loads(data.decode(guess_encoding(data), "replace")))
        except tomllib.TOMLDecodeError as error:
            advice = 'Each line is KEY = VALUE, and a value with a unit goes in quotes, as in capacitance = "10 mF".'
            raise InputError(f"{path} is not TOML: {error}. {advice}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def rated_arm_current(self) -> float:
        """RMS, in A."""
        return mmc_ratings.arm_current(self.rated_power, self.dc_voltage, self.ac_voltage)

    @property
    def arm_reactance(self) -> float:
        """In per unit."""
        return math.tau * self.frequency * self.arm_inductance * self.rated_power / self.ac_voltage**2

    def model(self, base: "Model | PathLike | None" = None) -> "Model":
        """The model that ships, or another, as it serves this station: for `diagnose`, `Monitor` and `export`."""
        from hvdc_jax.diagnosis.model import as_model
        from hvdc_jax.station import shipped

        return shipped.for_station(as_model(shipped.FOLDER if base is None else base), self)

    def scenario(self, name: str = "mmc_field", /, **fields: object) -> "Scenario":
        """`mmc_field` or `mmc_valve` for this converter, with losses, cable and control scaled, and fields changed."""
        from hvdc_jax.plants.mmc.field import LinkFieldScenario
        from hvdc_jax.plants.scenarios import scenario
        from hvdc_jax.settings import with_values

        if name not in STATION_SCENARIOS:
            raise unknown_name("scenario of a station", name, STATION_SCENARIOS)
        default = cast(LinkFieldScenario, scenario(name))
        ratings = {key: value for key, value in vars(self).items() if key not in ("name", "assumed")}
        circuit = dataclasses.replace(default.circuit, sound_ones_bypass=False, **ratings)
        circuit = circuit.with_scaled_losses_and_cable()
        return with_values(
            dataclasses.replace(default, circuit=circuit, control=default.control.scaled_to(circuit)), fields
        )

    def simulate(self, name: str = "mmc_field", /, **fields: object) -> "Dataset":
        """The records of `scenario(name, **fields)`."""
        return self.scenario(name, **fields).simulate()

    @classmethod
    def _from_table(cls, table: Mapping[str, object]) -> "Station":
        keys = {field.name: field.default is dataclasses.MISSING for field in dataclasses.fields(cls) if field.init}
        for key, value in table.items():
            require(not isinstance(value, dict), f"a station file has no sections. Remove the heading [{key}].")
            if key not in keys:
                raise unknown_name("key", key, keys)
        missing = [key for key, is_required in keys.items() if is_required and key not in table]
        require(not missing, f"it lacks {', '.join(missing)}. Add a line KEY = VALUE for each.")
        return cls(**table)  # type: ignore[arg-type]  # The constructor checks and converts each value.

    def _convert(
        self, key: str, units: Mapping[str, float], typical: float | None = None, may_be_zero: bool = False
    ) -> None:
        """Replaces a field's value as given by its value in SI units."""
        given = getattr(self, key)
        if given is _TYPICAL and typical is not None:
            given = typical
            object.__setattr__(self, "assumed", (*self.assumed, key))
        value = _in_si(key, given, units)
        require(
            math.isfinite(value) and (value > 0 or (may_be_zero and value == 0)),
            f"{key} must be above zero and finite, not {given!r}.",
        )
        object.__setattr__(self, key, value)

    def _check_ratings(self) -> None:
        """The limits are wide. They catch a wrong unit or a wrong kind of value."""
        in_si = 'A bare number is in VA or V. Otherwise add its unit, as in "1000 MVA" or "640 kV".'
        _require_within("frequency is", self.frequency, 45, 65, " Hz", "Give the AC system's nominal frequency.")
        _require_within("submodules is", self.submodules, 2, 1000, "", "Count those of one arm.")
        _require_within("dc_voltage is", self.dc_voltage, 10, 3e6, " V", in_si)
        _require_within("ac_voltage is", self.ac_voltage, 1, 3e6, " V", in_si)
        _require_within(
            "dc_voltage gives each of the submodules", self.dc_voltage / self.submodules, 5, 5e5, " V", in_si
        )
        _require_within(
            "ac_voltage and dc_voltage give a modulation index of",
            mmc_ratings.modulation_index(self.dc_voltage, self.ac_voltage),
            0.3,
            1.2,
            "",
            "dc_voltage is from pole to pole, and ac_voltage from line to line on the converter side.",
        )
        _require_within("rated_power gives an arm current of", self.rated_arm_current, 0.1, 2e4, " A", in_si)


def _in_si(key: str, given: object, units: Mapping[str, float]) -> float:
    if isinstance(given, numbers.Real) and not isinstance(given, bool):
        return float(str(given))  # By way of text, an integer too large for a float is infinite and no error.
    match = (
        _QUANTITY.fullmatch(unicodedata.normalize("NFKC", given).strip().lower()) if isinstance(given, str) else None
    )
    sizes = {"": 1.0} | {unit.lower(): size for unit, size in units.items()}
    if not match or match["unit"] not in sizes or (match["each_pole"] and key != "dc_voltage"):
        with_unit = f", or text that holds one and a unit ({', '.join(units)})" if units else ""
        raise InputError(f"{key} must be a number without commas{with_unit}, not {given!r}.")
    return float(match["number"]) * sizes[match["unit"]] * (2 if match["each_pole"] else 1)


def _require_within(subject: str, value: float, least: float, most: float, unit: str, advice: str) -> None:
    require(least <= value <= most, f"{subject} {value:.4g}{unit}; expected {least:g} to {most:g}{unit}. {advice}")
