"""Weighted sums of channels, such as `iap - ian` or `0.5*Ia + Icirc`. Names may hold + and - themselves."""

import functools
import re
from collections.abc import Callable

from hvdc_jax.errors import require

MAX_OPERATORS = 100
_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"

Terms = list[tuple[float, str]]  # The weight and the name of each channel.


def parse_sum(text: str, find: Callable[[str], str | None]) -> Terms | None:
    """The terms of a sum, or None if it needs a channel that `find` lacks. The longest names are tried first."""
    require(
        len(re.findall(r"[-+*/(]", text)) <= MAX_OPERATORS,
        f"the source {text[:40]!r}... has more than {MAX_OPERATORS} operators.",
    )

    @functools.cache
    def total(text: str) -> Terms | None:
        if terms := product(text):
            return terms
        for sign in re.finditer("[-+]", text):
            left, right = text[: sign.start()].strip(), product(text[sign.end() :].strip())
            if right and (before := total(left) if left else []) is not None:
                return before + _scaled(right, -1 if sign[0] == "-" else 1)
        return None

    @functools.cache
    def product(text: str) -> Terms | None:
        if name := find(text):
            return [(1.0, name)]
        if (match := re.fullmatch(rf"{_NUMBER}\*\s*(.+)", text)) and (terms := product(match[2])):
            return _scaled(terms, float(match[1]))
        if (match := re.fullmatch(rf"(.+?)\s*([*/]){_NUMBER}", text)) and (terms := product(match[1])):
            require(float(match[3]), f"the source {text!r} has a factor of 0.")
            return _scaled(terms, float(match[3]) if match[2] == "*" else 1 / float(match[3]))
        return total(text[1:-1].strip()) if text.startswith("(") and text.endswith(")") else None

    return total(re.sub("[\u2212\u2013]", "-", text).strip())


def _scaled(terms: Terms, factor: float) -> Terms:
    return [(factor * weight, name) for weight, name in terms]
