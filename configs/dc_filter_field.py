"""DC filter faults as a station sees them: 11,200 simulated records in 400 random operating states.

    hvdc-jax train --config=dc_filter_field --out=model
    hvdc-jax sweep --config=dc_filter_field --workdir=runs/dc_filter_field

Expect over 90 % of labels right in unseen operating states. docs/dc-filter-field.md has the table.
"""

from ml_collections import ConfigDict

from hvdc_jax.configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.plant = "dc_filter_field"
    config.methods = ("locator",)
    config.repeats = 5  # Each tests on 2,240 records.
    # The channels are one-cycle RMS values, 40 samples to a cycle, so averaging 20 loses only noise.
    config.settings.all.decimation = 20
    return config
