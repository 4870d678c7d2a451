"""`blend`, the default method: a fit for each group of features, weighted by their leave-one-out errors."""

from hvdc_jax.methods.blend.stacking import Stacking, fit
from hvdc_jax.models.blend import Blend
from hvdc_jax.training.method import Method
from hvdc_jax.training.preprocessing import Preprocessing

# So low a knee takes the logarithm of even the weakest RMS value, such as a bridge's unbalance current.
METHOD = Method("blend", Blend(), Stacking(), Preprocessing("standard", knee=1e-5), fit, folds=0)
