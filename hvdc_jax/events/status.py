"""The changes of a recording's status channels, and the clock times of all that happened in it."""

import dataclasses

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.mmc_names import is_command
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.verdict import STATUS, Finding, Verdict
from hvdc_jax.errors import listed
from hvdc_jax.formats.channel_map import ChannelMap

MOST_CHANGES = 20  # That are listed of one channel. One with more is a pulse train, or chatters.


def changing(recording: Recording, channel_map: ChannelMap | None = None) -> dict[str, np.ndarray]:
    """The status channels that change, but for the sub-modules' commands.

    A table has no status channels, so an analog channel without a unit counts too if it holds only 0 and 1.
    """
    commands = {rule.source for rule in (channel_map or ChannelMap()).rules if is_command(rule.channel)}
    analog = zip(recording.channels, recording.units, recording.values.T, strict=True)
    candidates = {name: values for name, unit, values in analog if units.is_blank(unit) and values[0] in (0, 1)}
    return {
        name: states == 1
        for name, states in {**candidates, **recording.status}.items()
        if name not in commands
        and not is_command(name)
        and 0 < np.sum(states == 1) == np.sum(states != 0) < len(states)
    }


def changes(recording: Recording, channel_map: ChannelMap | None = None) -> tuple[list[Finding], list[str]]:
    """Each change in order of time, with its `channel` and new `state`; and the channels that had too many to list."""
    found, busy = [], []
    for name, states in changing(recording, channel_map).items():
        samples = np.flatnonzero(np.diff(states)) + 1
        if len(samples) > MOST_CHANGES:
            samples = samples[:1]
            busy.append(name)
        for sample in samples:
            time = round(float(recording.time[sample]), 9)
            change = Finding(STATUS, time, 1.0, STATUS, {"channel": name, "state": int(states[sample])})
            found.append(dated(change, recording))
    return sorted(found, key=lambda change: change.time), busy


def dated(finding: Finding, recording: Recording) -> Finding:
    """With its clock time and its time from the trigger, where the file has them."""
    return dataclasses.replace(
        finding, clock=recording.clock(finding.time), from_trigger=recording.from_trigger(finding.time)
    )


def in_sequence(verdict: Verdict, recording: Recording, channel_map: ChannelMap) -> Verdict:
    """With its findings dated, and the recording's status changes beside them."""
    found, busy = changes(recording, channel_map)
    note = f"only the first change is listed of status channels with over {MOST_CHANGES}: {listed(map(repr, busy))}"
    return dataclasses.replace(
        verdict,
        findings=tuple(dated(finding, recording) for finding in verdict.findings),
        status_changes=tuple(found),
        notes=verdict.notes + (note,) * bool(busy),
    )
