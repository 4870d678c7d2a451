"""Describes a recording, a data set, a model or a sweep.

Examples:
  hvdc-jax inspect trip.cfg --plot=trip.png
  hvdc-jax inspect runs/mmc
"""

from hvdc_jax.errors import require
from hvdc_jax.experiments import cli
from hvdc_jax.report import images

COMMAND = cli.Command(__doc__, arguments="PATH", uses_jax=False)
PLOT = COMMAND.text("plot", "Also draw it, to this .png, .pdf or .svg file.")
READING = COMMAND.reading()
OVERWRITE = COMMAND.switch("overwrite", "Replace the plot if it exists.")
JSON = COMMAND.switch("json", "Print a JSON line, not tables.")


def main(paths: list[str]) -> None:
    from hvdc_jax.report import inspection

    if PLOT.value:
        require(len(paths) == 1, "--plot draws one PATH at a time.")
        images.check_target(PLOT.value, OVERWRITE.value)
    for path in paths:
        subject = inspection.open_any(path, **READING())
        cli.print_facts({"path": path} | inspection.describe(subject), JSON.value)
        if PLOT.value:
            inspection.plot(subject, PLOT.value, OVERWRITE.value)


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
