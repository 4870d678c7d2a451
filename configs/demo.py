"""A small MMC study, with the paper's methods at full size on fewer records and splits.

    hvdc-jax sweep --config=demo --workdir=runs/demo

Expect a report in about a minute on 2 cores, and mean test accuracy over 90 %.
"""

from ml_collections import ConfigDict

from hvdc_jax.configs import mmc_paper


def get_config() -> ConfigDict:
    config = mmc_paper.get_config()
    config.scenario.records_per_class = 30
    config.test_proportions = (0.2, 0.5)
    config.repeats = 4
    return config
