"""A model's answer on a stream."""

import dataclasses
from typing import Protocol, TypeVar

import numpy as np

from hvdc_jax.data.dataset import Label

State = TypeVar("State")


@dataclasses.dataclass(frozen=True)
class Alarm:
    """A fault or, with the label "unknown", a notice that the signals are not to be trusted.

    Attributes:
        time: In seconds, of the last sample that it rests on.
        label: The fault's class or kind, or "unknown".
        switch: "T1" or "T2", if the model learned switches.
        onset: When the fault probably began, if the model learned onsets.
        score: The frame's. It is under the threshold where a lasting fault raised the alarm.
        reason: Of a notice.
        kind: As a finding's. A notice has none.
        arm: In an MMC, where it is.
        submodule: From 1, if the valve's channels name it.
    """

    time: float
    label: Label
    switch: str | None = None
    onset: float | None = None
    score: float | None = None
    reason: str = ""
    kind: str | None = None
    arm: str | None = None
    submodule: int | None = None

    def later(self, seconds: float) -> "Alarm":
        """The same on another time axis."""
        onset = None if self.onset is None else round(self.onset + seconds, 9)
        return dataclasses.replace(self, time=round(self.time + seconds, 9), onset=onset)


class Companion(Protocol[State]):
    """Follows further channels of a stream beside a model's own, at the stream's own rate."""

    def start(self) -> State:
        """The state before the first sample."""

    def step(
        self, state: State, inputs: np.ndarray, further: np.ndarray, alarms: list[Alarm]
    ) -> tuple[State, list[Alarm]]:
        """Takes the next [time, channel] samples of both kinds, and the model's alarms on them. Returns all to tell."""
