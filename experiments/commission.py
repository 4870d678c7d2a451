"""Checks an MMC station's wiring and nameplate on healthy recordings, and writes its model for --model.

The model holds the channel map, with reversed, exchanged and wrongly scaled sensors mended, and the alarm threshold.
A HEALTHY_RECORDING may be a folder. All must be of one recorder, and taken under load.

Example:
  hvdc-jax commission --station=north.toml --out=north_model healthy/
  hvdc-jax diagnose --model=north_model trip.cfg
"""

from typing import TYPE_CHECKING

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import CURRENTS, TERMINAL_VOLTAGES
from hvdc_jax.experiments import cli

if TYPE_CHECKING:
    from hvdc_jax.station.commissioning import Commissioning

COMMAND = cli.Command(__doc__, arguments="HEALTHY_RECORDING")
STATION = COMMAND.text("station", "The MMC's station file, or an example's name.", required=True)
OUT = COMMAND.text("out", "The model folder to write.", required=True)
CHANNEL_MAP = COMMAND.text("channel_map", "A table of what is known of the channels. It is checked and mended too.")
OPERATION = COMMAND.text(
    "operation", "inverter or rectifier, if the converter was that throughout. It settles the sensors' polarity."
)
READING = COMMAND.reading()
OVERWRITE = COMMAND.switch("overwrite", "Replace the model if it exists.")
JSON = COMMAND.switch("json", "Print a JSON line, not a report.")


def main(arguments: list[str]) -> None:
    found = hj.commission(
        STATION.value,
        arguments,
        OUT.value,
        channel_map=CHANNEL_MAP.value,
        operation=OPERATION.value,
        overwrite=OVERWRITE.value,
        **READING(),
    )
    if JSON.value:
        cli.print_rows([{"model": OUT.value} | found.to_dict()], True)
    else:
        _print_report(found)


def _print_report(found: "Commissioning") -> None:
    rules = [rule for rule in found.channel_map.rules if rule.channel in CURRENTS + TERMINAL_VOLTAGES]
    cli.print_rows(map(vars, rules), False)
    if further := len(found.channel_map.rules) - len(rules):
        print(f"and {further} further channels")
    for title, lines in ("Mended", found.mended), ("Notes", found.notes), ("Cannot tell", found.cannot_tell):
        print(f"\n{title}:", *(lines or ["nothing"]), sep="\n  ")
    print(
        f"\nSeen: {found.hours:.3g} hours in {found.recordings} recording(s), without an alarm. That bounds false"
        f" alarms to {found.false_alarms_per_hour:,.4g} an hour, at 95 % confidence."
        f"\nAlarm threshold: {found.threshold:.2f}. It ships as {found.shipped_threshold:.2f}, and the highest healthy"
        f" score was {found.highest_score:.2f}."
        f"\nWrote {OUT.value}. `diagnose` and `monitor` apply its channel map, and `inspect` shows it. An export does"
        " not: feed that the mapped channels."
    )


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
