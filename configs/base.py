"""The fields that every config has."""

from ml_collections import ConfigDict

from hvdc_jax.methods import table


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.methods = (table.DEFAULT,)  # `train` takes the first.
    config.test_proportions = (0.2,)
    config.repeats = 20
    config.split_by = ""  # A column of `meta` whose values are left out in turn, in place of the two above.
    config.seed = 0  # Of the simulation, the splits and the fits.
    config.all_checkpoints = False
    config.robustness = False  # Whether a sweep goes on to stress its methods, for the report.
    config.breakdown = ()  # Columns of `meta` by which the report breaks the score down.
    config.plant = ""  # The scenario to simulate where no data set is given.
    # These hold only changes. The defaults stand in the dataclasses of the stress tests, scenarios and methods.
    config.stress = ConfigDict()  # Levels for `robustness`: noise_db, sample_rates, lost_sensors.
    config.scenario = ConfigDict()
    config.train_scenario = ConfigDict()  # For `train` alone, where `scenario` does not say otherwise.
    config.settings = ConfigDict({name: {} for name in ("all", *table.METHODS)})
    return config
