"""A model's answer for one recording."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from hvdc_jax.data.dataset import Label

UNKNOWN = "unknown"
OPEN_SWITCH, BYPASS, SENSOR = "open_switch", "bypass", "sensor"  # Kinds of finding.
Details = Mapping[str, Label]


@dataclasses.dataclass(frozen=True)
class Finding:
    """One thing that happened.

    Attributes:
        kind: "open_switch" in an MMC, and "fault" for a class of any other model.
        time: When it began, in seconds on the recording's time axis.
        confidence: Its calibrated probability.
        label: The model's class for it, or else its kind.
        details: What else the method tells, such as `arm`, `switch`, `submodule`, `section` or `position`.
    """

    kind: str
    time: float
    confidence: float
    label: Label
    details: Details = dataclasses.field(default_factory=dict, hash=False)

    @property
    def arm(self) -> Label | None:
        return self.details.get("arm")

    @property
    def switch(self) -> Label | None:
        return self.details.get("switch")

    @property
    def submodule(self) -> Label | None:
        return self.details.get("submodule")

    def to_dict(self) -> dict[str, object]:
        """The fields and the details, ready for JSON."""
        return {
            "kind": self.kind,
            "time": self.time,
            "confidence": self.confidence,
            "label": self.label,
            **self.details,
        }


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What a recording shows. Where it shows a fault, the fields up to `details` are those of the leading finding.

    Attributes:
        label: One of the model's classes, or "unknown".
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

    @property
    def known(self) -> bool:
        """False for "unknown", even if a class has that name."""
        return not self.reason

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
            "not_checked": list(self.not_checked),
            "notes": list(self.notes),
        }
