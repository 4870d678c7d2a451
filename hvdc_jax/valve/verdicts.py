"""The valve's evidence on a whole recording, joined with that of the currents in one verdict."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from hvdc_jax.data.dataset import Label
from hvdc_jax.data.mmc_names import ARM_LABELS, SWITCHES
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.verdict import BYPASS, OPEN_SWITCH, SENSOR, Details, Finding
from hvdc_jax.errors import listed
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.valve import failures
from hvdc_jax.valve.balance import NOT_RAISED
from hvdc_jax.valve.channels import ValveChannels
from hvdc_jax.valve.failures import Failure
from hvdc_jax.valve.watch import Watch, WatchState

_MOST_SPANS = 12  # Of sub-module numbers, that are written out for an arm.


@dataclasses.dataclass(frozen=True)
class Examination:
    """What the valve's channels showed in a recording.

    Attributes:
        watch: That went through it.
        state: At its end.
        origin: The time of its first sample.
        rate: Its own, in Hz.
    """

    watch: Watch
    state: WatchState
    origin: float
    rate: float

    @classmethod
    def of(
        cls,
        recording: Recording,
        channel_map: ChannelMap,
        currents: Sequence[str],
        channels: ValveChannels,
        frequency: float,
        submodules: int,
    ) -> "Examination":
        """`currents` names the six arms', and 0 sub-modules is unknown."""
        rate, arms, values = channels.read(recording, channel_map, currents)
        watch = Watch.of(channels, rate, frequency, submodules)
        return cls(watch, watch.through(arms, values), float(recording.time[0]), rate)

    @property
    def coverage(self) -> np.ndarray:
        """[arm]: the share of its switches that carried enough charge to have shown, had they been open."""
        would_show = np.asarray(self.state.tracking.reach)[: len(SWITCHES)] >= 1
        would_show &= self.state.activity.is_live
        return would_show.mean(axis=0).sum(axis=1) / max(self.watch.submodules, 1)

    def joined(self, by_currents: Sequence[Finding], labels: Sequence[Label], is_large: bool) -> list[Finding]:
        """The valve's findings, and those of the currents that add to them.

        Args:
            by_currents: Open switches, each with its `arm`.
            labels: The model's label for each arm.
            is_large: Whether one sub-module is too small a part of its arm for the currents to be trusted.
        """
        found = failures.failures(self.watch, self.state)
        arms = [ARM_LABELS.index(str(finding.arm)) for finding in by_currents]
        # A summary tells no more than the currents do.
        found = [one for one in found if one.submodule or one.kind != OPEN_SWITCH or one.arm not in arms]
        findings = [self._finding(one, labels) for one in found]
        for finding, arm in zip(by_currents, arms, strict=True):
            if any(one.arm == arm and one.kind != SENSOR for one in found):
                continue
            if suspect := failures.suspect(self.watch, self.state, arm, finding.switch):
                told = {"submodule": suspect[0], "submodule_confidence": round(suspect[1], 3)}
                findings.append(dataclasses.replace(finding, details={**finding.details, **told}))
                continue
            # The currents' model has not learned how a bypass jolts the other arms.
            is_aftermath = any(
                one.kind == BYPASS or (one.kind == OPEN_SWITCH and self.coverage[arm] == 1) for one in found
            )
            if not is_aftermath and not (is_large and self.state.activity.was_live[arm].sum() == self.watch.submodules):
                findings.append(finding)
        return findings

    def not_checked(self) -> Iterator[str]:
        channels, state = self.watch.channels, self.state
        is_balanced = self.watch.is_balanced(state)
        is_judged = (is_balanced | state.by_voltage.was_judged) & state.activity.is_live
        everyone = set(range(1, self.watch.submodules + 1))
        unseen = [
            everyone - set(numbers[judged].tolist())
            for numbers, judged in zip(channels.numbers, is_judged, strict=True)
        ]
        if channels.has_voltage.any() and any(unseen):
            spans = (f"{label} {_spans(numbers)}" for label, numbers in zip(ARM_LABELS, unseen, strict=True) if numbers)
            yield f"sub-modules whose voltages were not recorded, or cannot be used: {'; '.join(spans)}"
        if arms := _arms(channels.has_command & is_judged & ~is_balanced):
            yield f"the charge balance of {arms}: the current is too low, or the commands do not explain the voltages"
        if arms := _arms(is_judged & ~is_balanced):
            yield f"in {arms}, an open T2 that leaves its capacitor among the others: that needs the commands"
        activity = state.activity
        if arms := _arms((activity.idle_cycles > 0) & (activity.bypass_raised == NOT_RAISED) & activity.is_live):
            yield f"in {arms}, whether sub-modules with no command in the last cycle are bypassed, or only resting"
        if arms := _arms(state.by_summary.was_judged):
            yield f"in {arms}, a failed sub-module that is not the highest or the lowest: a summary shows no other"
        if any(one.kind == SENSOR for one in failures.failures(self.watch, state)) and not channels.has_command.any():
            yield "whether a capacitor that reads 0 V is shorted: that needs the commands"

    @property
    def remedy(self) -> str:
        """What to record so that the valve would show an open switch."""
        if not self.watch.has_all_commands:
            return "Record every sub-module's voltage and command"
        return "Record for longer or at a higher load, with a sample in every control period"

    def _finding(self, failure: Failure, labels: Sequence[Label]) -> Finding:
        time = round(self.origin + (failure.onset + 1) / self.rate, 9)
        details: Details = {
            "arm": ARM_LABELS[failure.arm],
            "submodule": failure.submodule,
            "switch": failure.switch,
            "onset": time if failure.onset >= 0 else 0,
            "submodule_confidence": round(failure.confidence, 3) if failure.submodule else 0,
            "evidence": failure.evidence,
        }
        label = failure.label(labels)
        return Finding(
            failure.kind, time, failure.confidence, label, {name: told for name, told in details.items() if told}
        )


def _arms(places: np.ndarray) -> str:
    """The arms with any of these [arm, place]s, in words."""
    labels = np.compress(places.any(axis=1), ARM_LABELS).tolist()
    return "all arms" if len(labels) == len(ARM_LABELS) else ", ".join(labels)


def _spans(numbers: set[int]) -> str:
    """As in "1 to 4, 7"."""
    runs = (
        [number for _, number in run]
        for _, run in itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    )
    return listed((f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs), _MOST_SPANS)
