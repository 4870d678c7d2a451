"""A trained model: raw signals in, labels out."""

import dataclasses
import functools
import os
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from hvdc_jax import runtime
from hvdc_jax.data import blocks
from hvdc_jax.data.dataset import Dataset, Label, as_signals, check_finite, labels_text
from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.baseline import Baseline
from hvdc_jax.decision.calibration import Calibration
from hvdc_jax.decision.estimates import EstimateRule
from hvdc_jax.decision.novelty import Envelope
from hvdc_jax.decision.rule import Rule
from hvdc_jax.decision.verdict import Details, Verdict
from hvdc_jax.diagnosis import storage
from hvdc_jax.errors import InputError, require
from hvdc_jax.events.status import in_sequence
from hvdc_jax.files import PathLike
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike
from hvdc_jax.formats.read import read_recording
from hvdc_jax.training import forward
from hvdc_jax.training.method import Method
from hvdc_jax.training.preprocessing import Preprocessing, Scaling
from hvdc_jax.trees import Variables

_CPU_RECORDS = 32  # In one call on a CPU, whose cores then take the calls in turn.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A method with its trained variables. Get one from `hvdc_jax.train` or `Model.load`.

    Attributes:
        method: The method, with the settings that it was trained with.
        variables: The fitted scaling and the network's variables, for `apply`.
        classes: The labels, in the order of the logits.
        channels: The channels that it takes, in order.
        units: Their units.
        sample_rate: In Hz.
        samples: The length of the training records.
        healthy: The label that means "no fault", if there is one.
        rule: The method's way of deciding, with this model's numbers.
        calibration: From cross-validation on the training records. A sweep's checkpoints lack it and the next two.
        envelope: What the training records looked like.
        baseline: What the healthy ones looked like, if there were any.
        channel_map: Its station's wiring, if it was commissioned.
        label_unit: The unit of the number that it estimates, which may be empty. None if it has classes instead.
    """

    method: Method
    variables: Variables
    classes: np.ndarray
    channels: tuple[str, ...]
    units: tuple[str, ...]
    sample_rate: float
    samples: int
    healthy: Label | None
    rule: Rule
    calibration: Calibration | None = None
    envelope: Envelope | None = None
    baseline: Baseline | None = None
    channel_map: ChannelMap = dataclasses.field(default_factory=ChannelMap)
    label_unit: str | None = None

    @classmethod
    def of(cls, method: Method, variables: Variables, data: Dataset) -> "Model":
        """The model that variables trained on `data` make, before it is calibrated."""
        method, layout = method.adapted(data), (data.channels, data.units, data.sample_rate, data.signals.shape[1])
        rule = EstimateRule(method.rule.aligned) if data.regression else method.rule
        return cls(method, variables, data.classes, *layout, data.healthy, rule, label_unit=data.label_unit)

    @classmethod
    def load(cls, path: PathLike) -> "Model":
        """Restores a model that `save` wrote."""
        return storage.read(path, cls)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes a folder with an Orbax checkpoint."""
        storage.write(path, self, overwrite)

    def apply(self, variables: Variables, signals: jax.Array | np.ndarray) -> jax.Array:
        """Calibrated [..., class] logits of raw [..., time, channel] signals. Pure, for `jit`, `grad` and `vmap`.

        A model that estimates a number gives it as [..., 1].
        """
        signals = jnp.asarray(signals, jnp.float32)
        require(
            signals.ndim > 1 and signals.shape[-1] == len(self.channels),
            f"The model takes [..., time, channel] signals of {len(self.channels)} channels, not {signals.shape}.",
        )
        self._check_length(signals.shape[-2], self.rule.shortest(self))
        records = signals.reshape(-1, *signals.shape[-2:])
        logits = _logits(
            self.network, self.method.preprocessing, self.window, variables, records, self.rule.temperature
        )
        return logits.reshape(*signals.shape[:-2], -1)

    def predict(self, signals: ArrayLike) -> np.ndarray:
        """The likeliest label of each [time, channel] record. Unlike `diagnose`, it never answers "unknown"."""
        if self.label_unit is not None:
            return self.logits(self._records(signals))[0 if self._is_lone(signals) else slice(None), 0]
        return self.classes[self.predict_proba(signals).argmax(axis=-1)]

    def predict_proba(self, signals: ArrayLike) -> np.ndarray:
        """[record, class] probabilities for [record, time, channel] signals in the model's units."""
        require(self.label_unit is None, "This model estimates a number, and has no classes. Use `details`.")
        chances = special.softmax(self.logits(self._records(signals)), axis=1)
        return chances[0] if self._is_lone(signals) else chances

    def details(self, signals: ArrayLike) -> pd.DataFrame:
        """A row per record: `label`, `confidence`, and what else the method tells, such as `switch` or `position`."""
        records = self._records(signals)
        if isinstance(self.rule, EstimateRule):
            estimates = self.predict(records)
            return pd.DataFrame({"label": estimates, **self.rule.interval(estimates)})
        chances = self.predict_proba(records)
        table = pd.DataFrame({"label": self.classes[chances.argmax(axis=1)], "confidence": chances.max(axis=1)})
        return table.join(self.details_for(records, table["label"].to_numpy()))

    def diagnose(self, recording: Recording | PathLike | np.ndarray, channel_map: ChannelMapLike = None) -> Verdict:
        """The verdict on a recording or its file, whose channels, units and sample rate are converted.

        A [time, channel] array must be in the model's own.
        """
        self.require_calibrated()
        recording, wiring = self._recording(recording), self.wiring(ChannelMap.of(channel_map))
        return in_sequence(self.rule.diagnose(self, recording, wiring), recording, wiring)

    def logits(self, records: np.ndarray) -> np.ndarray:
        """What `apply` gives for any number of [record, time, channel] signals, in float64."""
        on_cpu = jax.default_backend() == "cpu"
        parts: list[np.ndarray] = []
        for _, block in blocks.each(records):
            # To a power of two of records, which keeps the number of compiled programs small.
            size = 1 << (len(block) - 1).bit_length()
            size = min(size, _CPU_RECORDS) if on_cpu else size
            pieces = [block[first : first + size] for first in range(0, len(block), size)]
            each = runtime.threads().map if len(pieces) > 1 else map
            parts += each(functools.partial(self._padded_logits, size), pieces)
        logits = np.concatenate(parts, dtype=np.float64)
        require(np.isfinite(logits.max(axis=-1)).all(), "The signals are too large for this model. Check their units.")
        return logits

    def details_for(self, records: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        """What else the method tells of [record, time, channel] signals, given their labels."""
        parts = (
            pd.DataFrame(self._details(block, labels[span]), range(len(block))) for span, block in blocks.each(records)
        )
        return pd.concat(parts, ignore_index=True)

    def details_at(self, record: np.ndarray, label: Label, start: float) -> Details:
        """The details that apply to one [time, channel] record, whose first sample is at the time `start`."""
        columns = self._details(np.nan_to_num(record)[None], np.array([label]))
        told = {name: np.asarray(column).tolist()[0] for name, column in columns.items()}
        times = {target.name for target in self.method.targets.declared if target.is_time}
        return {
            name: round(value + start, 9) if name in times else value
            for name, value in told.items()
            if not pd.isna(value)
        }

    def scaled(self, signals: jax.Array) -> jax.Array:
        """Raw [record, time, channel] signals as the network takes them."""
        return _scaled(self.method.preprocessing, self.variables["scaling"], signals)

    def wiring(self, given: ChannelMap) -> ChannelMap:
        """The channel map to read recordings with: its own, or the given one."""
        require(
            not (self.channel_map.rules and given.rules),
            "This model holds the channel map that `commission` made. Leave out --channel_map, or commission with it.",
        )
        return given if given.rules else self.channel_map

    def require_calibrated(self) -> Envelope:
        """The envelope, which `diagnose` cannot do without."""
        if self.envelope is None:
            raise InputError("This model is a sweep's checkpoint, which is not calibrated. Make one with `train`.")
        return self.envelope

    @functools.cached_property
    def network(self) -> nn.Module:
        """The linen module. It takes `scaled` signals and `variables["network"]`; `apply` takes raw ones."""
        return self.method.network(len(self.classes))

    @property
    def decimation(self) -> int:
        """The raw samples in each of the network's."""
        return self.method.preprocessing.decimation

    @property
    def window(self) -> int:
        """The samples that the network sees at a time, once they are decimated."""
        return self.method.preprocessing.length(self.samples // self.decimation)

    @functools.cached_property
    def _placed(self) -> Variables:
        return jax.device_put(self.variables)

    def _padded_logits(self, size: int, records: np.ndarray) -> np.ndarray:
        padded = records if len(records) == size else np.resize(records, (size, *records.shape[1:]))
        return np.asarray(self.apply(self._placed, padded))[: len(records)]

    def _details(self, records: np.ndarray, labels: np.ndarray) -> Mapping[str, ArrayLike]:
        if not self.method.targets.declared:
            return {}
        with jax.default_matmul_precision("highest"):
            inputs = self.scaled(jnp.asarray(records))
            return self.method.targets.details(self.network, self._placed["network"], inputs, labels)

    def _is_lone(self, signals: ArrayLike) -> bool:
        """Whether they are one [time, channel] record."""
        return getattr(signals, "shape", ())[1:] == (len(self.channels),)

    def _records(self, signals: ArrayLike) -> np.ndarray:
        require(
            not isinstance(signals, Dataset | Recording | str | os.PathLike),
            "`predict` takes an array. Use `diagnose` for a recording or its file, and `evaluate` for a data set.",
        )
        records = as_signals(np.asarray(signals)[None] if self._is_lone(signals) else signals)
        self._check_length(records.shape[1], self.samples, records.shape[2])
        check_finite(records, self.channels)
        return records

    def _check_length(self, samples: int, shortest: int, channels: int | None = None) -> None:
        """A model that averages windows takes any record that holds one."""
        windowed, channels = self.window < self.samples // self.decimation, channels or len(self.channels)
        needed = self.window * self.decimation if windowed else self.samples
        require(
            channels == len(self.channels) and (samples >= needed if windowed else shortest <= samples <= needed),
            f"The model takes records of {'at least ' * windowed}{needed} samples x {len(self.channels)}"
            f" channels, not {samples} x {channels}. `diagnose` converts and scans other recordings.",
        )

    def _recording(self, given: Recording | PathLike | np.ndarray) -> Recording:
        if isinstance(given, Recording):
            return given
        if isinstance(given, str | os.PathLike):
            return read_recording(given)
        require(
            self._is_lone(given),
            f"`diagnose` takes a Recording, its file, or one [time, channel] array of {len(self.channels)} channels,"
            f" not {getattr(given, 'shape', type(given).__name__)}. `evaluate` takes a data set.",
        )
        values = as_signals(np.asarray(given)[None])[0]
        return Recording(np.arange(len(values)) / self.sample_rate, values, self.channels, self.units)

    def __repr__(self) -> str:
        return (
            f"Model({self.method.name}, {labels_text(self.classes, self.label_unit)}, records of {self.samples} samples"
            f" x {len(self.channels)} channels at {self.sample_rate:g} Hz)"
        )


def as_model(given: Model | PathLike) -> Model:
    """A model, or the one in a folder."""
    require(
        isinstance(given, Model | str | os.PathLike), f"Expected a Model or its folder, not {type(given).__name__}."
    )
    return given if isinstance(given, Model) else Model.load(given)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _logits(
    network: nn.Module,
    settings: Preprocessing,
    window: int,
    variables: Variables,
    records: jax.Array,
    temperature: float,
) -> jax.Array:
    records = settings.decimate(records)
    scores = forward.window_scores(network, min(window, records.shape[1]), variables, records)
    return forward.record_scores(scores) / temperature


@functools.partial(jax.jit, static_argnums=0)
def _scaled(settings: Preprocessing, scaling: Variables, signals: jax.Array) -> jax.Array:
    return Scaling(**scaling)(settings.decimate(signals))
