"""A causal model's frames, for nine currents of any length."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.data.dataset import Label
from hvdc_jax.data.mmc_names import ARM_LABELS, CURRENTS
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.single import ONE_THREAD
from hvdc_jax.errors import require
from hvdc_jax.models.arm_net import ArmNet, Doubt, Frames
from hvdc_jax.training.preprocessing import Preprocessing
from hvdc_jax.training.task import Variables

# Frames are always worked out in blocks of this many, counted from a stream's start. One compiled program then
# serves every length, and no rounding depends on how the samples arrived.
BLOCK = 32
_PROGRAMS: weakref.WeakKeyDictionary[Model, Callable[[np.ndarray], Frames]] = weakref.WeakKeyDictionary()
REASONS = {
    Doubt.LOST_SENSOR: "a current sensor reads flat, and the other eight stand in for it",
    Doubt.MISFIT: "the nine currents break Kirchhoff's law; a sensor may be dead, reversed, swapped or out of scale",
    Doubt.NEAR_ZERO: "all currents are near zero: the converter is idle, blocked or de-energised, or units are wrong",
    Doubt.TOO_LARGE: "the currents are far above any load: a DC fault, or the units are wrong",
    Doubt.NO_SIGNAL: "every current reads flat, or is missing",
}


def require_causal(model: Model, purpose: str) -> ArmNet:
    require(
        isinstance(model.network, ArmNet),
        f"{purpose} needs an arm_net model, and this one is {model.method.name}. Train one with --config=mmc_field.",
    )
    return model.network


def currents_of(model: Model) -> tuple[list[str], list[str]]:
    """The names and the units of the nine channels that the network reads."""
    return [model.channels[k] for k in model.network.currents], [model.units[k] for k in model.network.currents]


def sizes(model: Model) -> tuple[int, int]:
    """The model's samples from one frame to the next, and in a frame's reach."""
    decimation = model.method.preprocessing.decimation
    return model.network.stride * decimation, model.network.reach * decimation


def lead(model: Model) -> np.ndarray:
    """What stands for the cycle before a stream's first sample."""
    return np.zeros((model.network.cycle * model.method.preprocessing.decimation, len(CURRENTS)), np.float32)


def label_of(model: Model, arm: int) -> Label:
    """By symmetry the network also finds faults in an arm that training had no class for."""
    arms = model.network.arms
    return model.classes[arms.index(arm)].item() if arm in arms else ARM_LABELS[arm]


def threshold_of(model: Model) -> float:
    """The `strength` above which a frame raises an alarm."""
    return float(model.variables["params"]["threshold"])


def unit_of(model: Model) -> float:
    """The RMS of the training records' currents."""
    return float(model.variables["params"]["unit"] / np.max(model.variables["scaling"]["gain"]))


def frames_of(network: ArmNet, preprocessing: Preprocessing, variables: Variables, currents: jax.Array) -> Frames:
    """The frames of raw [time, channel] currents, after their `lead`. NaN counts as a lost sensor's reading."""
    gain = jnp.asarray(variables["scaling"]["gain"])[np.array(network.currents)]
    scaled = preprocessing.decimate(jnp.where(jnp.isfinite(currents), currents, 0)[None]) * gain
    frames: Any = network.apply({"params": variables["params"]}, scaled, method="frames_after")
    return Frames(*(part[0] for part in frames))


def scan(model: Model, currents: np.ndarray) -> Frames:
    """The whole frames of a record's [time, channel] currents, as NumPy arrays. There must be one."""
    return scan_after(model, np.concatenate([lead(model), currents]))


def scan_after(model: Model, currents: np.ndarray, first: int = 0) -> Frames:
    """The same from the `first` on, for currents that start with their lead."""
    hop, reach = sizes(model)
    reach += len(lead(model))
    count, length = (len(currents) - reach) // hop + 1, reach + (BLOCK - 1) * hop
    blocks, program = [], _program(model)
    for start in range(0, count * hop, BLOCK * hop):
        block = np.zeros((length, currents.shape[1]), np.float32)
        block[: len(currents) - start] = currents[start : start + length]
        blocks.append(program(block))
    return Frames(*(np.concatenate(parts)[first:count] for parts in zip(*blocks, strict=True)))  # type: ignore[arg-type]


def strength(frames: Frames) -> Any:
    """[frame] highest alarm score of any arm, or minus infinity where the currents can raise no alarm."""
    numerics = np if isinstance(frames.doubt, np.ndarray) else jnp
    return numerics.where(frames.doubt < Doubt.MISFIT.value, frames.alarm.max(axis=1), -np.inf)


def _program(model: Model) -> Callable[[np.ndarray], Frames]:
    """The weights are compiled in, since passing them would take as long as the work."""
    if model not in _PROGRAMS:
        parts = model.network, model.method.preprocessing, model.variables
        _PROGRAMS[model] = jax.jit(functools.partial(frames_of, *parts), compiler_options=ONE_THREAD)
    return _PROGRAMS[model]
