"""A model's answer for one recording."""

import dataclasses
import datetime
from collections.abc import Iterable, Mapping

import numpy as np

from hvdc_jax.data.dataset import Label

UNKNOWN = "unknown"
OPEN_SWITCH, BYPASS, SENSOR = "open_switch", "bypass", "sensor"  # Kinds of finding.
AC_FAULT, DC_FAULT, BLOCKING = "ac_fault", "dc_fault", "blocking"
BLOCKED, DE_ENERGISED = "blocked", "de_energised"  # The `stage` of a blocking.
STATUS = "status"  # The kind of a status channel's change, which is no finding.
_CAUSES = {OPEN_SWITCH: "inside", BYPASS: "inside", AC_FAULT: "outside", DC_FAULT: "outside", SENSOR: "measurement"}
Details = Mapping[str, Label]


@dataclasses.dataclass(frozen=True)
class Finding:
    """One thing that happened.

    Attributes:
        kind: In an MMC "open_switch", "bypass", "ac_fault", "dc_fault", "blocking" or "sensor". A class of any other
            model is a "fault".
        time: When it began, in seconds on the recording's time axis.
        confidence: Its calibrated probability, or for an event how far a measure passed its pick-up value.
        label: The model's class for it, or else its kind.
        details: What else the method tells, such as `arm`, `switch`, `submodule`, `section` or `position`.
        clock: The date and time of `time`, if the file has a start.
        from_trigger: Seconds since the trigger, if the file has one.
    """

    kind: str
    time: float
    confidence: float
    label: Label
    details: Details = dataclasses.field(default_factory=dict, hash=False)
    clock: datetime.datetime | None = None
    from_trigger: float | None = None

    @property
    def arm(self) -> Label | None:
        return self.details.get("arm")

    @property
    def switch(self) -> Label | None:
        return self.details.get("switch")

    @property
    def submodule(self) -> Label | None:
        return self.details.get("submodule")

    @property
    def phases(self) -> Label | None:
        return self.details.get("phases")

    def to_dict(self) -> dict[str, object]:
        """The fields and the details, ready for JSON."""
        return {
            "kind": self.kind,
            "time": self.time,
            **({"clock": self.clock.isoformat(timespec="microseconds")} if self.clock else {}),
            **({} if self.from_trigger is None else {"from_trigger": self.from_trigger}),
            "confidence": self.confidence,
            "label": self.label,
            **self.details,
        }


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What a recording shows. Where it shows a fault, the fields up to `details` are those of the leading finding.

    Attributes:
        label: One of the model's classes, the kind of the first finding where no switch is open, or "unknown".
        confidence: The calibrated probability of the label; 0 for "unknown".
        runners_up: The next likeliest (label, probability) pairs.
        reason: Why the answer is "unknown"; otherwise empty.
        start: Where the part that decided begins, in seconds on the recording's time axis.
        end: Where it ends.
        signals: [time, channel] of the window in that part that counted most, as the model saw it.
        signals_start: The time of that window's first sample.
        details: What else the method tells, such as `switch`, `onset`, `submodule`, `section` or `position`.
        findings: All that was found, in order of time.
        not_checked: What this recording could not have shown, in words.
        notes: What was corrected or assumed on the way, in words.
        status_changes: Of the recording's status channels, each with its `channel` and new `state`.
        station: Its name, if the model knows it.
    """

    label: Label
    confidence: float
    runners_up: tuple[tuple[Label, float], ...]
    reason: str
    start: float
    end: float
    signals: np.ndarray = dataclasses.field(repr=False, compare=False)
    signals_start: float = dataclasses.field(repr=False, compare=False)
    details: Details = dataclasses.field(default_factory=dict, hash=False)
    findings: tuple[Finding, ...] = ()
    not_checked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    status_changes: tuple[Finding, ...] = ()
    station: str = ""

    @property
    def known(self) -> bool:
        """False for "unknown", even if a class has that name."""
        return not self.reason

    @property
    def sequence(self) -> tuple[Finding, ...]:
        """The findings and the status changes together, in order of time."""
        return tuple(sorted((*self.findings, *self.status_changes), key=lambda event: event.time))

    @property
    def cause(self) -> str:
        """Where the first finding lay: "inside" or "outside" the converter. Failed sensors alone are "measurement".

        It is empty where that is not known, as when the converter blocked before anything else showed.
        """
        kinds = sorted((finding.kind for finding in self.findings), key=lambda kind: kind == SENSOR)
        return _CAUSES.get(kinds[0], "") if kinds else ""

    def with_findings(self, findings: Iterable[Finding]) -> "Verdict":
        """With one or more findings in place of its own. The first open switch leads, or else the first of all."""
        ordered = tuple(sorted(findings, key=lambda finding: finding.time))
        leading = next((finding for finding in ordered if finding.kind == OPEN_SWITCH), ordered[0])
        verdict = dataclasses.replace(
            self,
            label=leading.label,
            confidence=leading.confidence,
            reason="",
            details=leading.details,
            findings=ordered,
        )
        if self.known and leading.label == self.label:
            return verdict
        return dataclasses.replace(verdict, runners_up=(), start=leading.time, end=max(self.end, leading.time))

    def to_dict(self) -> dict[str, object]:
        """The plain fields, ready for JSON."""
        return {
            "label": self.label,
            "confidence": self.confidence,
            "runners_up": [{"label": label, "confidence": chance} for label, chance in self.runners_up],
            "reason": self.reason,
            "start": self.start,
            "end": self.end,
            **self.details,
            "findings": [finding.to_dict() for finding in self.findings],
            "cause": self.cause,
            "sequence": [event.to_dict() for event in self.sequence],
            "not_checked": list(self.not_checked),
            "notes": list(self.notes),
        }

    def _repr_html_(self) -> str:
        import pandas as pd

        facts = self.to_dict() | {
            "runners_up": ", ".join(f"{label} {chance:.3f}" for label, chance in self.runners_up),
            "not_checked": "; ".join(self.not_checked),
            "notes": "; ".join(self.notes),
        }
        findings = pd.DataFrame(facts.pop("findings"))
        page = pd.Series({name: fact for name, fact in facts.items() if fact != ""}).to_frame().to_html(header=False)
        return page + (findings.to_html(index=False, na_rep="") if len(findings) else "")
