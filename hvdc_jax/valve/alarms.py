"""The valve's alarms on a stream, joined with those of the currents."""

import dataclasses
from typing import NamedTuple

import numpy as np

from hvdc_jax.data.dataset import Label
from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS
from hvdc_jax.decision.alarm import Alarm
from hvdc_jax.decision.verdict import SENSOR, UNKNOWN
from hvdc_jax.valve.failures import failures
from hvdc_jax.valve.watch import Watch, WatchState

_CYCLES_TO_LEARN = 5  # After so many, the user is told if the commands are of no use.


class AlarmState(NamedTuple):
    watch: WatchState
    told: dict[tuple[str, int, int], float]  # When each failure was, by its identity.


@dataclasses.dataclass(frozen=True)
class ValveAlarms:
    """A `Companion`. Each failed sub-module gives one alarm.

    Attributes:
        watch: Of the valve.
        rate: In Hz.
        labels: The model's label for each arm.
        caveat: The currents' notice that the converter is too large for them, if it is.
    """

    watch: Watch
    rate: float
    labels: tuple[Label, ...]
    caveat: str

    def start(self) -> AlarmState:
        return AlarmState(self.watch.start(), {})

    def step(
        self, state: AlarmState, inputs: np.ndarray, further: np.ndarray, alarms: list[Alarm]
    ) -> tuple[AlarmState, list[Alarm]]:
        watched, told, raised = state.watch, dict(state.told), []
        for later in self.watch.steps(watched, inputs[:, -len(ARMS) :], further):
            for failure in failures(self.watch, later):
                if failure.identity not in told:
                    # One that showed before has only now been taken for this kind.
                    sample = failure.raised if failure.raised >= watched.received else later.received - 1
                    told[failure.identity] = time = round(sample / self.rate, 9)
                    onset = round((failure.onset + 1) / self.rate, 9) if failure.onset >= 0 else None
                    label = failure.label(self.labels)
                    place = {"arm": ARM_LABELS[failure.arm], "submodule": failure.submodule or None}
                    raised.append(Alarm(time, label, failure.switch or None, onset, kind=failure.kind, **place))  # type: ignore[arg-type]
            raised += self._notices(later)
            watched = later
        alarms = [alarm for alarm in alarms if self._adds_to(alarm, told)]
        return AlarmState(watched, told), sorted(raised + alarms, key=lambda alarm: alarm.time)

    def _adds_to(self, alarm: Alarm, told: dict[tuple[str, int, int], float]) -> bool:
        """Whether an alarm or a notice of the currents is still worth telling."""
        if self.caveat and self.watch.has_all_commands and (alarm.arm or alarm.reason == self.caveat):
            return False
        return not any(
            kind != SENSOR and ARM_LABELS[arm] == alarm.arm and time <= alarm.time
            for (kind, arm, _), time in told.items()
        )

    def _notices(self, state: WatchState) -> list[Alarm]:
        if state.received != _CYCLES_TO_LEARN * self.watch.cycle:
            return []
        unbalanced = (self.watch.channels.has_command & ~self.watch.is_balanced(state)).any(axis=1)
        reason = (
            f"the charge balance of {', '.join(np.compress(unbalanced, ARM_LABELS))} cannot be kept so far: the"
            " current is too low, or the commands do not explain the voltages. The voltages alone are watched"
        )
        return [Alarm(round((state.received - 1) / self.rate, 9), UNKNOWN, reason=reason)] if unbalanced.any() else []
