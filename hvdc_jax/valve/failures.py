"""From a watch's state to the failed sub-modules, each told once and by its best evidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from hvdc_jax.data.dataset import Label
from hvdc_jax.data.mmc_names import SWITCHES
from hvdc_jax.decision.verdict import BYPASS, OPEN_SWITCH, SENSOR
from hvdc_jax.valve.balance import HYPOTHESES, NOT_RAISED
from hvdc_jax.valve.scores import FAULTS, Scores
from hvdc_jax.valve.watch import Watch, WatchState

BY_CHARGE, BY_COMMANDS, BY_VOLTAGE, BY_SUMMARY = "charge balance", "commands", "voltage", "arm summary"
# About this share of sound records reach a threshold of the charge balance, and its square one twice as high.
_FALSE_SHARE = 1e-3
_ODDS_AT_THRESHOLD = 2.0  # Log-odds that a network's finding is true, where it just passes.
# Where the currents have named an arm and a switch, less will do to name the sub-module.
_LEAST_PEAK, _LEAD_OVER_OTHERS, _LEAST_SHARE = 0.6, 1.5, 0.9


class Failure(NamedTuple):
    """Times are numbers of samples."""

    kind: str
    arm: int
    submodule: int  # 0 where only the arm is known.
    switch: str  # Empty unless one is open.
    onset: int  # -1 if it was there from the start.
    raised: int
    confidence: float
    evidence: str

    @property
    def identity(self) -> tuple[str, int, int]:
        return self.kind, self.arm, self.submodule

    def label(self, arm_labels: Sequence[Label]) -> Label:
        """An open switch has its arm's, and any other failure its kind."""
        return arm_labels[self.arm] if self.kind == OPEN_SWITCH else self.kind


def failures(watch: Watch, state: WatchState) -> list[Failure]:
    """All that the samples so far show, in the order in which it showed."""
    by_place: dict[tuple[int, int], list[Failure]] = {}
    for failure in [*_by_activity(watch, state), *_by_charge(watch, state), *_by_network(state.by_voltage, watch)]:
        by_place.setdefault((failure.arm, failure.submodule), []).append(failure)
    found = [failure for candidates in by_place.values() for failure in _consistent(candidates, watch.cycle)]
    named = {failure.arm for failure in found}
    found += [failure for failure in _by_network(state.by_summary) if failure.arm not in named]
    return sorted(found, key=lambda failure: failure.raised)


def suspect(watch: Watch, state: WatchState, arm: int, switch: object) -> tuple[int, float] | None:
    """The sub-module and its probability, given that this arm has an open switch. None unless one stands out."""
    if watch.channels.has_voltage[arm].sum() < max(watch.submodules, 2) or not state.activity.was_live[arm].all():
        return None
    tests = [SWITCHES.index(str(switch))] if switch else [0, 1]
    if watch.is_balanced(state)[arm].all():
        peaks = np.asarray(state.tracking.peaks)[tests, arm].max(axis=0)
        second, first = np.sort(peaks)[-2:]
        chances = special.softmax(-np.log(_FALSE_SHARE) * peaks)
        stands_out = first > max(_LEAST_PEAK, _LEAD_OVER_OTHERS * second)
    elif state.by_voltage.was_judged[arm].all():
        chances = special.softmax(special.logsumexp(state.by_voltage.log_odds[arm][:, tests], axis=1))
        stands_out = chances.max() > _LEAST_SHARE
    else:
        return None
    return (int(watch.channels.numbers[arm, chances.argmax()]), float(chances.max())) if stands_out else None


def _by_activity(watch: Watch, state: WatchState) -> Iterator[Failure]:
    activity = state.activity
    for kind, raised, onset, evidence in (
        (SENSOR, activity.sensor_raised, activity.last_live, BY_VOLTAGE),
        (BYPASS, activity.bypass_raised, activity.last_command, BY_COMMANDS),
    ):
        for arm, place in _raised_at(raised):
            times = int(onset[arm, place]), int(raised[arm, place])
            yield Failure(kind, arm, int(watch.channels.numbers[arm, place]), "", *times, 1 - _FALSE_SHARE, evidence)


def _by_charge(watch: Watch, state: WatchState) -> Iterator[Failure]:
    raised, onset, peaks = map(np.asarray, (state.tracking.raised, state.tracking.onset, state.tracking.peaks))
    for test, arm, place in sorted(_raised_at(raised), key=lambda at: -peaks[tuple(at)]):
        at, number = (test, arm, place), int(watch.channels.numbers[arm, place])
        kind, switch = _kind_and_switch(HYPOTHESES[test])
        confidence = 1 - _FALSE_SHARE ** min(float(peaks[at]), 2)
        yield Failure(kind, arm, number, switch, int(onset[at]), int(raised[at]), confidence, BY_CHARGE)


def _by_network(scores: Scores, watch: Watch | None = None) -> Iterator[Failure]:
    """Without a watch, the scores are of whole arms."""
    for arm, place in _raised_at(scores.raised):
        shares = special.softmax(scores.log_odds[arm, place])
        kind, switch = _kind_and_switch(FAULTS[shares.argmax()])
        confidence = float(shares.max() * special.expit(scores.margin[arm, place] + _ODDS_AT_THRESHOLD))
        number, evidence = (int(watch.channels.numbers[arm, place]), BY_VOLTAGE) if watch else (0, BY_SUMMARY)
        times = int(scores.onset[arm, place]), int(scores.raised[arm, place])
        yield Failure(kind, arm, number, switch, *times, confidence, evidence)


def _consistent(candidates: list[Failure], cycle: int) -> list[Failure]:
    """One sub-module's failures: the first candidate of each kind, unless another kind explains it."""
    of_kind = {failure.kind: failure for failure in reversed(candidates)}
    sensor, bypass, opened = (of_kind.get(kind) for kind in (SENSOR, BYPASS, OPEN_SWITCH))
    if sensor:
        return [sensor, *(failure for failure in (opened, bypass) if failure and failure.raised < sensor.onset)]
    # Until its controller learns of it, a bypassed sub-module does not discharge when told to, just as with an open T1.
    if (
        bypass
        and opened
        and opened.switch == "T1"
        and (bypass.evidence == BY_CHARGE or bypass.onset < opened.onset + cycle)
    ):
        return [bypass._replace(onset=min(bypass.onset, opened.onset))]
    return list(of_kind.values())


def _kind_and_switch(fault: str) -> tuple[str, str]:
    return (OPEN_SWITCH, fault) if fault in SWITCHES else (BYPASS, "")


def _raised_at(raised: np.ndarray) -> list[list[int]]:
    return np.argwhere(raised != NOT_RAISED).tolist()
