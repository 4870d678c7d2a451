"""How an `arm_net` model decides: the stream rule on six arms, with the checks that an MMC's physics allow."""

import dataclasses
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS, SWITCHES
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.rule import Answer, Decision, Trained, converted, verdict_of
from hvdc_jax.decision.streams import SOUND, Flag, Framing, StreamRule
from hvdc_jax.decision.verdict import Finding, Verdict
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.methods.arm_net import submodule
from hvdc_jax.methods.arm_net.targets import arm_of
from hvdc_jax.models.arm_net import ArmNet
from hvdc_jax.models.arm_sensors import Quality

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
    """Its sites are the six arms. By symmetry the network also finds faults in an arm that had no class in training."""

    kind = "open_switch"

    def framing(self, model: Trained) -> Framing:
        network, step = _network(model), model.decimation
        labels = dict(enumerate(ARM_LABELS)) | dict(zip(network.arms, model.classes.tolist(), strict=True))
        return Framing(
            hop=network.stride * step,
            reach=network.reach * step,
            lead=network.cycle * step,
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
        frames = network.bind(model.variables["network"]).frames_after(currents)
        return frames.evidence[0], frames.alarm[0], frames.quality[0]

    def healthy_if_earned(self, model: Trained, signals: np.ndarray, answer: Answer) -> Decision:
        """Healthy currents differ too much with load and disturbances for likeness to tell."""
        return Decision(answer)

    def diagnose(self, model: Trained, recording: Recording, channel_map: ChannelMap) -> Verdict:
        framing = self.framing(model)
        origin, currents = converted(model, recording, channel_map, framing.columns, self.shortest(model))
        signals = framing.widened(currents, len(model.channels))
        verdict = verdict_of(model, self.decide(model, signals), signals, origin, self.kind)
        if not verdict.known:
            return _with_sensor_named(model, verdict)

        def with_submodule(finding: Finding) -> Finding:
            arm = cast(int, arm_of(finding.label))
            voltages = submodule.capacitor_voltages(recording, channel_map, arm, model.sample_rate)
            if voltages is None:
                return finding
            current = currents[:, arm - len(ARMS)] / unit_of(model)
            told = submodule.faulty_submodule(
                voltages, current, model.sample_rate, finding.time - origin, finding.switch
            )
            return dataclasses.replace(finding, details={**finding.details, **told})

        findings = [with_submodule(finding) for finding in verdict.findings]
        return dataclasses.replace(
            verdict,
            details=findings[0].details if findings else {},
            findings=tuple(
                dataclasses.replace(one, details={"arm": str(one.label).lower(), **one.details}) for one in findings
            ),
        )


def unit_of(model: Trained) -> float:
    """The RMS of the training records' currents."""
    return float(model.variables["network"]["params"]["unit"] / np.max(model.variables["scaling"]["gain"]))


def _network(model: Trained) -> ArmNet:
    return cast(ArmNet, model.network)


def _with_sensor_named(model: Trained, verdict: Verdict) -> Verdict:
    """Kirchhoff's law tells that a sensor is at fault, and the likeness to the training records may tell which."""
    if not model.envelope or not any(flag.voids and flag.reason == verdict.reason for flag in _FLAGS.values()):
        return verdict
    is_read = np.isin(range(len(model.channels)), _network(model).currents)
    objection = model.envelope.objection(np.where(is_read, verdict.signals, model.envelope.centre), model.channels)
    return dataclasses.replace(verdict, reason=objection.reason) if objection and objection.sensor else verdict
