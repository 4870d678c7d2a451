"""How `arm_net` reads a data set: its channels and classes by name, and the facts in `meta`."""

from typing import Any

import numpy as np
import pandas as pd

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import ARM_LABELS, CURRENTS, SWITCHES
from hvdc_jax.errors import listed, require
from hvdc_jax.models.arm_net import NO_ARM, misfit_of
from hvdc_jax.training.method import Method

_WORKING_RATE = 5000.0  # Hz. Faster records are averaged down to about this.
_FRAME_TIME = 1e-3


def adapt(method: Method, data: Dataset) -> Method:
    """Finds the nine currents and each class's arm by name, and sizes the frames."""
    names = [name.lower() for name in data.channels]
    missing = [name for name in CURRENTS if names.count(name.lower()) != 1]
    require(
        not missing,
        f"{method.name} needs an MMC's nine currents, and the data lack {listed(missing, 9)}. Give the channels"
        " those names with a channel map, or choose another method.",
    )
    currents = tuple(names.index(name.lower()) for name in CURRENTS)
    require(len({data.units[k] for k in currents}) == 1, f"{method.name} needs the nine currents in one unit.")
    arm_of: dict[Any, int] = {label: arm for arm, label in enumerate(ARM_LABELS)}
    arms = [NO_ARM if label == data.healthy else arm_of.get(str(label).lower()) for label in data.classes.tolist()]
    strangers = [repr(label) for label, arm in zip(data.classes.tolist(), arms, strict=True) if arm is None]
    require(
        not strangers,
        f"{method.name} takes the healthy label and {', '.join(sorted(ARM_LABELS))}, but not {listed(strangers)}.",
    )
    require(not method.preprocessing.window, f"{method.name} takes whole records. Leave its window at 0.")
    decimation = max(int(data.sample_rate / _WORKING_RATE + 0.02), 1)
    stride = max(round(_FRAME_TIME * data.sample_rate / decimation), 1)
    return method.configured(
        {
            "currents": currents,
            "arms": arms,
            "decimation": decimation,
            "stride": stride,
            "frame_time": stride * decimation / data.sample_rate,
            "knows_switch": "switch" in data.meta,
            "knows_onset": "onset" in data.meta,
        }
    )


def facts(data: Dataset) -> dict[str, np.ndarray]:
    """What `meta` tells of each fault, in seconds from the record's start. Any of it may be missing."""

    def seconds(name: str, otherwise: Any) -> np.ndarray:
        column = data.meta.get(name, pd.Series(np.nan, data.meta.index)).replace("", np.nan)
        values = pd.to_numeric(column, errors="coerce").to_numpy(float)
        wrong = column[column.notna() & ~(values <= data.signals.shape[1] / data.sample_rate)]
        require(wrong.empty, f"{name} must be in seconds from a record's start, and within it, not {listed(wrong)}.")
        return np.where(np.isnan(values), otherwise, values)

    _require_kirchhoff(data)
    switch = data.meta.get("switch", pd.Series("", data.meta.index)).astype(str).str.strip().str.upper()
    is_known = switch.isin(SWITCHES)
    require(
        "switch" not in data.meta or is_known.any(),
        f"The column switch must hold {' or '.join(SWITCHES)}, not {listed(data.meta.get('switch', switch).unique())}.",
    )
    onset = seconds("onset", np.nan)
    # Where exposures are given, a fault without one never showed.
    hidden_until = np.inf if "first_exposure" in data.meta else np.nan_to_num(onset, nan=-np.inf)
    return {
        "switch": np.where(is_known, switch == SWITCHES[1], np.nan),
        "onset": onset,
        "hidden_until": seconds("first_exposure", hidden_until),
        "shown_from": seconds("first_exposure", np.inf),
        "shown_until": seconds("bypass", np.inf),
    }


def _require_kirchhoff(data: Dataset) -> None:
    """The network takes the nine currents for five, so another sign convention would spoil them unnoticed."""
    names = [name.lower() for name in data.channels]
    currents = data.signals[:: -(-len(data) // 16)][..., [names.index(name.lower()) for name in CURRENTS]]
    misfit, size = (np.sqrt(np.mean(np.square(part), axis=(1, 2))) for part in (misfit_of(currents), currents))
    require(
        np.median(misfit - 0.15 * size) <= 0,
        "The nine currents break Kirchhoff's law. Arm currents must count from the + pole towards the - pole, with"
        " Ia = iap - ian on the converter's side of the transformer. A channel map can reverse or scale them.",
    )
