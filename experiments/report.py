"""Writes a sweep's report, figures and tables again, from the fits that are finished.

Examples:
  hvdc-jax report --workdir=runs/mmc
  hvdc-jax report --workdir=runs/field --by=load,switch
"""

import hvdc_jax as hj
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__)
WORKDIR = COMMAND.text("workdir", "The sweep's folder.", required=True)
BY = COMMAND.text("by", "Columns of the data's meta to break the score down by, with commas between them.")
JSON = COMMAND.switch("json", "Print a JSON line, not a table.")


def main(_: list[str]) -> None:
    page = hj.write_report(WORKDIR.value, by=[name.strip() for name in BY.value.split(",")] if BY.value else ())
    cli.print_rows([{"report": str(page)}], JSON.value)


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
