"""Runs the repeated-split study and writes its report. The same command resumes an unfinished one.

With more methods, repeats or proportions, the study in the workdir grows, and only what is new is fitted.

Examples:
  hvdc-jax sweep --config=mmc_paper --workdir=runs/mmc
  hvdc-jax sweep --data=mine.h5 --workdir=runs/mine --config.methods=blend,cnn --config.repeats=5
  hvdc-jax sweep --data=mine.h5 --workdir=runs/sites --config.split_by=station --config.breakdown=load
  hvdc-jax sweep --config=mmc_paper --workdir=runs/mmc --coordinator=node0:7000 --hosts=2 --host=0
"""

import hvdc_jax as hj
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__)
CONFIG = COMMAND.config()
WORKDIR = COMMAND.text("workdir", "The folder for results, checkpoints and the report.", required=True)
DATA = COMMAND.text("data", "A data set to use in place of the config's simulation.")
OVERWRITE = COMMAND.switch("overwrite", "Start afresh, and replace the study that the workdir holds.")
JSON = COMMAND.switch("json", "Print JSON lines, not a table.")
COORDINATOR = COMMAND.text("coordinator", "ADDRESS:PORT of host 0, to run one sweep on several hosts.")
HOSTS = COMMAND.number("hosts", "How many hosts run it.")
HOST = COMMAND.number("host", "This host's number, from 0. Host 0 alone writes the workdir.")
CLUSTER = COMMAND.text("cluster", "slurm, gcetpu or gketpu: detect those three from the cluster.")


def main(_: list[str]) -> None:
    from hvdc_jax.configs.loading import scenario_of, stress_of
    from hvdc_jax.data.splits import column_of

    # The hosts meet first, so that a mistake on one of them stops them all.
    with hj.join_hosts(COORDINATOR.value, HOSTS.value, HOST.value, CLUSTER.value) as hosts:
        config = CONFIG()
        data = hj.Dataset.load(DATA.value) if DATA.value else None
        if data:
            for column in config.breakdown:  # A mistyped one shows before the fits, not after them.
                column_of(data, column)
        results = hj.sweep(
            data or scenario_of(config),
            config.methods,
            config.test_proportions,
            config.repeats,
            config.seed,
            settings=config.settings.to_dict(),
            split_by=config.split_by,
            workdir=WORKDIR.value,
            overwrite=OVERWRITE.value,
            all_checkpoints=config.all_checkpoints or config.robustness,
            hosts=hosts,
        )
    if hosts.index:
        return
    cli.print_rows(results.summary().to_dict("records"), JSON.value)
    if config.robustness:
        cli.say("Stressing the methods, for the report's robustness section.")
        hj.robustness(results, **vars(stress_of(config)))
    cli.say(f"Report: {hj.write_report(results, by=config.breakdown)}")


def run() -> None:
    COMMAND.run(main, interrupted="Run the same command again, without --overwrite, to resume.")


if __name__ == "__main__":
    run()
