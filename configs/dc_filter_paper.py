"""Table 5 of the DC filter paper: DRNCNN and four baselines on 702 simulated records.

    hvdc-jax sweep --config=dc_filter_paper --workdir=runs/dc_filter

Expect DRNCNN's mean test accuracy over 99 %. docs/dc-filter-study.md has the table.
"""

from ml_collections import ConfigDict

from hvdc_jax.configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.plant = "dc_filter_paper"
    config.methods = ("drncnn", "drncnn_plain", "fc", "rnn", "lstm")
    config.settings.all.max_correlation = 0.9
    # The channels are one-cycle RMS values, 40 samples to a cycle, so averaging 20 loses only noise.
    config.settings.all.decimation = 20
    return config
