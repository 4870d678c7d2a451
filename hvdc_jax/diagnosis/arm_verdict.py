"""The verdict of a causal model, which reads a recording frame by frame and need not cut it into windows."""

import numpy as np

from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS
from hvdc_jax.data.recording import Recording
from hvdc_jax.diagnosis import frames as framing
from hvdc_jax.diagnosis import submodule
from hvdc_jax.diagnosis.calibration import probabilities
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.verdict import Verdict, converted, ranked_verdict
from hvdc_jax.formats.channel_map import ChannelMapLike
from hvdc_jax.models.arm_net import NO_ARM, Doubt, Frames
from hvdc_jax.training.arm_details import fault_details

_AFTER_ALARM = 0.04  # Seconds that still count. What follows is the fault's aftermath.
_EARLY = 0.002  # Seconds that the onset may lie before its estimate, and still leave the capacitors' levels sound.
# Short of an alarm, a fault needs more evidence where healthy currents mislead more often: this much in log-odds
# for each e-fold of length over the training records', and for each unit of current that changes within a cycle.
_LENGTH_CAUTION, _UPHEAVAL_CAUTION = 3.0, 8.0
_SENSOR_DOUBTS = (Doubt.LOST_SENSOR, Doubt.MISFIT)


def diagnose(model: Model, recording: Recording, channel_map: ChannelMapLike) -> Verdict:
    """A fault stands even if the converter then trips. "Healthy" needs every frame to be sound."""
    envelope, network, threshold = model.require_calibrated(), model.network, framing.threshold_of(model)
    hop, reach = framing.sizes(model)
    origin, currents = converted(model, recording, channel_map, *framing.currents_of(model), least=reach + 1)
    frames = framing.scan(model, currents)
    times, strength = origin + network.frame_times(len(frames.doubt)), framing.strength(frames)
    usual = (model.samples - reach) // hop + 1  # The frames of a training record.
    if has_alarm := strength.max() > threshold:
        deciding = int(np.argmax(strength > threshold))
        counted = np.arange(
            max(deciding - usual, 0), min(deciding + round(_AFTER_ALARM / network.frame_time), len(times))
        )
    else:
        deciding, counted = int(strength.argmax()), np.arange(len(times))
    doubts = np.asarray(frames.doubt)[counted]
    objections = np.where(np.isin(doubts, _SENSOR_DOUBTS) | (not has_alarm), doubts, Doubt.NONE)
    doubt = Doubt(objections.max())
    deciding = counted[objections.argmax()] if doubt else deciding

    end = min(max(reach + deciding * hop + model.samples // 2, model.samples), len(currents))
    start = max(end - model.samples, 0)
    window = np.tile(envelope.centre.astype(np.float32), (end - start, 1))
    window[:, list(network.currents)] = currents[start:end]
    shown, seen_from = (window, origin + start / model.sample_rate), origin + deciding * hop / model.sample_rate
    if doubt:
        named = (
            envelope.objection(window, model.channels) if doubt in _SENSOR_DOUBTS else None
        )  # It can name the sensor.
        reason = named.reason if named and named.sensor else framing.REASONS[doubt]
        return ranked_verdict(model, None, reason, (seen_from, times[deciding]), shown, {})

    sound = counted[doubts == Doubt.NONE]
    frames, span = Frames(*(part[sound] for part in frames)), (seen_from, times[sound[-1]])
    by_arm = np.logaddexp.reduce(frames.evidence, axis=(0, 2)) - np.log(len(sound)) + model.variables["params"]["prior"]
    logits = np.r_[by_arm, 0 if has_alarm else _caution(model, currents, len(sound) / usual)]
    arm = int(logits.argmax())
    if arm not in network.arms:
        reason = f"it looks {'healthy' if arm == NO_ARM else f'like {ARM_LABELS[arm]}'}, which is not among the classes"
        return ranked_verdict(model, None, reason, span, shown, {})
    chances = probabilities(logits[list(network.arms)], model.temperature)
    if arm == NO_ARM:
        return ranked_verdict(model, chances, "", (origin, times[-1]), shown, {})
    details = fault_details(network, frames, times[sound], arm, threshold)
    if (voltages := submodule.capacitor_voltages(recording, channel_map, arm, model.sample_rate)) is not None:
        current = currents[:, arm - len(ARMS)] / framing.unit_of(model)
        onset = details.get("onset", times[deciding]) - _EARLY - origin
        details |= submodule.faulty_submodule(voltages, current, model.sample_rate, onset, details.get("switch"))
    return ranked_verdict(model, chances, "", span, shown, details)


def _caution(model: Model, currents: np.ndarray, length: float) -> float:
    """The log-odds that "healthy" starts with. `length` is in training records."""
    cycle, upheaval = len(framing.lead(model)), 0.0
    squares = np.cumsum(np.mean((currents[cycle:] - currents[:-cycle]) ** 2, axis=1), dtype=float)
    if len(squares) > (half := cycle // 2):
        upheaval = np.sqrt((squares[half:] - squares[:-half]).max() / half) / framing.unit_of(model)
    return _LENGTH_CAUTION * max(np.log(length), 0) + _UPHEAVAL_CAUTION * upheaval
