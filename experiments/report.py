"""Writes a sweep's report, figures and tables again, from the fits that are finished.

Example:
  hvdc-jax report --workdir=runs/mmc
"""

import hvdc_jax as hj
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__)
WORKDIR = COMMAND.text("workdir", "The sweep's folder.", required=True)
JSON = COMMAND.switch("json", "Print a JSON line, not a table.")


def main(_: list[str]) -> None:
    cli.print_rows([{"report": str(hj.write_report(WORKDIR.value))}], JSON.value)


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
