"""The `hvdc-jax` script, which hands over to the binary of the command that it is given."""

import importlib
import importlib.metadata
import sys

from hvdc_jax.errors import unknown_name

COMMANDS = {
    "simulate": "simulate a config's data set",
    "import": "build a data set from your own files",
    "inspect": "describe or plot a recording, data set, model or sweep",
    "sweep": "run the repeated-split study, and write its report",
    "report": "write a sweep's report again",
    "train": "train one model for use",
    "evaluate": "score a model, or check a sweep's checkpoints",
    "commission": "check an MMC's wiring on healthy recordings, and make its model",
    "diagnose": "give a verdict on each recording",
    "monitor": "follow a stream of samples, and print alarms",
    "condition": "measure an MMC's capacitors, and their wear over time",
    "export": "write a model as ONNX, to run without JAX",
}


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("--help", "-h", "help"):
        rows = "".join(f"  {name:12}{summary}\n" for name, summary in COMMANDS.items())
        print(f"Usage: hvdc-jax COMMAND [flags]\n\n{rows}\n`hvdc-jax COMMAND --help` shows a command's flags.")
    elif command == "--version":
        print(importlib.metadata.version("hvdc_jax"))
    elif command in COMMANDS:
        del sys.argv[1]
        importlib.import_module(f"hvdc_jax.experiments.{command}").run()
    else:
        sys.exit(f"Error: {unknown_name('command', command, COMMANDS)}")


if __name__ == "__main__":
    main()
