"""A trained model: raw signals in, labels out."""

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hvdc_jax.data.dataset import Dataset, Label, as_signals, check_finite
from hvdc_jax.data.recording import Recording
from hvdc_jax.diagnosis import single, storage
from hvdc_jax.diagnosis.calibration import Calibration, probabilities
from hvdc_jax.diagnosis.novelty import Envelope
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike
from hvdc_jax.models.softmax import Softmax
from hvdc_jax.training.method import Method, record_scores, window_scores
from hvdc_jax.training.preprocessing import Scaling
from hvdc_jax.training.task import Variables

if TYPE_CHECKING:
    from hvdc_jax.diagnosis.verdict import Verdict
    from hvdc_jax.formats.channel_map import ChannelMapLike

_BLOCK_BYTES = 2**25  # The most that goes to the device at once.
_window_scores = jax.jit(window_scores, static_argnums=(0, 1))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A method with its trained variables. Get one from `hvdc_jax.train` or `Model.load`.

    Attributes:
        method: The method, with the settings that it was trained with.
        variables: The network's variables and the fitted scaling.
        classes: The labels, in the order of `predict_proba`'s columns.
        channels: The channels that it takes, in order.
        units: Their units.
        sample_rate: In Hz.
        samples: The length of the training records.
        healthy: The label that means "no fault", if there is one.
        calibration: From cross-validation on the training records. A sweep's checkpoints have none.
        envelope: What the training records looked like. A sweep's checkpoints have none.
    """

    method: Method
    variables: Variables
    classes: np.ndarray
    channels: tuple[str, ...]
    units: tuple[str, ...]
    sample_rate: float
    samples: int
    healthy: Label | None
    calibration: Calibration | None = None
    envelope: Envelope | None = None

    @classmethod
    def of(cls, method: Method, variables: Variables, data: Dataset) -> "Model":
        """The model that variables trained on `data` make."""
        samples = data.signals.shape[1]
        return cls(
            method.adapted(data),
            variables,
            data.classes,
            data.channels,
            data.units,
            data.sample_rate,
            samples,
            data.healthy,
        )

    @classmethod
    def load(cls, path: PathLike) -> "Model":
        """Restores a model that `save` wrote."""
        return storage.read(path, cls)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes a folder with an Orbax checkpoint."""
        storage.write(path, self.__getstate__(), overwrite)

    def predict(self, signals: ArrayLike) -> np.ndarray:
        """The label of each [time, channel] record. Unlike `diagnose`, it never answers "unknown"."""
        return self.classes[self._logits(signals).argmax(axis=-1)]

    def predict_proba(self, signals: ArrayLike) -> np.ndarray:
        """[record, class] probabilities for [record, time, channel] signals in the model's units."""
        return probabilities(self._logits(signals), self.temperature)

    def details(self, signals: ArrayLike) -> pd.DataFrame:
        """A row per record: `label`, `confidence`, and what else the method tells, such as `switch` or `position`."""
        chances = np.atleast_2d(self.predict_proba(signals))
        labels = self.classes[chances.argmax(axis=-1)]
        records = as_signals(np.reshape(signals, (len(labels), -1, len(self.channels))))
        size = max(_BLOCK_BYTES // 8 // records[0].nbytes, 1)
        blocks = [self.details_of(records[k : k + size], labels[k : k + size]) for k in range(0, len(labels), size)]
        table = pd.DataFrame({"label": labels, "confidence": chances.max(axis=-1)})
        return table.join(pd.concat(map(pd.DataFrame, blocks), ignore_index=True))

    def details_of(self, records: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """The method's further answers for records with these labels, as a column by name."""
        if self.method.details is None:
            return {}
        scaling = Scaling(**jax.device_get(self.variables["scaling"]))
        weights = {name: part for name, part in self._placed.items() if name != "scaling"}
        inputs = scaling(self.method.preprocessing.decimate(records))
        return dict(self.method.details(self.network, weights, inputs, labels))

    def diagnose(self, recording: "Recording | PathLike", channel_map: "ChannelMapLike" = None) -> "Verdict":
        """The verdict on a recording, or on its file. Channels, units and sample rate are converted."""
        from hvdc_jax.diagnosis.verdict import diagnose

        return diagnose(self, recording, channel_map)

    def require_calibrated(self) -> Envelope:
        """The envelope, which `diagnose` cannot do without."""
        if self.envelope is None:
            raise InputError("This model is a sweep's checkpoint, which is not calibrated. Make one with `train`.")
        return self.envelope

    @functools.cached_property
    def network(self) -> Any:
        """The linen module that `variables` belong to."""
        return self.method.network(len(self.classes))

    @property
    def temperature(self) -> float:
        """What the logits are divided by."""
        return self.calibration.temperature if self.calibration else 1.0

    @property
    def window(self) -> int:
        """The samples that the network sees at a time, once they are decimated."""
        return self.method.preprocessing.length(self.samples // self.method.preprocessing.decimation)

    @functools.cached_property
    def _placed(self) -> Variables:
        return jax.device_put(self.variables)

    @functools.cached_property
    def _score_one(self) -> single.Scorer:
        parts = self.network, self.method.preprocessing
        return single.on_host(*parts, self.variables) or single.on_device(*parts, self.window, self._placed)

    @functools.cached_property
    def _passes_on_nan(self) -> bool:
        """Whether any NaN or infinity in a record reaches the logits, which are quicker to check."""
        return type(self.network) is Softmax and self.method.preprocessing.decimation == 1

    def _logits(self, signals: ArrayLike) -> np.ndarray:
        if isinstance(signals, np.ndarray) and self._is_plain_record(signals):
            one = self._score_one(signals if signals.ndim == 2 else signals[0])
            if math.isfinite(sum(one.tolist())):
                return one if signals.ndim == 2 else one[None]
        lone = getattr(signals, "shape", ())[1:] == (len(self.channels),)  # One [time, channel] record.
        records = as_signals(np.asarray(signals)[None] if lone else signals)
        self._check(records)
        with np.errstate(over="ignore", invalid="ignore"):
            logits = self._score_one(records[0])[None] if len(records) == 1 else self._score_many(records)
        require(np.isfinite(logits.max(axis=-1)).all(), "The signals are too large for this model. Check their units.")
        return logits[0] if lone else logits

    def _is_plain_record(self, signals: np.ndarray) -> bool:
        """Whether they are one record that needs no conversion. The full checks take as long as a small network."""
        shape = (self.samples, len(self.channels))
        fits = type(signals) is np.ndarray and signals.dtype == np.float32 and signals.shape in (shape, (1, *shape))
        return fits and (self._passes_on_nan or math.isfinite(np.vdot(signals, signals)))

    def _check(self, records: np.ndarray) -> None:
        _, samples, channels = records.shape
        decimation = self.method.preprocessing.decimation
        windowed = self.window < self.samples // decimation
        needed = self.window * decimation if windowed else self.samples
        require(
            channels == len(self.channels) and (samples >= needed if windowed else samples == needed),
            f"The model takes records of {'at least ' * windowed}{needed} samples x {len(self.channels)}"
            f" channels, not {samples} x {channels}. `diagnose` converts and scans other recordings.",
        )
        check_finite(records, self.channels)

    def _score_many(self, records: np.ndarray) -> np.ndarray:
        records = self.method.preprocessing.decimate(records)
        # Blocks of a power of two keep the number of compiled programs small.
        most = 1 << max(_BLOCK_BYTES // records[0].nbytes, 1).bit_length() - 1
        size = min(most, 1 << (len(records) - 1).bit_length())
        scores = []
        for first in range(0, len(records), size):
            block = records[first : first + size]
            padded = block if len(block) == size else np.resize(block, (size, *block.shape[1:]))
            scores.append(np.asarray(_window_scores(self.network, self.window, self._placed, padded))[: len(block)])
        return record_scores(np.concatenate(scores))

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, since compiled programs cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __repr__(self) -> str:
        return (
            f"Model({self.method.name}, {len(self.classes)} classes, records of {self.samples} samples"
            f" x {len(self.channels)} channels at {self.sample_rate:g} Hz)"
        )
