"""Trains one model on all records, ready for `diagnose`. It prints the score on held-out records.

Examples:
  hvdc-jax train --data=mine.h5 --out=model
  hvdc-jax train --config=mmc_field --out=model
  hvdc-jax train --config=mmc_paper --method=cnn --sample_rate=5000 --out=model
"""

import hvdc_jax as hj
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__)
CONFIG = COMMAND.config()
OUT = COMMAND.text("out", "The model folder to write.", required=True)
DATA = COMMAND.text("data", "A data set to use in place of the config's simulation.")
METHOD = COMMAND.text("method", "The method. By default, the first of the config's.")
SAMPLE_RATE = COMMAND.number("sample_rate", "Resample to this many Hz first, for a slower recorder.")
OVERWRITE = COMMAND.switch("overwrite", "Replace the model if it exists.")
JSON = COMMAND.switch("json", "Print a JSON line, not a table.")


def main(_: list[str]) -> None:
    from hvdc_jax.configs.loading import scenario_of
    from hvdc_jax.diagnosis import checkpoint
    from hvdc_jax.methods import table
    from hvdc_jax.methods.stations import AdaptsToStation

    checkpoint.check_target(OUT.value, OVERWRITE.value)
    config = CONFIG()
    (method,) = table.resolve_all([METHOD.value or config.methods[0]], config.settings.to_dict())
    data = hj.Dataset.load(DATA.value) if DATA.value else hj.simulate(scenario_of(config, training=True))
    model = hj.train(data, method, config.seed, sample_rate=SAMPLE_RATE.value)
    if (station := COMMAND.flags["station"].value) and isinstance(method.adapt, AdaptsToStation):
        model = hj.Station.load(station).model(model)
    model.save(OUT.value, OVERWRITE.value)
    row = {"model": OUT.value, "method": method.name, "records": len(data)}
    if data.regression:
        rule = model.rule
        row |= {"cross_validated_mae": rule.mean_error, "half_width": rule.half_width, "coverage": rule.coverage}
        row["unit"] = data.label_unit or None
    else:
        row |= {"classes": len(data.classes), "cross_validated_accuracy": model.calibration.accuracy}
        row["never_held_out"] = list(model.calibration.never_held_out) or None
    cli.print_rows([row], JSON.value)


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
