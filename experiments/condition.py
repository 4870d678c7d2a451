"""Measures each capacitor of an MMC from recordings of its voltage and commands, worst first.

A RECORDING may be a folder. Several dated ones give the trend. A capacitor that has lost 5 % is flagged as worn.

Examples:
  hvdc-jax condition --station=north.toml valve.cfg --plot=valve.png
  hvdc-jax condition --station=north.toml monthly/ --json
"""

from typing import TYPE_CHECKING

import hvdc_jax as hj
from hvdc_jax.experiments import cli
from hvdc_jax.report import images

if TYPE_CHECKING:
    from hvdc_jax.station.wear import Condition

COMMAND = cli.Command(__doc__, arguments="RECORDING")
STATION = COMMAND.text("station", "The MMC's station file, or an example's name.", required=True)
CHANNEL_MAP = COMMAND.text("channel_map", "A table that says which of the files' channels are which.")
SENSOR_ERROR = COMMAND.number("sensor_error", "How far each sensor's gain may be off, as a share. By default 0.005.")
READING = COMMAND.reading()
PLOT = COMMAND.text("plot", "Draw a map of the valve, and the trend, to this .png, .pdf or .svg file.")
OVERWRITE = COMMAND.switch("overwrite", "Replace the plot if it exists.")
JSON = COMMAND.switch("json", "Print a JSON line for each capacitor of each recording, not a table of the worst.")
_LEAST_ROWS = 20


def main(arguments: list[str]) -> int:
    if PLOT.value:
        images.check_target(PLOT.value, OVERWRITE.value)
    accuracy = {} if SENSOR_ERROR.value is None else {"sensor_error": SENSOR_ERROR.value}
    found = hj.condition(STATION.value, arguments, CHANNEL_MAP.value, **accuracy, **READING())
    if JSON.value:
        dates = found.table["date"].dt.strftime("%Y-%m-%dT%H:%M:%S")
        cli.print_rows(found.table.assign(date=dates).to_dict("records"), True)
    elif len(found.latest):
        _print_worst(found)
    for note in found.notes:
        cli.say(f"Note: {note}.")
    for error in found.errors.values():
        cli.say(f"Error: {error}")
    if PLOT.value:
        hj.plot_condition(found, PLOT.value, OVERWRITE.value)
    return int(bool(found.errors))


def _print_worst(found: "Condition") -> None:
    latest = found.latest
    worst = latest.head(max(_LEAST_ROWS, latest["worn"].sum()))
    millifarads = {f"{name} (mF)": 1e3 * worst[name] for name in ("capacitance", "low", "high")}
    shares = {f"{name.replace('_', ' ')} (%)": 100 * worst[name] for name in ("of_nameplate", "loss", "loss_per_year")}
    shares = {name: values.map("{:.1f}".format, na_action="ignore") for name, values in shares.items()}
    table = worst[["arm", "submodule"]].assign(
        **millifarads, **shares, worn=worst["worn"].map({True: "yes", False: ""})
    )
    cli.print_rows(table.assign(file=worst["file"]).to_dict("records"), False)
    print(f"\n{latest['worn'].sum()} of {len(latest)} capacitors are worn. These are the worst, and --json lists all.")


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
