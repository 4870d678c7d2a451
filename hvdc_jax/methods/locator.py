"""`locator`: learns the `section` and `position` in a data set's `meta`, with a conformal prediction interval."""

import dataclasses
import functools
from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.decision.windows import WindowRule
from hvdc_jax.errors import listed, require
from hvdc_jax.models.locator import UNBOUNDED, Locator
from hvdc_jax.training import minibatch
from hvdc_jax.training.method import Method, Target
from hvdc_jax.training.preprocessing import Preprocessing
from hvdc_jax.training.task import Fit, Task, cross_entropy
from hvdc_jax.trees import Variables

_HELD_OUT = 0.1  # The share of training records whose positions only set the interval's width.
_WHOLE_BANK = 1e6  # A width that spans any bank, and is finite so that it can be compared and exported.


@dataclasses.dataclass(frozen=True)
class Locating(minibatch.Minibatch):
    """Minibatch training, and `coverage`: the share of true positions that the intervals should hold."""

    coverage: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.coverage < 1, f"coverage must lie between 0 and 1, not {self.coverage}.")


def adapt(method: Method, data: Dataset) -> Method:
    """Tells the network which section each label names. Without that column it is a plain classifier."""
    names = data.meta.get("section", pd.Series("", data.meta.index)).fillna("").astype(str)
    names = names.mask(data.labels == data.healthy, "")
    by_class = names.groupby(data.targets)
    mixed = data.classes[by_class.nunique() > 1].tolist()
    require(not mixed, f"A label must have one section in meta, but these have several: {listed(map(repr, mixed))}.")
    banks = sorted(set(names[~np.isnan(_positions(data))]) - {""})
    module = method.module.clone(
        labels=tuple(map(str, data.classes.tolist())), sections=tuple(by_class.first()), banks=tuple(banks) or ("",)
    )
    return dataclasses.replace(method, module=module)


@dataclasses.dataclass(frozen=True)
class Places:
    """The further targets of `locator`: a fault's section, and its position if that is a bank."""

    declared: tuple[Target, ...] = (Target("section"), Target("position", "percent"))

    def facts(self, data: Dataset) -> dict[str, np.ndarray]:
        """The positions, once it is clear that each bank's labels are separate stretches of it."""
        positions = _positions(data)
        if "section" in data.meta:
            faults = pd.DataFrame({"section": data.meta["section"], "label": data.labels, "position": positions})
            for section, rows in faults[data.labels != data.healthy].groupby("section"):
                if section and rows["position"].notna().any():
                    _check_bank(str(section), rows)
        return {"position": np.nan_to_num(positions)}

    def details(
        self, network: nn.Module, variables: Variables, inputs: jax.Array, labels: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The section of each label, and in a bank the position with its interval, in % of the bank."""
        locator = cast(Locator, network)
        classes = np.array([locator.labels.index(str(label)) for label in labels.tolist()])
        columns = {}
        if any(locator.sections):
            columns["section"] = np.array([locator.sections[k] or None for k in classes], dtype=object)
        if locator.in_bank.any():
            median, sides = jax.device_get(_spread(locator, variables, inputs, locator.places[classes]))
            ends = median + float(variables["fixed"]["stretch"]) * sides
            found = np.vstack([median, ends]).astype(float).clip(0, 100).round(3)
            found[:, ~locator.in_bank[classes]] = np.nan
            columns |= dict(zip(("position", "position_low", "position_high"), found, strict=True))
        return columns


def fit(task: Task[Locator, Locating], key: jax.Array) -> Fit:
    """Maximises the likelihood of place and position, then sets the stretches' edges and the interval's width."""
    fit_key, hold_key = jax.random.split(key)
    locator = task.network
    held = jax.random.bernoulli(hold_key, _HELD_OUT, task.targets.shape)[task.examples.rows]
    labels = task.labels(slice(None))
    places, in_bank = jnp.asarray(locator.places)[labels], jnp.asarray(locator.in_bank)[labels]

    def objective(task: Task, network: Locator, batch: jax.Array, key: jax.Array) -> jax.Array:
        logits, positions = network.estimate(task.inputs(batch))
        likelihood = positions.at(places[batch]).log_density(task.fact("position", batch))
        return cross_entropy(logits, places[batch]) - likelihood * (in_bank & ~held)[batch]

    variables, losses = minibatch.fit(task, fit_key, objective)

    def nonconformity(example: jax.Array) -> jax.Array:
        which = example[None]
        median, sides = _spread(locator, variables, task.inputs(which), places[which])
        return jnp.max((task.fact("position", which) - median) / sides)

    examples = jnp.arange(len(labels))
    used = held & in_bank & (examples < task.examples.size)
    stretch = _conformal(jax.lax.map(nonconformity, examples, batch_size=64), used, task.settings.coverage)
    return Fit(variables | {"fixed": {"edges": _edges(task), "stretch": stretch}}, losses)


@functools.partial(jax.jit, static_argnums=0)
def _spread(
    network: Locator, variables: Variables, inputs: jax.Array, places: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The [record] median positions, and the [2, record] signed distances to their outer deciles.

    Intervals are multiples of these. Quantiles further out would leap to a faint component far away.
    """
    positions = network.bind(variables).estimate(inputs)[1].at(places)
    quantiles = positions.quantiles(jnp.array([0.5, 0.1, 0.9]))
    return quantiles[0], quantiles[1:] - quantiles[0]


def _conformal(scores: jax.Array, used: jax.Array, coverage: float) -> jax.Array:
    """Split conformal prediction: the score that a new record stays under with this chance, if there are enough."""
    ranked = jnp.append(jnp.sort(jnp.where(used, scores, jnp.inf)), jnp.inf)
    return jnp.minimum(ranked[jnp.ceil((used.sum() + 1) * coverage).astype(int) - 1], _WHOLE_BANK)


def _edges(task: Task[Locator, Locating]) -> jax.Array:
    """[2, class] ends of each stretch: midway between its training positions and its neighbours'."""
    locator = task.network
    # Padding repeats training examples, so it changes no extreme.
    labels, positions = task.labels(slice(None)), task.fact("position", slice(None))
    low = jnp.full(locator.classes, UNBOUNDED).at[labels].min(positions)
    high = jnp.full(locator.classes, -UNBOUNDED).at[labels].max(positions)
    precedes = (locator.places[:, None] == locator.places) & (low[:, None] < low)
    previous_end = jnp.where(precedes, high[:, None], -2 * UNBOUNDED).max(axis=0)
    next_start = jnp.where(precedes, low, 2 * UNBOUNDED).min(axis=1)
    return jnp.stack([previous_end + low, high + next_start]) / 2


def _positions(data: Dataset) -> np.ndarray:
    """[record] in % of the bank, NaN where there is none."""
    if not {"section", "position"} <= set(data.meta):
        return np.full(len(data), np.nan)
    given = data.meta["position"].replace("", np.nan)
    positions = pd.to_numeric(given, errors="coerce").to_numpy(float)
    bad = np.flatnonzero(given.notna() & ~((positions >= 0) & (positions <= 100)))
    require(not bad.size, f"position in meta must be 0 to 100 % of the bank, but is not in records {listed(bad)}.")
    require(
        not 0 < np.nanmax(positions, initial=0) <= 1,
        "position in meta must be in % of the bank, but none is over 1. If they are fractions, multiply them by 100.",
    )
    return positions


def _check_bank(section: str, rows: pd.DataFrame) -> None:
    missing = rows.index[rows["position"].isna()]
    require(missing.empty, f"Section {section!r} has positions in meta, but these records lack one: {listed(missing)}.")
    spans = rows.groupby("label")["position"].agg(["min", "max"]).sort_values(["min", "max"])
    require(
        (spans["min"] >= spans["max"].shift(fill_value=0)).all() and spans["min"].is_unique,
        f"The labels of section {section!r} overlap in position. Give each a stretch of its own, or merge them.",
    )


METHOD = Method(
    "locator",
    Locator(),
    Locating(epochs=250, batch_size=128, learning_rate=5e-3, l2=1e-5),
    Preprocessing("standard", knee=1e-4, whitening=1e-3),
    fit,
    rule=WindowRule(settled=True),
    targets=Places(),
    adapt=adapt,
    folds=1,
)
