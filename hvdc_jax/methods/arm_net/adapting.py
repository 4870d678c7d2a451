"""The settings of `arm_net` that follow from a data set: its channels and classes by name, its rate and frequency."""

import dataclasses
import math
from typing import cast

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.mmc_names import ARM_LABELS, CURRENTS
from hvdc_jax.data.resampling import RATE_TOLERANCE
from hvdc_jax.decision.rule import Rule
from hvdc_jax.errors import listed, require
from hvdc_jax.methods.arm_net import spectra, targets
from hvdc_jax.methods.arm_net.checks import Converter
from hvdc_jax.methods.arm_net.rule import ArmRule
from hvdc_jax.methods.stations import Nameplate
from hvdc_jax.models.arm_net import NO_ARM, ArmNet
from hvdc_jax.models.arm_sensors import misfit_of
from hvdc_jax.training.method import Method

_WORKING_RATE = 5000.0  # Hz. Faster records are averaged down to about this.
_FRAME_TIME = 1e-3
_RATING_TOLERANCE = 0.05
_SAMPLED_RECORDS = 16
# Switching ripple times the arm's reactance, in per unit, falls with this power of the count of sub-modules. Of the
# simulated family's healthy converters, under 2 % have less.
_LEAST_RIPPLE, _RIPPLE_EXPONENT = 0.007, 0.8
_LARGEST_REACTANCE = 0.3
_MOST_MISFIT = 0.15  # Of the RMS current.


@dataclasses.dataclass(frozen=True)
class Adapting:
    """Fits the method to a data set, and a trained one to a station."""

    def __call__(self, method: Method, data: Dataset) -> Method:
        return _for_data(method, data)

    def to_station(
        self, method: Method, rule: Rule, nameplate: Nameplate, speed: float, current: float
    ) -> tuple[Method, Rule]:
        network, former = cast(ArmNet, method.module), cast(ArmRule, rule).converter.rated_current
        require(
            not former or math.isclose(former, current, rel_tol=_RATING_TOLERANCE),
            "The model was made for a station of another rating. Leave out either the model or the station.",
        )
        module = network.clone(frequency=network.frequency * speed, frame_time=network.frame_time / speed)
        reactance = _LARGEST_REACTANCE if "arm_inductance" in nameplate.assumed else nameplate.arm_reactance
        ripple = _LEAST_RIPPLE / reactance / nameplate.submodules**_RIPPLE_EXPONENT * current
        converter = Converter(nameplate.submodules, current, ripple, nameplate.name)
        return dataclasses.replace(method, module=module), dataclasses.replace(cast(ArmRule, rule), converter=converter)

    def frequency(self, method: Method) -> float:
        return cast(ArmNet, method.module).frequency


def _for_data(method: Method, data: Dataset) -> Method:
    """Finds the nine currents and each class's arm by name, and sizes the frames."""
    require(not method.preprocessing.window, f"{method.name} takes whole records. Leave its window at 0.")
    columns = _current_columns(method.name, data)
    sample = data.signals[:: -(-len(data) // _SAMPLED_RECORDS)][..., list(columns)]
    _require_kirchhoff(sample)
    network, given = cast(ArmNet, method.module), {name for _, name in method.given}
    decimation = max(int(data.sample_rate / _WORKING_RATE + RATE_TOLERANCE), 1)
    decimation = method.preprocessing.decimation if "decimation" in given else decimation
    stride = network.stride if "stride" in given else max(round(_FRAME_TIME * data.sample_rate / decimation), 1)
    nominal = None if "frequency" in given else spectra.nominal_frequency(sample, data.sample_rate)
    faults = targets.faults_in(data)
    adapted = method.configured(
        {
            "currents": columns,
            "arms": _arms_of_classes(method.name, data),
            "decimation": decimation,
            "stride": stride,
            "frequency": nominal or network.frequency,
            "frame_time": stride * decimation / data.sample_rate,
            "knows_switch": bool(faults["switch"].notna().any()),
            "knows_onset": bool(faults["onset"].notna().any()),
        }
    )
    rule = dataclasses.replace(cast(ArmRule, method.rule), alarm_hours=method.training.alarm_hours)
    return dataclasses.replace(adapted, rule=rule)


def _current_columns(method: str, data: Dataset) -> tuple[int, ...]:
    names = [name.lower() for name in data.channels]
    missing = [name for name in CURRENTS if names.count(name.lower()) != 1]
    require(
        not missing,
        f"{method} needs an MMC's nine currents, and the data lack {listed(missing, 9)}. Give the channels"
        " those names with a channel map, or choose another method.",
    )
    columns = tuple(names.index(name.lower()) for name in CURRENTS)
    require(len({data.units[k] for k in columns}) == 1, f"{method} needs the nine currents in one unit.")
    return columns


def _arms_of_classes(method: str, data: Dataset) -> list[int | None]:
    arms = [NO_ARM if label == data.healthy else targets.arm_of(label) for label in data.classes.tolist()]
    strangers = [repr(label) for label, arm in zip(data.classes.tolist(), arms, strict=True) if arm is None]
    require(
        not strangers,
        f"{method} takes the healthy label and {', '.join(sorted(ARM_LABELS))}, but not {listed(strangers)}.",
    )
    return arms


def _require_kirchhoff(currents: np.ndarray) -> None:
    """The network takes the nine currents for five, so another sign convention would spoil them unnoticed."""
    misfit, size = (np.sqrt(np.mean(np.square(part), axis=(1, 2))) for part in (misfit_of(currents), currents))
    require(
        np.median(misfit - _MOST_MISFIT * size) <= 0,
        "The nine currents break Kirchhoff's law. Arm currents must count from the + pole towards the - pole, with"
        " Ia = iap - ian on the converter's side of the transformer. A channel map can reverse or scale them.",
    )
