"""Runs the repeated-split study and writes its report. The same command resumes an unfinished one.

Examples:
  hvdc-jax sweep --config=mmc_paper --workdir=runs/mmc
  hvdc-jax sweep --data=mine.h5 --workdir=runs/mine --config.methods=rocket,cnn --config.repeats=5
"""

import hvdc_jax as hj
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__)
CONFIG = COMMAND.config()
WORKDIR = COMMAND.text("workdir", "The folder for results, checkpoints and the report.", required=True)
DATA = COMMAND.text("data", "A data set to use in place of the config's simulation.")
OVERWRITE = COMMAND.switch("overwrite", "Start afresh, and replace the study that the workdir holds.")
JSON = COMMAND.switch("json", "Print JSON lines, not a table.")


def main(_: list[str]) -> None:
    from hvdc_jax.configs.loading import scenario_of

    config = CONFIG()
    results = hj.sweep(
        hj.Dataset.load(DATA.value) if DATA.value else scenario_of(config),
        config.methods,
        config.test_proportions,
        config.repeats,
        config.seed,
        settings=config.settings.to_dict(),
        workdir=WORKDIR.value,
        overwrite=OVERWRITE.value,
        all_checkpoints=config.all_checkpoints,
    )
    cli.print_rows(results.summary().to_dict("records"), JSON.value)
    cli.say(f"Report: {hj.write_report(results)}")


def run() -> None:
    COMMAND.run(main, interrupted="Run the same command again, without --overwrite, to resume.")


if __name__ == "__main__":
    run()
