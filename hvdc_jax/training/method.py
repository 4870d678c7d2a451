"""What a method is: a network, the way to train it, and its way of deciding."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import numpy as np
from numpy.typing import ArrayLike

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.decision.rule import Rule
from hvdc_jax.decision.windows import WindowRule
from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.settings import like, to_values, with_values
from hvdc_jax.training import minibatch
from hvdc_jax.training.preprocessing import Examples, Preprocessing
from hvdc_jax.training.task import Fit, Task, ValidatedFit
from hvdc_jax.trees import Tree, Variables

GROUPS = ("module", "training", "preprocessing")  # The parts of a method that have settings.
_NOT_SETTINGS = ("classes", "parent", "name")


class Target(NamedTuple):
    """Something that a method tells beside the label. A sweep scores it against the column of `meta` of its name."""

    name: str
    unit: str = ""  # Empty where the answers are names, such as a switch's.
    is_time: bool = False  # Seconds from a record's start, which a verdict gives on the recording's own axis.


class Targets(Protocol):
    """What a method learns beside the label."""

    @property
    def declared(self) -> tuple[Target, ...]:
        """What it tells: one target or more. `details` may add columns that are not scored, such as an interval."""

    def facts(self, data: Dataset) -> Mapping[str, np.ndarray]:
        """[record, ...] numbers by name, from `meta`. They reach `fit` as `task.fact`."""

    def details(
        self, network: nn.Module, variables: Variables, inputs: jax.Array, labels: np.ndarray
    ) -> Mapping[str, ArrayLike]:
        """A column by name, for scaled records and the labels that they got. None and NaN mean "does not apply"."""


@dataclasses.dataclass(frozen=True)
class LabelsAlone:
    """The `Targets` of a plain classifier."""

    declared: tuple[Target, ...] = ()

    def facts(self, data: Dataset) -> Mapping[str, np.ndarray]:
        return {}

    def details(
        self, network: nn.Module, variables: Variables, inputs: jax.Array, labels: np.ndarray
    ) -> Mapping[str, ArrayLike]:
        return {}


class Adapt(Protocol):
    """Gives a method the settings that follow from a data set. It learns nothing, since the data include test rows."""

    def __call__(self, method: "Method", data: Dataset) -> "Method": ...


def as_it_is(method: "Method", data: Dataset) -> "Method":
    """The `Adapt` of a method that suits any data."""
    return method


@dataclasses.dataclass(frozen=True)
class Method:
    """A network, the way to train it, and its way of deciding.

    Attributes:
        name: Letters, digits and underscores.
        module: A linen module with a field `classes`, called as `module(x, train=...)` on scaled
            [batch, time, channel] inputs. It returns [batch, classes] logits, or with `classes` 1 an estimate.
        training: The frozen dataclass of settings that `fit` reads.
        preprocessing: Windows, channel filters and scaling.
        fit: A pure function of (task, key), run under `jit` and `vmap`.
        prepare: Work on the host, if there is any. Called with (method, signals), it returns a function of
            (examples, capacity), whose result reaches `fit` as `task.prepared`.
        rule: How its models decide. A `StreamRule` lets them follow a stream.
        targets: What it learns beside the label.
        adapt: Gives it the settings that follow from the data.
        folds: How many of the five cross-validation folds `train` fits to calibrate the confidence. With 0, `fit`
            returns a `ValidatedFit`, whose held-out outputs do that.
        given: The settings that `configured` was given, as (group, name). Adapting must respect them.
    """

    name: str
    module: nn.Module
    training: Any = dataclasses.field(default_factory=minibatch.Minibatch)
    preprocessing: Preprocessing = dataclasses.field(default_factory=Preprocessing)
    fit: Callable[[Task, jax.Array], Fit | ValidatedFit] = minibatch.fit
    prepare: Callable[["Method", np.ndarray], Callable[[Examples, int], Tree]] | None = None
    rule: Rule = dataclasses.field(default_factory=WindowRule)
    targets: Targets = dataclasses.field(default_factory=LabelsAlone)
    adapt: Adapt = as_it_is
    folds: int = 5
    given: frozenset[tuple[str, str]] = dataclasses.field(default=frozenset(), compare=False)

    def __post_init__(self) -> None:
        require(self.name.isidentifier(), f"A method's name takes letters, digits and _ only, unlike {self.name!r}.")
        require(hasattr(self.module, "classes"), f"The module of {self.name} needs a field `classes: int = 0`.")

    @property
    def grouped_settings(self) -> dict[str, dict[str, object]]:
        """The plain fields of the module, the training and the preprocessing, each under its group."""
        groups = {group: to_values(getattr(self, group)) for group in GROUPS}
        return groups | {"module": {name: v for name, v in groups["module"].items() if name not in _NOT_SETTINGS}}

    @property
    def settings(self) -> dict[str, Any]:
        """The same as `configured` takes them: by name, but a name that two groups have stays in its group."""
        flat: dict[str, Any] = {}
        for group, values in self.grouped_settings.items():
            for name, value in values.items():
                (flat if len(self.groups_with(name)) == 1 else flat.setdefault(group, {}))[name] = value
        return flat

    def groups_with(self, name: str) -> list[str]:
        """The groups that have a setting of this name."""
        return [group for group, values in self.grouped_settings.items() if name in values]

    def configured(self, values: Mapping[str, Any]) -> "Method":
        """A copy with some settings changed. Each is given by its name, or in its group: {"module": {"window": 5}}."""
        changes: dict[str, dict[str, object]] = {group: {} for group in GROUPS}
        for name, value in values.items():
            if name in GROUPS and isinstance(value, Mapping):
                changes[name] |= value
                continue
            if not (groups := self.groups_with(name)):
                raise unknown_name(f"setting of {self.name}", name, self.settings)
            require(
                len(groups) == 1,
                f"{name} of {self.name} could be that of its {' or its '.join(groups)}. Put it under one, as in"
                f" settings.{self.name}.{groups[0]}.{name}, or {{{groups[0]!r}: {{{name!r}: ...}}}} in Python.",
            )
            changes[groups[0]][name] = value
        for name in changes["module"].keys() & self.grouped_settings["module"].keys():
            _check_sizes(name, getattr(self.module, name), changes["module"][name])
        given = {(group, name) for group, names in changes.items() for name in names}
        parts = {group: with_values(getattr(self, group), changes[group]) for group in GROUPS}
        return dataclasses.replace(self, **parts, given=self.given | given)

    def adapted(self, data: Dataset) -> "Method":
        """The method as it runs on this data set."""
        require(
            not data.regression or (isinstance(self.rule, WindowRule) and not self.targets.declared),
            f"{self.name} only tells classes apart, and these labels are numbers to estimate. Choose another method.",
        )
        adapted = self.adapt(self, data)
        for group, name in self.given:
            asked, needed = (getattr(getattr(method, group), name) for method in (self, adapted))
            if asked != needed:
                raise InputError(f"{self.name} takes {name} from the data, which make it {needed}. Leave it unset.")
        return dataclasses.replace(adapted, given=self.given)

    def network(self, classes: int) -> nn.Module:
        """The module, sized for a data set. Labels that are numbers to estimate have no classes, and one output."""
        return self.module.clone(classes=max(classes, 1))


def _check_sizes(name: str, default: object, value: object) -> None:
    """A module's whole numbers are sizes, and Flax meets a size of 0 with an obscure error."""
    sizes = np.asarray(like(default, value, name)).ravel()
    require(sizes.size, f"{name} is empty. Give at least one size.")
    if sizes.dtype.kind == "i" and name != "padding" and np.all(np.ravel(np.array(default)) > 0):
        require(sizes.min() > 0, f"{name} must be positive, not {value}.")
