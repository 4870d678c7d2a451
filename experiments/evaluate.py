"""Scores a model on a data set, or restores a sweep's checkpoints and checks its scores.

Examples:
  hvdc-jax evaluate --model=model --data=held_out.h5
  hvdc-jax evaluate --workdir=runs/mmc
"""

import hvdc_jax as hj
from hvdc_jax.errors import require
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__)
WORKDIR = COMMAND.text("workdir", "A sweep's folder. The command fails if a score differs from the sweep's.")
MODEL = COMMAND.text("model", "A model's folder.")
DATA = COMMAND.text("data", "The data set to score the model on.")
JSON = COMMAND.switch("json", "Print JSON lines, not a table.")


def main(_: list[str]) -> None:
    given = [bool(flag.value) for flag in (WORKDIR, MODEL, DATA)]
    require(given in ([True, False, False], [False, True, True]), "Give either --workdir, or --model and --data.")
    if MODEL.value:
        cli.print_rows([hj.evaluate(hj.Model.load(MODEL.value), hj.Dataset.load(DATA.value))], JSON.value)
        return
    table = hj.evaluate_sweep(WORKDIR.value)
    cli.print_rows(table.to_dict("records"), JSON.value)
    require(
        table["agrees"].all(),
        f"{(~table['agrees']).sum()} checkpoints in {WORKDIR.value} score differently from the sweep.",
    )


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
