"""The MMC paper's study: 3 methods x 9 proportions x 20 repeats on 700 simulated records.

    hvdc-jax sweep --config=mmc_paper --workdir=runs/mmc

Expect mean test accuracy over 99 % up to proportion 0.8. docs/mmc-study.md has the table.
"""

from ml_collections import ConfigDict

from hvdc_jax.configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.plant = "mmc_paper"
    config.methods = ("softmax", "cnn", "ae_dnn")
    config.test_proportions = tuple(tenths / 10 for tenths in range(1, 10))
    return config
