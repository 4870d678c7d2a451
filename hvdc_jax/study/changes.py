"""What differs between two studies, and what one adds to another."""

import itertools
import json
from collections.abc import Iterator

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import listed
from hvdc_jax.integrity import Description
from hvdc_jax.methods import table
from hvdc_jax.plants import scenarios
from hvdc_jax.settings import to_values
from hvdc_jax.study.folder import SweepFolder, as_studied
from hvdc_jax.study.results import planned_keys

# A study may gain any of these. The last follows from the data, which are compared apart.
_GROWING = ("methods", "test_proportions", "repeats", "all_checkpoints", "left_out")


def grown(old: Description, new: Description) -> Description:
    """The config of a study that holds both. They must have no `conflicts`."""
    lists = {name: list(dict.fromkeys(old[name] + new[name])) for name in ("methods", "test_proportions")}
    whole = old | lists | {"repeats": max(old["repeats"], new["repeats"])}
    whole["settings"] = old["settings"] | {
        name: new["settings"][name] for name in new["methods"] if name not in old["methods"]
    }
    if new["all_checkpoints"] and len(planned_keys(new)) == len(planned_keys(whole)):
        whole["all_checkpoints"] = True
    return whole


def conflicts(old: Description, new: Description) -> list[str]:
    """The differences that keep a stored study from growing into the new one.

    A data set may stand in for the scenario that simulated it, since the data are compared in any case.
    """
    free = _GROWING if new["plant"] else (*_GROWING, "plant", "scenario")
    return of_config(old, {"plant": old["plant"]} | {name: value for name, value in new.items() if name not in free})


def of_config(old: Description, new: Description) -> list[str]:
    """A setting that the old config's release did not have counts as having had its default."""
    defaults = {
        "settings": {name: table.METHODS[name].settings for name in new["settings"] if name in table.METHODS},
        "split_by": "",
        "scenario": to_values(known) if (known := scenarios.SCENARIOS.get(new["plant"])) else {},
    }
    return list(_differences(old, new, json.loads(json.dumps(defaults))))


def of_data(folder: SweepFolder, stored: Description, data: Dataset) -> list[str]:
    """Compares `data` with the fingerprint of a stored study and, for the details, with its data set."""
    studied = as_studied(data, stored)
    # The fingerprint of format version 1 leaves out `meta`.
    if not folder.data_path.exists() or (studied and stored["format_version"] > 1):
        return [] if studied else ["the data differ"]
    found = _data_differences(folder.read_data(stored), studied or data)
    return [f"the data differ: {what}" for what in itertools.islice(found, 1)] or ["the data differ"] * (not studied)


def _differences(old: object, new: object, default: object, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        default = default if isinstance(default, dict) else {}
        for key, value in new.items():
            if key in old or (key in default and not isinstance(value, dict)):
                former = old.get(key, default.get(key))
                yield from _differences(former, value, default.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        yield f"{name} was {'unset' if old == '' else old}, is now {'unset' if new == '' else new}"


def _data_differences(old: Dataset, new: Dataset) -> Iterator[str]:
    def outline(data: Dataset) -> dict[str, object]:
        sizes = dict(zip(("the count of records", "the record length"), data.signals.shape, strict=False))
        plain = {name: getattr(data, name) for name in ("channels", "units", "sample_rate", "healthy", "label_unit")}
        return sizes | plain | {"grouping": "off" if data.groups is None else "on"}

    yield from _differences(outline(old), outline(new), None)
    for name, column in (("labels", "labels"), ("groups", "groups"), ("samples", "digests")):
        if (rows := np.flatnonzero(getattr(old, column) != getattr(new, column))).size:
            yield f"other {name} in records {listed(rows)}"
    before, now = old.meta_digests, new.meta_digests
    if columns := [name for name in before | now if before.get(name) != now.get(name)]:
        yield f"other values of {listed(columns)} in meta"
