"""`softmax`: the MMC paper's one linear layer on all samples."""

import jax

from hvdc_jax.decision.windows import WindowRule
from hvdc_jax.models.softmax import Softmax
from hvdc_jax.training import row_space
from hvdc_jax.training.full_batch import FullBatch, classify
from hvdc_jax.training.method import Method
from hvdc_jax.training.preprocessing import Preprocessing
from hvdc_jax.training.task import Fit, Task


def fit(task: Task[Softmax, FullBatch], key: jax.Array) -> Fit:
    """SCG from a zero start."""
    design = row_space.Design.of(task)
    start = task.network.init(key, design.inputs)["params"]
    params, losses = classify(task.network, start, design, task.settings.epochs, task.settings.tolerance)
    return Fit({"params": {"head": params["head"] | {"kernel": design.expand(params["head"]["kernel"])}}}, losses)


METHOD = Method(
    "softmax", Softmax(), FullBatch(), Preprocessing("raw"), fit, row_space.prepare, WindowRule(aligned=True)
)
