"""`arm_net`: names the arm and the switch of each open-circuit fault in an MMC, in records and on a stream."""

from hvdc_jax.methods.arm_net import adapting, fit, rule, targets
from hvdc_jax.models.arm_net import ArmNet
from hvdc_jax.training.method import Method
from hvdc_jax.training.preprocessing import Preprocessing

METHOD = Method(
    "arm_net",
    ArmNet(),
    fit.ArmTraining(),
    Preprocessing("raw"),
    fit.fit,
    rule=rule.ArmRule(),
    targets=targets.OpenSwitches(),
    adapt=adapting.Adapting(),
    folds=1,
)
