"""For a user's own records, and the default wherever --data is given.

    hvdc-jax sweep --data=mine.h5 --workdir=runs/mine
    hvdc-jax train --data=mine.h5 --out=model

`sweep` compares the default method with three others. `train` takes the first.
"""

from ml_collections import ConfigDict

from hvdc_jax.configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.methods = (*config.methods, "drncnn", "cnn", "softmax")
    config.repeats = 10
    config.settings.drncnn.window = 0  # The fault may fill only a part of each record.
    config.settings.all.balanced = True
    return config
