"""What `arm_net`'s frames tell beside the arm: the open switch and the onset."""

import functools
from typing import Any

import jax
import numpy as np

from hvdc_jax.data.mmc_names import ARM_LABELS, SWITCHES
from hvdc_jax.models.arm_net import ArmNet, Frames
from hvdc_jax.training.task import Variables

_ONSET_FRAMES = 5  # From the alarm on. Their estimates' median is the onset.


def details(network: ArmNet, variables: Variables, inputs: np.ndarray, labels: np.ndarray) -> dict[str, list[Any]]:
    """The method's `details`."""
    frames = jax.device_get(_frames(network, variables, inputs[..., list(network.currents)]))
    times, threshold = network.frame_times(frames.age.shape[1]), float(variables["params"]["threshold"])
    arms = {label: arm for arm, label in enumerate(ARM_LABELS)}
    rows = [
        {} if arm is None else fault_details(network, Frames(*(part[k] for part in frames)), times, arm, threshold)
        for k, arm in enumerate(arms.get(str(label).lower()) for label in labels)
    ]
    return {name: [row.get(name) for row in rows] for name in ("switch", "onset")}


def fault_details(network: ArmNet, frames: Frames, times: np.ndarray, arm: int, threshold: float) -> dict[str, Any]:
    """From one record's frames, which end at these times. What training never showed is left out."""
    evidence = np.asarray(frames.evidence)[:, arm]
    strength = np.asarray(frames.alarm)[:, arm]
    first = int(np.argmax(strength >= min(strength.max(), threshold)))
    onsets = (times - np.asarray(frames.age)[:, arm] * network.frame_time)[first : first + _ONSET_FRAMES]
    told: dict[str, Any] = {}
    if network.knows_switch:
        told["switch"] = SWITCHES[int(np.logaddexp.reduce(evidence).argmax())]
    if network.knows_onset:
        told["onset"] = round(float(min(np.median(onsets), times[first])), 6)
    return told


@functools.partial(jax.jit, static_argnums=0)
def _frames(network: ArmNet, variables: Variables, currents: jax.Array) -> Any:
    return network.apply(variables, currents, method="frames")
