"""Follows a stream of samples, such as an MMC's currents, and prints each alarm when it happens.

FILE may be - for standard input. The label "unknown" is no alarm: it tells of the signals or the stream.

Examples:
  hvdc-jax monitor --station=north.toml recorder.csv
  hvdc-jax monitor --model=model recorder.csv --follow
  acquire | hvdc-jax monitor --model=model - --json
"""

import dataclasses

import hvdc_jax as hj
from hvdc_jax.errors import require
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__, arguments="FILE")
MODEL = COMMAND.model()
CHANNEL_MAP = COMMAND.text("channel_map", "A table that says which of the file's channels are the model's.")
READING = COMMAND.reading()
FOLLOW = COMMAND.switch("follow", "Wait for the file to grow, and go on with its successor, until Ctrl-C.")
THRESHOLD = COMMAND.number(
    "threshold", "In place of the model's, which `inspect` shows. Lower is earlier and less safe."
)
JSON = COMMAND.switch("json", "Print JSON lines, not a table.")


def main(arguments: list[str]) -> None:
    require(len(arguments) == 1, f"monitor follows one stream, and got {len(arguments)}. `diagnose` takes many files.")
    count = 0
    for alarm in hj.monitor(MODEL(), arguments[0], CHANNEL_MAP.value, FOLLOW.value, THRESHOLD.value, **READING()):
        count += not alarm.reason
        if JSON.value:
            cli.print_rows([dataclasses.asdict(alarm)], as_json=True)
            continue
        told = [
            alarm.reason,
            alarm.arm != str(alarm.label).lower() and alarm.arm,
            alarm.submodule and f"sub-module {alarm.submodule}",
            alarm.switch and f"{alarm.switch} open",
            alarm.onset and f"onset {alarm.onset:.4f} s",
        ]
        print(f"{alarm.time:12.4f} s  {alarm.label!s:8} {', '.join(map(str, filter(None, told)))}", flush=True)
    cli.say(f"End of the stream: {count} alarm{'s' * (count != 1)}.")


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
