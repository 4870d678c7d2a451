"""What a study is to run."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence

from hvdc_jax.data import splits
from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import listed, require
from hvdc_jax.integrity import Description
from hvdc_jax.methods import table
from hvdc_jax.settings import like, whole_number
from hvdc_jax.training.method import Method


@dataclasses.dataclass(frozen=True)
class Plan:
    """Every method is fitted `repeats` times at every test proportion.

    With `split_by`, each repeat tests on one of the values in `left_out`, and the one proportion is their mean share.
    """

    methods: tuple[Method, ...]
    test_proportions: tuple[float, ...]
    repeats: int
    seed: int
    all_checkpoints: bool
    split_by: str = ""
    left_out: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        methods: Sequence[str | Method] | str | Method,
        test_proportions: Sequence[float] | float,
        repeats: int,
        seed: int,
        settings: Mapping[str, Mapping[str, object]],
        all_checkpoints: bool,
        split_by: str | None,
    ) -> "Plan":
        """Resolves the names, and refuses what cannot run."""
        chosen = list(methods) if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
        require(
            all(isinstance(method, str | Method) for method in chosen),
            'methods must be names from the table of methods, such as ["cnn"], or `Method`s.',
        )
        require(isinstance(settings, Mapping), 'settings must be a dict by method, such as {"cnn": {"epochs": 10}}.')
        rows = table.resolve_all(chosen, settings)
        # Rounded, so that 0.1 + 0.2 names the same splits as 0.3.
        proportions = tuple(round(value, 9) for value in like((0.5,), test_proportions, "test_proportions"))
        outside = [value for value in proportions if not 0 < value < 1]
        require(not outside, f"test_proportions must lie between 0 and 1, as 0.2 does. Got {listed(outside)}.")
        for name, values in (
            ("methods", [row.name.lower() for row in rows]),  # They name folders, whose case some systems ignore.
            ("test_proportions", list(proportions)),
        ):
            require(values, f"{name} is empty. Give at least one.")
            repeated = [value for value, count in collections.Counter(values).items() if count > 1]
            require(not repeated, f"{name} lists {listed(repeated)} twice.")
        counts = whole_number("repeats", repeats, least=1), whole_number("seed", seed, least=0)
        column = like("", "" if split_by is None else split_by, "split_by")
        return cls(rows, proportions, *counts, like(False, all_checkpoints, "all_checkpoints"), column)

    def over(self, data: Dataset) -> "Plan":
        """With the proportion and the repeats that `split_by` makes of these data."""
        if not self.split_by:
            return self
        values = tuple(splits.values_to_leave_out(data, self.split_by)[1])
        share = float(f"{1 / len(values):.3g}")
        return dataclasses.replace(self, test_proportions=(share,), repeats=len(values), left_out=values)

    def splits_of(self, data: Dataset) -> dict[float, list[splits.Split]]:
        """By proportion."""
        if self.split_by:
            return {self.test_proportions[0]: splits.splits_by(data, self.split_by)}
        return {share: splits.repeated_splits(data, share, self.repeats, self.seed) for share in self.test_proportions}

    def to_values(self) -> Description:
        """The resolved config, as JSON gives it back."""
        values = vars(self) | {
            "methods": [method.name for method in self.methods],
            "settings": {method.name: method.settings for method in self.methods},
        }
        return json.loads(json.dumps(values))
