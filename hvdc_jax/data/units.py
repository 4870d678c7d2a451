"""Units as recorders and engineers spell them."""

import functools
import math
import re
import unicodedata

from hvdc_jax.errors import InputError

# Spelling in lower case -> (quantity, size). Recorders write "KV" and "MVAR", which unit libraries reject.
_BASES = {
    spelling: (quantity, size)
    for quantity, size, spellings in [
        ("V", 1.0, "v volt volts в"),
        ("A", 1.0, "a amp amps ampere amperes а"),  # noqa: RUF001
        ("W", 1.0, "w watt watts"),
        ("var", 1.0, "var vars"),
        ("VA", 1.0, "va"),
        ("ohm", 1.0, "ohm ohms ω"),
        ("Hz", 1.0, "hz hertz"),
        ("s", 1.0, "s sec secs second seconds с"),  # noqa: RUF001
        ("s", 60.0, "min minute minutes"),
        ("s", 3600.0, "hour hours"),
        ("s", 86_400.0, "day days"),
        ("rad", 1.0, "rad radian radians"),
        ("rad", math.pi / 180, "deg degree degrees °"),
        ("pu", 1.0, "pu p.u. p.u"),
        ("pu", 0.01, "% percent"),
        ("°C", 1.0, "°c degc"),
        ("rpm", 1.0, "rpm"),
        ("m", 1.0, "metre metres meter meters"),  # A bare "m" in a heading more often means "measured".
        ("m", 1e3, "km"),
        ("m", 1609.344, "mile miles"),
    ]
    for spelling in spellings.split()
}
_PREFIXES = {"": 1.0, "k": 1e3, "kilo": 1e3, "к": 1e3, "mega": 1e6, "g": 1e9, "m": 1e-3, "milli": 1e-3}
_PREFIXES |= {"м": 1e-3, "u": 1e-6, "μ": 1e-6, "micro": 1e-6, "n": 1e-9, "nano": 1e-9}
_NO_UNIT = {"", "-", "none", "n/a"}
_BRACKETED = re.compile(r"(.*?)\s*[(\[（【]\s*([^()\[\]]*?)\s*[)\]）】]", re.DOTALL)  # noqa: RUF001


def conversion_factor(given: str, wanted: str) -> float:
    """What turns values in one unit into another. It is 1 where either is empty."""
    if is_blank(given) or is_blank(wanted):
        return 1.0
    if not are_compatible(given, wanted):
        raise InputError(f"{given!r} cannot be converted to {wanted!r}")
    return _parse(given)[1] / _parse(wanted)[1]


def are_compatible(first: str, second: str) -> bool:
    """Whether both measure the same quantity. An unknown unit is compatible with itself alone."""
    return _parse(first)[0] == _parse(second)[0]


def is_blank(unit: str) -> bool:
    """Whether the text says that there is no unit."""
    return unit.strip().casefold() in _NO_UNIT


def is_known(unit: str) -> bool:
    """Whether the text is a unit, or a ratio of units such as kV/ms."""
    return all(_parse_simple(part) for part in unit.split("/"))


def split_unit(heading: str) -> tuple[str, str]:
    """Splits "Ia (kA)" or "Ia [kA]" into name and unit. Brackets that hold no unit stay in the name."""
    match = _BRACKETED.fullmatch(heading)
    return (match[1], match[2]) if match and (is_known(match[2]) or is_blank(match[2])) else (heading, "")


@functools.lru_cache(maxsize=256)
def _parse(unit: str) -> tuple[tuple[str, ...], float]:
    parts = [_parse_simple(part) or (part.strip().casefold(), 1.0) for part in unit.split("/")]
    return tuple(quantity for quantity, _ in parts), parts[0][1] / math.prod(size for _, size in parts[1:])


@functools.lru_cache(maxsize=1024)
def _parse_simple(unit: str) -> tuple[str, float] | None:
    text = "".join(unicodedata.normalize("NFKC", unit).split())
    folded = text.casefold()
    for prefix, multiple in _PREFIXES.items():
        if folded.startswith(prefix) and folded[len(prefix) :] in _BASES:
            quantity, size = _BASES[folded[len(prefix) :]]
            return quantity, size * (1e6 if prefix == "m" and _means_mega(text, quantity) else multiple)
    return None


def _means_mega(text: str, quantity: str) -> bool:
    """Case tells mega from milli, except where a station has only one of them: "MS", "MA", "mvar"."""
    if quantity in ("s", "A"):
        return False
    return text[0] == "M" or (quantity in ("W", "var", "VA") and text.islower())
