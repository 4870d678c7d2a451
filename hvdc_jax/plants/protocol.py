"""What the rest of the library knows of a scenario."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.plants.fields import HasFields


@dataclasses.dataclass(frozen=True)
class Paper:
    """A published study that a scenario follows. The report sets its figures beside ours.

    Attributes:
        source: The citation.
        method: The method that it proposes, which the report shows first and tests the others against.
        scores: In per cent, by column of results.csv, then by (method, test proportion).
        correlations: Pearson's r, by pair of channels.
        remark: What a reader must know to compare the two sets of figures.
    """

    source: str = ""
    method: str = ""
    scores: Mapping[str, Mapping[tuple[str, float], float]] = dataclasses.field(default_factory=dict)
    correlations: Mapping[tuple[str, str], float] = dataclasses.field(default_factory=dict)
    remark: str = ""


class Variant(NamedTuple):
    """A changed scenario on which a study's methods are trained again, as a stress test."""

    condition: str  # What was changed, as the report names it.
    level: float
    scenario: "Scenario"


@runtime_checkable
class Scenario(HasFields, Protocol):
    """A frozen dataclass of what to simulate. It has a field `seed`, which a config sets.

    A subclass needs only `name` and `simulate`.
    """

    name: ClassVar[str]  # In configs, data sets and sweep folders.
    title: ClassVar[str] = "Fault diagnosis study"  # Of the report.
    paper: ClassVar[Paper] = Paper()

    def simulate(self) -> Dataset:
        """The records. Equal fields give equal records."""

    def variants(self) -> Iterable[Variant]:
        """What `robustness` tries beside the stresses that fit any data set."""
        return ()
