"""Naming what differs between two studies."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import listed
from hvdc_jax.methods import table
from hvdc_jax.plants import scenarios
from hvdc_jax.settings import to_values
from hvdc_jax.training.method import Method


def of_config(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """A setting that the old config's release did not have counts as having had its default."""
    defaults = {
        "settings": {name: table.METHODS[name].settings for name in new["methods"] if name in table.METHODS},
        "scenario": to_values(known) if (known := scenarios.SCENARIOS.get(new["plant"])) else {},
    }
    return list(_differences(old, new, json.loads(json.dumps(defaults))))


def of_data(path: Path, fingerprint: str, data: Dataset, methods: Sequence[Method]) -> list[str]:
    """Compares `data` with a study's fingerprint and, for the details, with its data set at `path`."""
    same = fingerprint == data.fingerprint
    learners = [method.facts for method in methods if method.facts]  # The fingerprint leaves out `meta`.
    if not path.exists() or (same and not learners):
        return [] if same else ["the data differ"]
    old = Dataset.load(path)
    if not same:
        return [f"the data differ: {next(_data_differences(old, data), 'they are not those that it began with')}"]
    return [
        f"the data differ in {name}"
        for facts in learners
        for name, column in facts(data).items()
        if not np.array_equal(column, facts(old).get(name, []), equal_nan=True)
    ]


def _differences(old: Any, new: Any, default: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        default = default if isinstance(default, dict) else {}
        for key, value in new.items():
            if key in old or (key in default and not isinstance(value, dict)):
                former = old.get(key, default.get(key))
                yield from _differences(former, value, default.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        yield f"{name} was {old}, is now {new}"


def _data_differences(old: Dataset, new: Dataset) -> Iterator[str]:
    def outline(data: Dataset) -> dict[str, Any]:
        sizes = dict(zip(("the count of records", "the record length"), data.signals.shape, strict=False))
        plain = {name: getattr(data, name) for name in ("channels", "units", "sample_rate", "healthy")}
        return sizes | plain | {"grouping": "off" if data.groups is None else "on"}

    yield from _differences(outline(old), outline(new), None)
    for name, column in (("labels", "labels"), ("groups", "groups"), ("samples", "digests")):
        if (rows := np.flatnonzero(getattr(old, column) != getattr(new, column))).size:
            yield f"other {name} in records {listed(rows)}"
