"""What a method is, and how one turns raw signals into scores."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import require, unknown_name
from hvdc_jax.settings import like, to_values, with_values
from hvdc_jax.training import minibatch
from hvdc_jax.training.preprocessing import Preprocessing, Scaling, covering_starts
from hvdc_jax.training.task import Fit, Task, Variables

_NOT_SETTINGS = ("classes", "parent", "name")
_BATCH_BYTES = 2**22  # Records are scored in batches of about this size, which stay in the cache.


@dataclasses.dataclass(frozen=True)
class Method:
    """A network and the way to train it.

    Attributes:
        name: Letters, digits and underscores.
        module: A linen module with a field `classes`, called as `module(x, train=...)` on scaled
            [batch, time, channel] inputs. It returns [batch, classes] logits.
        training: The frozen dataclass of settings that `fit` reads.
        preprocessing: Windows, channel filters and scaling.
        fit: A pure function of (task, key), run under `jit` and `vmap`.
        prepare: Optional work on the host. Called with (method, signals), it returns a function of
            (examples, capacity), whose result reaches `fit` as `task.prepared`.
        aligned: Whether records must start at the same point on the wave as in training.
        adapt: Optional. Called with (method, data), it returns the method with the settings that follow from
            the data's names and rate. It reads no values, since the data include test rows.
        facts: Optional further targets. Called with the data set, it returns [record] numbers by name, which
            reach `fit` as `task.facts`.
        details: Optional answers beside the label. Called with (network, its variables, scaled records,
            their predicted labels), it returns a column by name. None and NaN mean "does not apply".
        settled: Whether it knows faults only once their transient is over. `diagnose` then decides on a
            recording's last faulty windows, and not on its first.
        folds: How many of the five cross-validation folds `train` fits to calibrate the confidence.
    """

    name: str
    module: nn.Module
    training: Any = dataclasses.field(default_factory=minibatch.Minibatch)
    preprocessing: Preprocessing = dataclasses.field(default_factory=Preprocessing)
    fit: Callable[[Task, jax.Array], Fit] = minibatch.fit
    prepare: Callable[..., Callable[..., Any]] | None = None
    aligned: bool = False
    adapt: Callable[["Method", Dataset], "Method"] | None = None
    facts: Callable[[Dataset], Mapping[str, np.ndarray]] | None = None
    details: Callable[[Any, Variables, np.ndarray, np.ndarray], Mapping[str, Any]] | None = None
    settled: bool = False
    folds: int = 5

    def __post_init__(self) -> None:
        require(
            self.name.isidentifier(),
            f"A method's name takes letters, digits and _ only, unlike {self.name!r}.",
        )
        require(hasattr(self.module, "classes"), f"The module of {self.name} needs a field `classes: int = 0`.")

    @property
    def settings(self) -> dict[str, Any]:
        """The fields of the module, the training and the preprocessing, in one flat dict."""
        values = to_values(self.module) | to_values(self.training) | to_values(self.preprocessing)
        return {name: value for name, value in values.items() if name not in _NOT_SETTINGS}

    def configured(self, values: Mapping[str, Any]) -> "Method":
        """A copy with some of its `settings` changed."""
        for name in values.keys() - self.settings.keys():
            raise unknown_name(f"setting of {self.name}", name, self.settings)
        for name in values.keys() & to_values(self.module).keys():
            default = getattr(self.module, name)
            sizes = np.ravel(like(default, values[name], name))
            if sizes.dtype.kind == "i" and name != "padding" and np.all(np.ravel(default) > 0):
                require(sizes.min() > 0, f"{name} must be positive, not {values[name]}.")
            require(sizes.size, f"{name} is empty. Give at least one size.")
        parts = {part: getattr(self, part) for part in ("module", "training", "preprocessing")}
        return dataclasses.replace(
            self,
            **{
                name: with_values(part, {key: values[key] for key in values.keys() & to_values(part).keys()})
                for name, part in parts.items()
            },
        )

    def adapted(self, data: Dataset) -> "Method":
        """The method as it runs on this data set."""
        return self.adapt(self, data) if self.adapt else self

    def network(self, classes: int) -> nn.Module:
        """The module, sized for a data set."""
        return self.module.clone(classes=classes)


def window_scores(network: nn.Module, length: int, variables: Variables, signals: jax.Array) -> jax.Array:
    """Log-probabilities [record, window, class] of the windows that cover each decimated record."""
    return over_windows(
        lambda inputs, weights: jax.nn.log_softmax(jnp.asarray(network.apply(weights, inputs, train=False))),
        length,
        variables,
        signals,
    )


def record_scores(scores: Any) -> Any:
    """One verdict from a record's windows: the mean of their log-probabilities, as logits."""
    return scores.mean(axis=-2)


def record_logits(
    network: nn.Module, preprocessing: Preprocessing, length: int, variables: Variables, record: jax.Array
) -> jax.Array:
    """[class] logits of one raw [time, channel] record."""
    return record_scores(window_scores(network, length, variables, preprocessing.decimate(record[None])))[0]


def over_windows(
    function: Callable[[jax.Array, Variables], jax.Array],
    length: int,
    variables: Variables,
    signals: jax.Array,
) -> jax.Array:
    """Maps a function of (scaled windows, network variables) over records: [record, window, ...]."""
    weights = {name: value for name, value in variables.items() if name != "scaling"}
    scaling = Scaling(**variables["scaling"])
    starts = covering_starts(signals.shape[1], length)
    records = len(signals)
    batch = min(records, max(32 // len(starts), _BATCH_BYTES // (4 * signals[0].size), 1))

    def run(first: jax.Array | int) -> jax.Array:
        block = jax.lax.dynamic_slice_in_dim(signals, first, batch)
        windows = jnp.stack([block[:, start : start + length] for start in starts], axis=1)
        outputs = function(scaling(windows.reshape(-1, *windows.shape[2:])), weights)
        return outputs.reshape(batch, len(starts), *outputs.shape[1:])

    if batch == records:
        return run(0)
    # The last batch overlaps the one before it, so that one compiled body serves all.
    outputs = jax.lax.map(run, jnp.arange(0, records, batch))
    whole, rest = divmod(records, batch)
    parts = [outputs[:whole].reshape(-1, *outputs.shape[2:])] + ([outputs[-1, -rest:]] if rest else [])
    return jnp.concatenate(parts)
