"""The fields that every config has."""

from ml_collections import ConfigDict

from hvdc_jax.methods import table


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.methods = (table.DEFAULT,)  # `train` takes the first.
    config.test_proportions = (0.2,)
    config.repeats = 20
    config.seed = 0  # Of the simulation, the splits and the fits.
    config.all_checkpoints = False
    config.robustness = False  # Whether a sweep goes on to stress its methods, for the report.
    config.plant = ""  # The scenario to simulate where no data set is given.
    # These hold only changes. The defaults stand in the scenario's and the methods' dataclasses.
    config.scenario = ConfigDict()
    config.train_scenario = ConfigDict()  # For `train` alone, where `scenario` does not say otherwise.
    config.settings = ConfigDict({name: {} for name in ("all", *table.METHODS)})
    return config
