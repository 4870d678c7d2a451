"""How an `arm_net` model decides: the stream rule on six arms, with the checks that an MMC's physics allow."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS, SWITCHES
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.rule import Answer, Decision, Trained, verdict_of
from hvdc_jax.decision.streams import LEAST_DETECTION, SOUND, Flag, Framing, Remarks, StreamRule
from hvdc_jax.decision.verdict import OPEN_SWITCH, UNKNOWN, Verdict
from hvdc_jax.events.story import Story
from hvdc_jax.events.terminal import Terminal
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.methods.arm_net import outside
from hvdc_jax.methods.arm_net.checks import RECORD_VOLTAGES, Converter, Inspection
from hvdc_jax.methods.arm_net.coverage import Coverage
from hvdc_jax.models.arm_net import ArmNet
from hvdc_jax.models.arm_sensors import Quality
from hvdc_jax.valve.alarms import ValveAlarms
from hvdc_jax.valve.channels import ValveChannels
from hvdc_jax.valve.verdicts import Examination
from hvdc_jax.valve.watch import Watch

_KILO = 1e3
_NOT_IN_KILOAMPERES = 15.0  # Times the rated current. No converter carries that for long.
_LOAD_MARGIN = 0.5  # Of the lowest load in training, down to which a model without coverage is trusted.
_MOST_CONFIDENCE = 0.999
_FLAGS = {
    Quality.SOUND: SOUND,
    Quality.LOST_SENSOR: Flag("a current sensor reads flat, and the other eight stand in for it", False, True),
    Quality.MISFIT: Flag(
        "the nine currents break Kirchhoff's law; a sensor may be dead, reversed, swapped or out of scale", True, True
    ),
    Quality.NEAR_ZERO: Flag(
        "all currents are near zero: the converter is idle, blocked or de-energised, or units are wrong", True, False
    ),
    Quality.TOO_LARGE: Flag("the currents are far above any load: a DC fault, or the units are wrong", True, False),
    Quality.NO_SIGNAL: Flag("every current reads flat, or is missing", True, False),
}


@dataclasses.dataclass(frozen=True)
class ArmRule(StreamRule):
    """Its sites are the six arms. By symmetry the network also finds faults in an arm that had no class in training.

    Attributes:
        converter: What the model was made for.
        coverage: Its detection rates by size, load, length and channels, if they were measured.
    """

    converter: Converter = dataclasses.field(default_factory=Converter)
    coverage: Coverage = dataclasses.field(default_factory=Coverage)

    kind = OPEN_SWITCH
    least_rate_share = 0.65  # So 4 kHz does for 100 samples a cycle at 60 Hz.

    def framing(self, model: Trained) -> Framing:
        network, step = _network(model), model.decimation
        labels = dict(enumerate(ARM_LABELS)) | dict(zip(network.arms, model.classes.tolist(), strict=True))
        return Framing(
            hop=network.stride * step,
            reach=network.reach * step,
            lead=(network.cycle + (self.lasting_frames - 1) * network.stride) * step,
            columns=network.currents,
            sites=tuple(labels[arm] for arm in range(len(ARMS))),
            variants=SWITCHES if network.knows_switch else ("",) * len(SWITCHES),
            flags=tuple(_FLAGS.values()),
        )

    def frames(self, model: Trained, signals: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """A missing value counts as a lost sensor's reading."""
        network = _network(model)
        channels = self.framing(model).widened(jnp.where(jnp.isfinite(signals), signals, 0), len(model.channels))
        currents = model.scaled(channels[None])[..., np.array(network.currents)]
        frames = network.bind(model.variables["network"]).frames_after(currents, self.lasting_frames - 1)
        return frames.evidence[0], frames.alarm[0], frames.quality[0]

    def columns_in(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> tuple[int, ...]:
        """The six arm currents will do. AC currents that the map names must be there."""
        columns = _network(model).currents
        ac = [model.channels[k] for k in columns[: -len(ARMS)]]
        is_named = any(channel_map.sources(name) != [name] for name in ac)
        return columns if is_named or len(channel_map.pick(recording, ac)) == len(ac) else columns[-len(ARMS) :]

    def completed(self, values: np.ndarray) -> np.ndarray:
        if values.shape[1:] != (len(ARMS),):
            return values
        upper, lower = np.split(values, 2, axis=1)
        return np.hstack([upper - lower, values])

    def remarks(self, model: Trained, signals: np.ndarray) -> Remarks:
        return self._inspection(model, signals).remarks()._replace(caveat=self.converter.too_large(self.coverage))

    def healthy_if_earned(self, model: Trained, signals: np.ndarray, answer: Answer) -> Decision:
        """Healthy currents differ too much with load and disturbances for likeness to tell."""
        reason = self._blind_spot(model, self._inspection(model, signals))
        return Decision(answer, reason=reason)

    def diagnose(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> Verdict:
        origin, signals = self.converted(model, recording, channel_map)
        notes, rule, scale = [], self, 1.0
        if self._is_in_amperes(model, recording, channel_map, signals):
            signals, scale = signals / _KILO, _KILO
            notes.append("the currents have no unit, and are far too large for kA, so they are taken for amperes")
        arms = [model.channels[k] for k in _network(model).currents[-len(ARMS) :]]
        story = self._story(model, recording, channel_map, signals, scale)
        channels, valve = ValveChannels.of(recording, channel_map), None
        if channels.shows_anything:
            # The charge balance holds through a trip. The networks know a running converter only.
            part = recording if channels.has_command.any() else story.while_running(recording)
            valve = Examination.of(
                part, channel_map, arms, channels, _network(model).frequency, self.converter.submodules
            )
        if valve and (seen := valve.watch.submodules) > self.converter.submodules:
            rule = dataclasses.replace(self, converter=dataclasses.replace(self.converter, submodules=seen))
            if self.converter.submodules:
                notes.append(
                    f"the recording names {seen} sub-modules in an arm, and the station {self.converter.submodules}"
                )
        verdict = verdict_of(model, rule.decide(model, signals), signals, origin, self.kind)
        inspection = rule._inspection(model, signals)
        verdict = dataclasses.replace(
            verdict,
            reason=_with_sensor_named(model, verdict),
            findings=tuple(
                dataclasses.replace(one, details={"arm": str(one.label).lower(), **one.details})
                for one in verdict.findings
            ),
            notes=tuple(filter(None, [inspection.remarks().correction, *notes])),
        )
        if valve:
            verdict = rule._with_valve(model, verdict, inspection, valve)
        not_checked = tuple(rule._not_checked(model, inspection, verdict, valve))
        verdict = dataclasses.replace(verdict, not_checked=not_checked, station=self.converter.name)
        caveat = "" if valve else rule.converter.too_large(self.coverage)
        return outside.with_events(rule, model, verdict, story, signals, origin, caveat)

    def further_channels(self, recording: Recording, channel_map: ChannelMap) -> tuple[list[str], list[str]]:
        channels = ValveChannels.of(recording, channel_map)
        return (list(channels.names), channels.units(recording, channel_map)) if channels.shows_anything else ([], [])

    def companion(self, model: Trained, channels: Sequence[str], sample_rate: float) -> ValveAlarms | None:
        if not channels:
            return None
        watch = Watch.of(
            ValveChannels(tuple(channels)), sample_rate, _network(model).frequency, self.converter.submodules
        )
        return ValveAlarms(watch, sample_rate, self.framing(model).sites, self.converter.too_large(self.coverage))

    def _with_valve(self, model: Trained, verdict: Verdict, inspection: Inspection, valve: Examination) -> Verdict:
        """The valve's findings stand whatever the currents say, and its charge balance can clear what they cannot."""
        is_large = bool(self.converter.too_large(self.coverage))
        is_blind = verdict.reason == self._blind_spot(model, inspection) != ""
        if findings := valve.joined(verdict.findings, self.framing(model).sites, is_large):
            doubt = [f"of the currents: {verdict.reason}"] * (not verdict.known and not is_blind)
            return dataclasses.replace(verdict.with_findings(findings), notes=(*verdict.notes, *doubt))
        if not is_blind and not verdict.findings:
            return verdict
        verdict = dataclasses.replace(verdict, findings=(), details={}, runners_up=())
        share = float(valve.coverage.mean())
        if (
            share >= LEAST_DETECTION
            and model.healthy
            and (is_large or not inspection.is_too_smooth(self.converter, None))
        ):
            return dataclasses.replace(verdict, label=model.healthy, confidence=min(share, _MOST_CONFIDENCE), reason="")
        reason = (
            verdict.reason.replace(RECORD_VOLTAGES, valve.remedy) or f"nothing was found in the valve. {valve.remedy}"
        )
        return dataclasses.replace(verdict, label=UNKNOWN, confidence=0.0, reason=reason)

    def _story(
        self, model: Trained, recording: Recording, channel_map: ChannelMap, signals: np.ndarray, scale: float
    ) -> Story:
        """The events at the terminals. The file's currents are `scale` times the signals."""
        inspection, unit = self._inspection(model, signals), model.units[_network(model).currents[0]]
        rated = inspection.loads[1] if inspection.loads[1] < np.inf else 1.0  # A model without either is in per unit.
        story = Story.of(Terminal.of(recording, channel_map, inspection.frequency, scale * rated, unit))
        # A user's model may score its faults low in every frame, so only the one that ships is held to more.
        story = story._replace(power_lost=story.power_lost and bool(self.coverage.rates))
        # At another frequency, only a trip is beyond doubt.
        is_trusted = not story.findings or story.stop < np.inf or not inspection.remarks().objection
        return story if is_trusted else story._replace(findings=())

    def _inspection(self, model: Trained, signals: np.ndarray) -> Inspection:
        network, lowest, highest = _network(model), 0.0, np.inf
        if model.envelope and not self.coverage.rates:
            lowest, highest = model.envelope.levels()[:, network.currents[-len(ARMS) :]].mean(axis=1)
        loads = _LOAD_MARGIN * lowest, self.converter.rated_current or highest
        return Inspection.of(signals[:, network.currents], network.cycle * model.decimation, network.frequency, loads)

    def _blind_spot(self, model: Trained, inspection: Inspection) -> str:
        if self.detection < LEAST_DETECTION:
            return self.too_few_found
        healthy = model.envelope.healthy if model.envelope else None
        currents = None if healthy is None else healthy[:, _network(model).currents]
        reason = inspection.blind_spot(self.converter, self.coverage, currents)
        return reason and f"nothing was found, but {reason}"

    def _not_checked(
        self, model: Trained, inspection: Inspection, verdict: Verdict, valve: Examination | None
    ) -> Iterator[str]:
        is_covered = valve is not None and valve.coverage.min() >= LEAST_DETECTION
        if not verdict.findings:
            earlier = ", or a sub-module that was bypassed before the recording began"
            yield "a switch that opened in the last cycle" + earlier * (not is_covered)
        elif self._blind_spot(model, inspection) and not is_covered:
            yield "further open switches, which these currents would not surely show"
        if any(finding.submodule is None for finding in verdict.findings):
            has_voltages = valve is not None and valve.watch.channels.has_voltage.any()
            cause = "no capacitor stands out" if has_voltages else "that needs the arm's capacitor voltages"
            yield f"which sub-module it is: {cause}"
        yield from valve.not_checked() if valve else ()
        if not inspection.has_ac:
            yield "the arm current sensors against the AC currents, which were not recorded"

    def _is_in_amperes(
        self, model: Trained, recording: Recording, channel_map: ChannelMap, signals: np.ndarray
    ) -> bool:
        """Whether currents without a unit fit the station's rating in amperes, and by no means in the model's kA."""
        arms = [model.channels[k] for k in _network(model).currents[-len(ARMS) :]]
        if not self.converter.rated_current or model.units[_network(model).currents[0]] != "kA":
            return False
        level = np.median(self._inspection(model, signals).levels) / self.converter.rated_current
        return level > _NOT_IN_KILOAMPERES and not any(pick.unit for pick in channel_map.pick(recording, arms).values())


def _network(model: Trained) -> ArmNet:
    return cast(ArmNet, model.network)


def _with_sensor_named(model: Trained, verdict: Verdict) -> str:
    """The verdict's reason. Where Kirchhoff's law blames a sensor, the training records may tell which."""
    if not model.envelope or not any(flag.voids and flag.reason == verdict.reason for flag in _FLAGS.values()):
        return verdict.reason
    is_read = np.isin(range(len(model.channels)), _network(model).currents)
    signals = np.where(is_read, np.nan_to_num(verdict.signals), model.envelope.centre)
    objection = model.envelope.objection(signals, model.channels)
    return objection.reason if objection and objection.sensor else verdict.reason
