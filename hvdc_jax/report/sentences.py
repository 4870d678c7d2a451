"""Verdicts and findings in words, and how much attention each needs."""

from hvdc_jax.data.dataset import Label
from hvdc_jax.decision import verdict as kinds
from hvdc_jax.decision.verdict import UNKNOWN, Details, Finding, Verdict

NO_FINDING = "no finding"
# From the most pressing: what needs a repair, what stopped the converter, what it rode through, what is unclear.
ATTENTION = (
    *(kinds.OPEN_SWITCH, "fault", kinds.BYPASS),
    *(kinds.DC_FAULT, kinds.BLOCKING),
    *(kinds.SENSOR, kinds.AC_FAULT),
    *(UNKNOWN, NO_FINDING),
)
_CAUSES = {
    "inside": "The cause lay inside the converter.",
    "outside": "The cause lay outside the converter.",
    "measurement": "It is an error of measurement.",
}
_FAILURES = {"stuck": "is stuck", "reversed": "is reversed", "wrong_gain": "has the wrong gain"}
_MOST_TOLD = 4  # Findings in one sentence.


def attention(verdict: Verdict) -> str:
    """The most pressing of `ATTENTION` that applies. A kind of a user's own method counts as a fault."""
    found = [one.kind if one.kind in ATTENTION else "fault" for one in verdict.findings]
    return min([*found, NO_FINDING if verdict.known else UNKNOWN], key=ATTENTION.index)


def headline(verdict: Verdict, healthy: Label | None) -> str:
    """The verdict in a sentence."""
    if not verdict.known:
        return f"No verdict: {verdict.reason.rstrip('.')}."
    if not verdict.findings:
        told = "Nothing was found" if verdict.label == healthy else f"The answer is {_number(verdict.label)}"
        return f"{told}{_bracketed(verdict.details)}."
    more = len(verdict.findings) - _MOST_TOLD
    told = "; then ".join(phrase(one) for one in verdict.findings[:_MOST_TOLD]) + f"; and {more} more" * (more > 0)
    return f"{capital(told)}."


def cause(verdict: Verdict) -> str:
    """Whether it lay inside the converter, in a sentence. It is empty where the question does not arise."""
    if not verdict.cause and any(one.kind == kinds.BLOCKING for one in verdict.findings):
        return "No fault was found before that, so the recording does not show the cause."
    return _CAUSES.get(verdict.cause, "")


def phrase(event: Finding) -> str:
    """A finding or a status change."""
    details, place = event.details, _place(event)
    match event.kind:
        case kinds.OPEN_SWITCH:
            return f"open switch {details.get('switch', '')}".rstrip() + f" in {place}"
        case kinds.BYPASS:
            return f"bypass in {place}"
        case kinds.AC_FAULT if event.phases:
            end = f" for {1e3 * (float(details['end']) - event.time):.0f} ms" if "end" in details else ", not cleared"
            phases = f"phase{'s' * (len(str(event.phases)) > 1)} {', '.join(str(event.phases))}"
            return f"AC fault on {phases}, with {100 * float(details['retained']):.0f} % of the voltage left{end}"
        case kinds.AC_FAULT:
            return "unbalanced AC fault, by the currents"
        case kinds.DC_FAULT:
            return f"DC fault from {str(details['poles']).replace('_', ' ')}"
        case kinds.BLOCKING:
            return "the converter blocked" if details["stage"] == kinds.BLOCKED else "the AC side was de-energised"
        case kinds.SENSOR if "failure" in details:
            gain = f", and reads {details['gain']} times the true value" if "gain" in details else ""
            return f"the sensor of {details['channel']} {_FAILURES[str(details['failure'])]}{gain}"
        case kinds.SENSOR:
            return f"failed voltage sensor in {place}"
        case kinds.STATUS:
            return f"{details['channel']} went to {details['state']}"
    return f"{event.kind} {event.label}{_bracketed(details)}"


def capital(text: str) -> str:
    """With only its first letter changed."""
    return text[:1].upper() + text[1:]


def details_text(details: Details) -> str:
    """As in "section C3, position 7.059"."""
    return ", ".join(f"{name} {_number(value)}" for name, value in details.items())


def _place(finding: Finding) -> str:
    return f"arm {finding.arm}" + (f", sub-module {finding.submodule}" if finding.submodule else "")


def _bracketed(details: Details) -> str:
    """An interval is written after its value."""
    parts = []
    for name, value in details.items():
        ends = [_number(details[key]) for key in (f"{name}_low", f"{name}_high") if key in details]
        if name.removesuffix("_low").removesuffix("_high") not in details.keys() - {name}:
            parts.append(f"{name} {_number(value)}" + f", probably {' to '.join(ends)}" * bool(ends))
    return f" ({', '.join(parts)})" if parts else ""


def _number(value: Label) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
