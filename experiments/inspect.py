"""Describes a recording with its status changes and voltage dips, a folder of them, a data set, a model or a sweep.

Examples:
  hvdc-jax inspect trip.cfg --plot=trip.png
  hvdc-jax inspect trip.cfg --plot=zoom.png --span=0.95,1.2 --channels="V*,Idc"
  hvdc-jax inspect records/
  hvdc-jax inspect runs/mmc
"""

import re

from hvdc_jax.errors import InputError, require
from hvdc_jax.experiments import cli
from hvdc_jax.report import images

COMMAND = cli.Command(__doc__, arguments="PATH", uses_jax=False)
PLOT = COMMAND.text("plot", "Also draw it, to this .png, .pdf or .svg file.")
SPAN = COMMAND.text("span", "The part of a recording to draw: from and to, in seconds, as in 0.95,1.2.")
CHANNELS = COMMAND.text("channels", "Those of a recording to draw, between commas. * stands for any letters.")
READING = COMMAND.reading()
OVERWRITE = COMMAND.switch("overwrite", "Replace the plot if it exists.")
JSON = COMMAND.switch("json", "Print a JSON line, not tables.")


def main(paths: list[str]) -> None:
    from hvdc_jax.report import inspection

    require(PLOT.value or not (SPAN.value or CHANNELS.value), "--span and --channels are for a plot. Add --plot=FILE.")
    span = _span(SPAN.value) if SPAN.value else None
    channels = [name.strip() for name in CHANNELS.value.split(",")] if CHANNELS.value else None
    if PLOT.value:
        require(len(paths) == 1, "--plot draws one PATH at a time.")
        images.check_target(PLOT.value, OVERWRITE.value)
    for path in paths:
        subject = inspection.open_any(path, **READING())
        cli.print_facts({"path": path} | inspection.describe(subject), JSON.value)
        if PLOT.value:
            inspection.plot(subject, PLOT.value, OVERWRITE.value, span=span, channels=channels)


def _span(text: str) -> tuple[float, float]:
    try:
        first, last = map(float, re.split("[,:]", text))
    except ValueError:
        raise InputError(f"--span takes two times in seconds, as in --span=0.95,1.2, not {text!r}.") from None
    return first, last


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
