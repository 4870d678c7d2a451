"""What the steps of commissioning hand back."""

import dataclasses

from hvdc_jax.formats.channel_map import Rule


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a step of commissioning adds: rules of the channel map, and sentences for each part of the report."""

    rules: tuple[Rule, ...] = ()
    mended: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    cannot_tell: tuple[str, ...] = ()

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))
