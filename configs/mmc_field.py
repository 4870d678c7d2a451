"""Open switches as a station sees them: any load, point on the wave and controller, among disturbances, at 5 kHz.

    hvdc-jax train --config=mmc_field --out=model
    hvdc-jax sweep --config=mmc_field --workdir=runs/field

Expect a model of that one converter in about a quarter of an hour on 2 cores. `--station` names another converter. The
sweep sets the paper's methods beside it, and ends with the robustness section. See docs/mmc-field.md.
"""

from ml_collections import ConfigDict

from hvdc_jax.configs import base
from hvdc_jax.data.mmc_names import HEALTHY, LABELS


def get_config() -> ConfigDict:
    config = base.get_config()
    config.plant = "mmc_field"
    config.methods = ("arm_net", "rocket", "softmax", "cnn", "ae_dnn")
    config.test_proportions = (0.5, 0.85, 0.95)  # 100, 30 and 10 training records a class.
    config.repeats = 2
    config.robustness = True
    config.stress.noise_db = (40, 34, 26, 20, 14)  # 1, 2, 5, 10 and 20 % of the RMS.
    # Only the tail of healthy running sets the false alarms, so `train` sees much of it, and more disturbances.
    config.train_scenario.labels = (*LABELS, *[HEALTHY] * 3)
    config.train_scenario.records_per_class = 2400
    config.train_scenario.modulations = ("nearest_level",) * 3 + ("phase_shifted",) * 2  # The first is the harder.
    config.train_scenario.outside_share = 0.06
    config.train_scenario.disturbed_share = 0.6
    config.train_scenario.multiple_fault_share = 0.2
    config.train_scenario.older_fault_share = 0.15
    config.train_scenario.least_power = 0.03
    # These three halve the simulation's time, and leave the same noise at 5 kHz.
    config.train_scenario.settling_time = 0.1
    config.train_scenario.sample_interval = 1e-4
    config.train_scenario.current_noise = 0.004
    return config
