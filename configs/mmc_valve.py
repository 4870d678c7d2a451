"""A converter as its valve controller records it: each capacitor's voltage and command, at 10 kHz for 0.3 s.

    hvdc-jax simulate --config=mmc_valve --station=zhangbei --out=valve.h5

Expect 14 records of 38 MB each, with up to three failed sub-modules. `diagnose --station` needs no training on them.
See docs/valves.md.
"""

from ml_collections import ConfigDict

from hvdc_jax.configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.plant = "mmc_valve"
    return config
