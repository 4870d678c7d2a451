"""Events outside the arms, joined with the open switches that they did not merely mimic."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from hvdc_jax.decision.rule import Trained
from hvdc_jax.decision.streams import StreamRule
from hvdc_jax.decision.verdict import AC_FAULT, OPEN_SWITCH, UNKNOWN, Finding, Verdict
from hvdc_jax.events.story import Story
from hvdc_jax.valve.failures import BY_CHARGE, BY_COMMANDS

# The score that an arm needs before an event, or beside a loss of power. Sound arms reached 8 in simulated ones.
_BEFORE_EVENTS = 10.0
_OF_OPEN_SWITCHES = ("which sub-module", "further open switches")  # Remarks that lapse with the findings.


def with_events(
    rule: StreamRule, model: Trained, verdict: Verdict, story: Story, signals: np.ndarray, origin: float, caveat: str
) -> Verdict:
    """The verdict on the [time, channel] signals that begin at the time `origin`, with the story's events.

    `caveat` says why this recording would hardly show an open switch, if that is so.
    """
    verdict = dataclasses.replace(verdict, not_checked=verdict.not_checked + story.not_checked)
    if not story.findings and not (story.power_lost and verdict.findings):
        return verdict
    shown = _times_shown(rule, model, story, signals, origin) if verdict.findings else {}
    inside = list(_standing(verdict.findings, story, shown, origin))
    # An open switch unbalances the currents too, so after one only the voltages can show an AC fault.
    opened = min((one.time for one in inside if one.kind == OPEN_SWITCH), default=np.inf) - story.cycle
    events = [one for one in story.findings if one.kind != AC_FAULT or one.phases or one.time < opened]
    remarks = [text for text in verdict.not_checked if inside or not text.startswith(_OF_OPEN_SWITCHES)]
    if not inside and not events:
        reason = f"the power stops flowing, and that may be all that looks like {verdict.label}. Record steady running"
        nothing = {"runners_up": (), "details": {}, "findings": (), "not_checked": tuple(remarks)}
        return dataclasses.replace(verdict, label=UNKNOWN, confidence=0.0, reason=reason, **nothing)  # type: ignore[arg-type]
    doubts = _doubts(verdict, story, inside, caveat)
    return dataclasses.replace(verdict.with_findings([*inside, *events]), not_checked=(*doubts, *remarks))


def _times_shown(
    rule: StreamRule, model: Trained, story: Story, signals: np.ndarray, origin: float
) -> dict[object, float]:
    """When each arm's current first showed an open switch beyond doubt.

    Once an event has begun that takes an alarm as in a stream, whose threshold is set to outlast disturbances. It is
    not set for deep dips, in which no frame counts.
    """
    framing, frames = rule.framing(model), rule.scan(model, signals)
    times = origin + framing.ends(np.arange(len(frames.flag)))[:, None] / model.sample_rate
    first = story.findings[0].time if story.findings else np.inf
    is_early = (frames.score > min(_BEFORE_EVENTS, rule.threshold)) & (times < first)
    is_trusted = (times < min(story.stop, story.misread)) & ~story.in_deep_dip(times)
    is_shown = is_early | (rule.alarms(frames.score, frames.lasting) & is_trusted)
    firsts = times[is_shown.argmax(axis=0), 0].tolist()
    return {arm: first for arm, first, own in zip(framing.sites, firsts, is_shown.T, strict=True) if own.any()}


def _standing(
    findings: Sequence[Finding], story: Story, shown: dict[object, float], origin: float
) -> Iterator[Finding]:
    # The charge balance allows for a current's wrong ratio, but not for one that changes.
    misread: dict[object, float] = {one.arm: one.time for one in story.findings if one.arm and one.time > origin}
    for finding in findings:
        if "evidence" in finding.details:  # The valve's own channels show it.
            # Commands and charge hold through any event. The networks know a running converter only.
            end = np.inf if finding.details["evidence"] in (BY_CHARGE, BY_COMMANDS) else story.stop
            if finding.time < min(end, misread.get(finding.arm, np.inf)):
                yield finding
        elif finding.label in shown:
            # The network's estimate of the onset may be drawn towards an event that follows.
            time = round(shown[finding.label], 6)
            is_late = story.findings and finding.time > time
            yield (
                dataclasses.replace(finding, time=time, details={**finding.details, "onset": time})
                if is_late
                else finding
            )


def _doubts(verdict: Verdict, story: Story, inside: Sequence[Finding], caveat: str) -> Iterator[str]:
    end, kept = min(story.stop, story.misread), {one.label for one in inside}
    for one in verdict.findings:
        if one.kind == OPEN_SWITCH and one.time < end and one.label not in kept:
            yield f"whether {one.label} has an open switch: the currents suggest it, but the event may have caused that"
    # Where a trip or a failed sensor is the reason for "unknown", its finding says more.
    if not inside and (blind := caveat or verdict.reason * (end == np.inf)):
        yield f"whether a switch is open: {blind}"
    if story.misread < story.stop:
        yield f"what the currents show of open switches after {story.misread:.3f} s, when a sensor failed"
    if story.stop < np.inf:
        yield f"open switches and bypasses after {story.stop:.3f} s, when the converter ceased to run as usual"
