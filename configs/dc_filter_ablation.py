"""Table 4 of the DC filter paper: DRNCNN with each combination of its four switches.

    hvdc-jax sweep --config=dc_filter_ablation --workdir=runs/ablation

docs/dc-filter-study.md has the table to expect.
"""

from ml_collections import ConfigDict

from hvdc_jax.configs import dc_filter_paper
from hvdc_jax.methods import table


def get_config() -> ConfigDict:
    config = dc_filter_paper.get_config()
    config.methods = tuple(method.name for method in table.ABLATIONS.values())
    return config
