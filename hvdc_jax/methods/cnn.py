"""`cnn`: the MMC paper's 1-D convolutional network."""

from hvdc_jax.decision.windows import WindowRule
from hvdc_jax.models.cnn import Cnn
from hvdc_jax.training.method import Method
from hvdc_jax.training.minibatch import Minibatch
from hvdc_jax.training.preprocessing import Preprocessing

_SGD = Minibatch(batch_size=16, optimizer="sgd", learning_rate=0.01, momentum=0.95, l2=1e-4)
METHOD = Method("cnn", Cnn(), _SGD, Preprocessing("centre"), rule=WindowRule(aligned=True))
