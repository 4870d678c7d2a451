"""Simulates a config's data set.

Examples:
  hvdc-jax simulate --config=mmc_paper --out=mmc.h5 --config.scenario.records_per_class=20
  hvdc-jax simulate --config=mmc_field --station=north.toml --out=north.h5
"""

import hvdc_jax as hj
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__)
CONFIG = COMMAND.config()
OUT = COMMAND.text("out", "The HDF5 file to write.", required=True)
OVERWRITE = COMMAND.switch("overwrite", "Replace the data set if it exists.")
JSON = COMMAND.switch("json", "Print a JSON line, not a table.")


def main(_: list[str]) -> None:
    from hvdc_jax.configs.loading import scenario_of
    from hvdc_jax.data import store

    store.check_target(OUT.value, OVERWRITE.value)
    data = hj.simulate(scenario_of(CONFIG()))
    data.save(OUT.value, OVERWRITE.value)
    shape = dict(zip(("records", "samples", "channels"), data.signals.shape, strict=True))
    cli.print_rows([{"file": OUT.value, **shape, "classes": len(data.classes)}], JSON.value)


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
