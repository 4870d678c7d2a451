"""From healthy recordings to a station's own model, with its channel map and its alarm threshold."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Unpack

import numpy as np

from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.streams import StreamRule, threshold_over
from hvdc_jax.diagnosis import checkpoint
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.monitoring import stream_rule
from hvdc_jax.errors import InputError
from hvdc_jax.files import PathLike
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike
from hvdc_jax.formats.options import ReadKeywords
from hvdc_jax.formats.read import Recordings, read_recording, sources_of
from hvdc_jax.station.mapping import propose_map
from hvdc_jax.station.nameplate import Station

_CONFIDENCE = 0.95
_PIECE = 1.0  # Seconds. The highest scores of pieces this long count as independent.
_FORESIGHT = 10  # A tail is extended to so many times the hours seen. Further out, it is a guess.


@dataclasses.dataclass(frozen=True)
class Commissioning:
    """What `commission` found.

    Attributes:
        model: The station's model, which holds the channel map and the threshold.
        mended: The wiring faults that the map corrects, in words.
        notes: What else the user should know.
        cannot_tell: What the recordings could not have shown.
        recordings: Their count.
        hours: Of healthy running in them, in which an alarm could have been raised.
        highest_score: In those hours.
        shipped_threshold: That of the station's model before.
    """

    model: Model
    mended: tuple[str, ...]
    notes: tuple[str, ...]
    cannot_tell: tuple[str, ...]
    recordings: int
    hours: float
    highest_score: float
    shipped_threshold: float

    @property
    def channel_map(self) -> ChannelMap:
        """How the model reads this recorder's files."""
        return self.model.channel_map

    @property
    def threshold(self) -> float:
        """The score above which the model raises an alarm."""
        return stream_rule(self.model, "Commissioning").threshold

    @property
    def false_alarms_per_hour(self) -> float:
        """The upper 95 % bound that hours without an alarm give, for running like that recorded: the rule of three."""
        return -math.log(1 - _CONFIDENCE) / self.hours

    def to_dict(self) -> dict[str, object]:
        """All but the model, as plain values."""
        figures = "recordings", "hours", "highest_score", "shipped_threshold", "threshold", "false_alarms_per_hour"
        return {
            **{name: getattr(self, name) for name in figures},
            **{name: list(getattr(self, name)) for name in ("mended", "notes", "cannot_tell")},
            "channel_map": [dataclasses.asdict(rule) for rule in self.channel_map.rules],
        }


class _Watch(NamedTuple):
    """What the model made of one healthy recording."""

    peaks: list[float]  # The highest score of each piece.
    hours: float
    doubt: str  # Why `diagnose` does not call it healthy, if it does not.


def commission(
    station: Station | PathLike,
    recordings: Recordings,
    out: PathLike | None = None,
    *,
    channel_map: ChannelMapLike = None,
    operation: str | None = None,
    overwrite: bool = False,
    **reading: Unpack[ReadKeywords],
) -> Commissioning:
    """Checks a station's wiring and nameplate on healthy recordings, and makes its model.

    Args:
        station: A nameplate, its file, or an example's name.
        recordings: Of one recorder, under load: files, folders or `Recording`s. Files are read twice, one at a time.
        out: The model folder to write, if any.
        channel_map: What is known of the channels already. It is checked and mended as their names are.
        operation: "inverter" or "rectifier", if the converter was that throughout. It settles the sensors' polarity.
        overwrite: Replace the model in `out`.
        **reading: As for `read_recording`.
    """
    if out is not None:
        checkpoint.check_target(out, overwrite)
    station = station if isinstance(station, Station) else Station.load(station)
    sources, given = sources_of(recordings), ChannelMap.of(channel_map, reading.get("encoding"))
    found = propose_map(station, _each(sources, reading), given, operation)
    model = dataclasses.replace(station.model(), channel_map=ChannelMap(found.rules))
    rule = stream_rule(model, "Commissioning")
    watches = []
    for recording in _each(sources, reading):
        watches.append(_watch(model, rule, recording))
        del recording  # Before the next is read.
    peaks, hours = [peak for one in watches for peak in one.peaks], sum(one.hours for one in watches)
    model = dataclasses.replace(model, rule=dataclasses.replace(rule, threshold=alarm_threshold(rule, peaks, hours)))
    if out is not None:
        model.save(out, overwrite)
    notes = found.notes + _doubts([one.doubt for one in watches])
    return Commissioning(model, found.mended, notes, found.cannot_tell, len(sources), hours, max(peaks), rule.threshold)


def alarm_threshold(rule: StreamRule, peaks: Sequence[float], hours: float) -> float:
    """It rises where healthy scores come near the rule's own. It falls only once its `alarm_hours` have been seen."""
    own = threshold_over(peaks, hours, min(rule.alarm_hours, _FORESIGHT * hours))
    return max(own, rule.threshold) if hours < rule.alarm_hours else own


def _each(sources: Sequence[Recording | str], reading: ReadKeywords) -> Iterator[Recording]:
    return (source if isinstance(source, Recording) else read_recording(source, **reading) for source in sources)


def _watch(model: Model, rule: StreamRule, recording: Recording) -> _Watch:
    """Refuses a recording that is not healthy."""
    origin, signals = rule.converted(model, recording, model.channel_map)
    framing, frames = rule.framing(model), rule.scan(model, signals)

    def refusal(frame: np.intp, cause: str, remedy: str = "Leave it out") -> InputError:
        time = origin + framing.ends(int(frame)) / model.sample_rate
        return InputError(f"{recording.source} is not healthy: at {time:.3f} s {cause}. {remedy}.")

    gaps, ends = np.cumsum(np.r_[0, np.isnan(signals).any(axis=1)]), framing.ends(np.arange(len(frames.flag))) + 1
    is_whole = gaps[ends] == gaps[np.maximum(ends - framing.reach - framing.lead, 0)]
    is_sound = is_whole & (frames.flag == 0)
    is_void = is_whole & np.array([flag.voids for flag in framing.flags])[frames.flag]
    is_alarm = rule.alarms(frames.score, frames.lasting) & is_whole[:, None]
    if is_void.any():
        cause = framing.flags[frames.flag[is_void.argmax()]].reason
        raise refusal(is_void.argmax(), cause, "Check the sensors, and give only recordings of one wiring")
    if is_alarm.any():
        frame, site = np.argwhere(is_alarm)[0]
        raise refusal(frame, f"it raises an alarm for {framing.sites[site]}", "Look into that, or leave it out")
    if is_sound.mean() < 0.5:
        frame = is_sound.argmin()
        raise refusal(frame, framing.flags[frames.flag[frame]].reason if is_whole[frame] else "values are missing")
    if objection := rule.remarks(model, signals).objection:
        raise InputError(f"{recording.source}: {objection}.")

    scores, frame_rate = frames.score[is_sound].max(axis=1), model.sample_rate / framing.hop
    pieces = np.array_split(scores, max(round(len(scores) / frame_rate / _PIECE), 1))
    last = rule.decide(model, signals[-round(_PIECE * model.sample_rate) :])
    doubt = last.reason or "it finds a weak fault, which raises no alarm" * bool(last.findings)
    hours = len(scores) / frame_rate / 3600
    return _Watch([float(piece.max()) for piece in pieces], hours, doubt and f"{recording.source}: {doubt}")


def _doubts(doubts: Sequence[str]) -> tuple[str, ...]:
    found = list(filter(None, doubts))
    opening = f"`diagnose` does not call the end of {len(found)} of the {len(doubts)} recordings normal, as in"
    return (f"{opening} {found[0]}.",) if found else ()
