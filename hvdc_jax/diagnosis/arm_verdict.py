"""The verdict of a causal model, which reads a recording frame by frame and need not cut it into windows."""

import numpy as np

from hvdc_jax.data.channel_map import ChannelMapLike
from hvdc_jax.data.mmc_names import ARMS
from hvdc_jax.data.recording import Recording
from hvdc_jax.diagnosis import frames as framing
from hvdc_jax.diagnosis import submodule
from hvdc_jax.diagnosis.calibration import probabilities
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.verdict import Verdict, converted, ranked_verdict
from hvdc_jax.models.arm_net import NO_ARM, Doubt, Frames
from hvdc_jax.training.arm_details import fault_details

_AFTER_ALARM = 0.04  # Seconds that still count. What follows is the fault's aftermath.
_EARLY = 0.002  # Seconds that the onset may lie before its estimate, and still leave the capacitors' levels sound.
_SENSOR_DOUBTS = (Doubt.LOST_SENSOR, Doubt.MISFIT)


def diagnose(model: Model, recording: Recording, channel_map: ChannelMapLike) -> Verdict:
    """A fault stands even if the converter then trips. "Healthy" needs every frame to be sound."""
    envelope, network, threshold = model.require_calibrated(), model.network, framing.threshold_of(model)
    hop, reach = framing.sizes(model)
    origin, currents = converted(model, recording, channel_map, *framing.currents_of(model), least=reach + 1)
    frames = framing.scan(model, currents)
    alarms = np.flatnonzero(framing.strength(frames) > threshold)
    if alarms.size:
        frames = Frames(*(part[: alarms[0] + round(_AFTER_ALARM / network.frame_time)] for part in frames))
    times, doubt = origin + network.frame_times(len(frames.doubt)), np.asarray(frames.doubt)
    doubted = np.flatnonzero(np.isin(doubt, _SENSOR_DOUBTS) if alarms.size else doubt)
    if doubted.size and not alarms.size and not np.isin(doubt, _SENSOR_DOUBTS).all():
        doubted = np.flatnonzero(doubt == doubt.max())
    sound = np.flatnonzero(doubt == Doubt.NONE)

    # The window to show ends with the frames that decided.
    deciding = doubted[0] if doubted.size else alarms[0] if alarms.size else framing.strength(frames).argmax()
    end = min(max(reach + deciding * hop + model.samples // 2, model.samples), len(currents))
    start = max(end - model.samples, 0)
    window = np.tile(envelope.centre.astype(np.float32), (end - start, 1))
    window[:, list(network.currents)] = currents[start:end]
    shown = window, origin + start / model.sample_rate
    if doubted.size:
        objection = envelope.objection(window, model.channels) if doubt[deciding] in _SENSOR_DOUBTS else None
        # The envelope can often name the sensor.
        reason = objection.reason if objection and objection.sensor else framing.REASONS[Doubt(doubt[deciding])]
        span = times[deciding] - (reach - 1) / model.sample_rate, times[deciding]
        return ranked_verdict(model, None, reason, span, shown, {})

    frames, times = Frames(*(part[sound] for part in frames)), times[sound]
    by_arm = np.logaddexp.reduce(frames.evidence, axis=(0, 2)) - np.log(len(sound)) + model.variables["params"]["prior"]
    chances = probabilities(np.r_[by_arm, 0][list(network.arms)], model.temperature)
    arm, span, details = network.arms[chances.argmax()], (origin, times[-1]), {}
    if arm != NO_ARM:
        details = fault_details(network, frames, times, arm, threshold)
        seen_at = origin + (reach - 1 + deciding * hop) / model.sample_rate
        span = seen_at - (reach - 1) / model.sample_rate, times[-1]
        if (voltages := submodule.capacitor_voltages(recording, channel_map, arm, model.sample_rate)) is not None:
            current = currents[:, arm - len(ARMS)] / framing.unit_of(model)
            onset = details.get("onset", seen_at) - _EARLY - origin
            details |= submodule.faulty_submodule(voltages, current, model.sample_rate, onset, details.get("switch"))
    return ranked_verdict(model, chances, "", span, shown, details)
