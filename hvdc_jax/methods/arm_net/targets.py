"""What `arm_net` learns and tells beside the arm: the open switch and the onset."""

import dataclasses
import functools
import itertools
from typing import cast

import flax.linen as nn
import jax
import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset, Label
from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS, SWITCHES, fault_column
from hvdc_jax.errors import listed, require
from hvdc_jax.models.arm_net import ArmFrames, ArmNet
from hvdc_jax.models.arm_sensors import Quality
from hvdc_jax.training.method import Target
from hvdc_jax.trees import Variables


@dataclasses.dataclass(frozen=True)
class OpenSwitches:
    """The further targets of `arm_net`."""

    declared: tuple[Target, ...] = (Target("switch"), Target("onset", "s", is_time=True))

    def facts(self, data: Dataset) -> dict[str, np.ndarray]:
        """[record, arm] facts. Times are in seconds from the record's start, and `switch` is 0, 1 or NaN."""
        by_arm = faults_in(data).groupby(["record", "arm"])
        # An arm with two open switches shows from the first on. If they differ, either is right.
        merged = by_arm.min().assign(shown_until=by_arm["shown_until"].max(), is_faulty=1.0)
        merged["switch"] = merged["switch"].where(merged["switch"] == by_arm["switch"].max())
        merged = merged.reindex(pd.MultiIndex.from_product([range(len(data)), range(len(ARMS))]))
        sound = {"is_faulty": 0.0, "hidden_until": np.inf, "shown_from": np.inf, "shown_until": np.inf}
        return {str(name): fact.to_numpy().reshape(len(data), -1) for name, fact in merged.fillna(sound).items()}

    def details(
        self, network: nn.Module, variables: Variables, inputs: jax.Array, labels: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The switch and the onset in each label's arm. What training never showed is left out."""
        arm_net = cast(ArmNet, network)
        frames = jax.device_get(_frames(arm_net, variables, inputs))
        switches, onsets = np.full(len(labels), None), np.full(len(labels), np.nan)
        for record, arm in enumerate(map(arm_of, labels.tolist())):
            if arm is not None:
                switches[record], onsets[record] = _switch_and_onset(arm_net, frames, record, arm)
        # The age's weights start at zero, and stay there unless a training record had an onset.
        knows_onset = arm_net.knows_onset and np.any(variables["params"]["head"]["kernel"][:, -1])
        told = {"switch": (switches, arm_net.knows_switch), "onset": (onsets, knows_onset)}
        return {name: column for name, (column, is_known) in told.items() if is_known}


def arm_of(label: Label) -> int | None:
    """The index of the arm that a label names, in any letter case."""
    name = str(label).lower()
    return ARM_LABELS.index(name) if name in ARM_LABELS else None


def faults_in(data: Dataset) -> pd.DataFrame:
    """A row for each open switch: the label's, then those of the `meta` columns `arm_2`, `arm_3` and so on."""
    further = itertools.takewhile(lambda number: fault_column("arm", number) in data.meta, itertools.count(2))
    arms = {1: pd.Series(data.labels)} | {number: data.meta[fault_column("arm", number)] for number in further}
    faults = pd.concat(
        _faults(data, number).assign(arm=labels.map(arm_of).astype(float)) for number, labels in arms.items()
    )
    return faults.dropna(subset="arm").astype({"arm": int}).reset_index(names="record")


def _faults(data: Dataset, number: int) -> pd.DataFrame:
    """What `meta` tells of each record's fault of this number. Any column may be missing or empty."""

    def column(name: str) -> pd.Series:
        return data.meta.get(fault_column(name, number), pd.Series(np.nan, data.meta.index)).replace("", np.nan)

    def seconds(name: str) -> pd.Series:
        values = pd.to_numeric(column(name), errors="coerce").astype(float)
        wrong = column(name)[column(name).notna() & ~(values <= data.signals.shape[1] / data.sample_rate)]
        require(wrong.empty, f"{name} must be in seconds from a record's start, and within it, not {listed(wrong)}.")
        return values

    switch = column("switch").dropna().astype(str).str.strip().str.upper()
    require(
        number > 1 or switch.isin(SWITCHES).any() or switch.isin(["NONE"]).all(),
        f"The column switch must hold {' or '.join(SWITCHES)}, not {listed(switch.unique())}.",
    )
    onset, exposure = seconds("onset"), seconds("first_exposure")
    return pd.DataFrame(
        {
            "switch": switch.map({name: index for index, name in enumerate(SWITCHES)}).astype(float),
            "onset": onset,
            # Where exposures are given, a fault without one never showed.
            "hidden_until": exposure.fillna(np.inf) if exposure.notna().any() else onset.fillna(-np.inf),
            "shown_from": exposure.fillna(np.inf),
            "shown_until": seconds("bypass").fillna(np.inf),
        }
    )


def _switch_and_onset(network: ArmNet, frames: ArmFrames, record: int, arm: int) -> tuple[str, float]:
    evidence, alarm, age = (np.asarray(part)[record, :, arm] for part in frames[:3])
    is_sound = np.asarray(frames.quality)[record] < Quality.MISFIT
    counted = np.flatnonzero(is_sound | ~is_sound.any())
    evidence, alarm, age, times = (part[counted] for part in (evidence, alarm, age, network.frame_times(len(age))))
    # The fault shows from where the score last rose past zero, before it first reached half of its peak.
    first = int(np.argmax(alarm >= min(alarm.max(), alarm.max() / 2)))
    first = int(np.flatnonzero(alarm[:first] <= 0).max(initial=-1)) + 1
    since = max(float(age[first]), 0) * network.frame_time
    # A fault that shows in the very first frame may be of any age.
    onset = round(float(times[first]) - since, 6) if first or alarm[0] <= 0 else np.nan
    return SWITCHES[int(np.logaddexp.reduce(evidence).argmax())], onset


@functools.partial(jax.jit, static_argnums=0)
def _frames(network: ArmNet, variables: Variables, inputs: jax.Array) -> ArmFrames:
    return network.bind(variables).frames(inputs[..., np.array(network.currents)])
