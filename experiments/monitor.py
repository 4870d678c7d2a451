"""Follows a stream of an MMC's nine currents, and prints each alarm when it happens. FILE may be - for standard input.

The label "unknown" is no alarm: it says what is wrong with the currents or with the stream.

Examples:
  hvdc-jax monitor --model=model recorder.csv --follow
  acquire | hvdc-jax monitor --model=model - --json
"""

import dataclasses

import hvdc_jax as hj
from hvdc_jax.errors import require
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__, arguments="FILE")
MODEL = COMMAND.text(
    "model", "The folder of an arm_net model, such as `train --config=mmc_field` writes.", required=True
)
CHANNEL_MAP = COMMAND.text("channel_map", "A table that says which of the file's channels are the nine currents.")
READING = COMMAND.reading()
FOLLOW = COMMAND.switch("follow", "Wait for the file to grow, and go on with its successor, until Ctrl-C.")
THRESHOLD = COMMAND.number(
    "threshold", "In place of the model's, which `inspect` shows. Lower is earlier and less safe."
)
JSON = COMMAND.switch("json", "Print JSON lines, not a table.")


def main(arguments: list[str]) -> None:
    require(len(arguments) == 1, f"monitor follows one stream, and got {len(arguments)}. `diagnose` takes many files.")
    count = 0
    for alarm in hj.monitor(
        hj.Model.load(MODEL.value), arguments[0], CHANNEL_MAP.value, FOLLOW.value, THRESHOLD.value, **READING()
    ):
        count += not alarm.reason
        if JSON.value:
            cli.print_rows([dataclasses.asdict(alarm)], as_json=True)
            continue
        told = [alarm.reason, alarm.switch and f"{alarm.switch} open", alarm.onset and f"onset {alarm.onset:.4f} s"]
        print(f"{alarm.time:12.4f} s  {alarm.label!s:8} {', '.join(map(str, filter(None, told)))}", flush=True)
    cli.say(f"End of the stream: {count} alarm{'s' * (count != 1)}.")


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
