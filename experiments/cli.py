"""What the commands share: flags, help, errors and output. It imports nothing slow, so that help is quick."""

import atexit
import gc
import json
import logging
import math
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from absl import flags

from hvdc_jax import runtime
from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.experiments import plugins
from hvdc_jax.formats.options import ReadKeywords

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from hvdc_jax.diagnosis.model import Model

_OVERRIDE = "--config."


class Command:
    """One binary's flags, apart from those that libraries define, and the way to run it.

    Args:
        usage: The text that --help opens with: what the command does, and an example.
        arguments: The name of its positional arguments, if it needs any.
        uses_jax: Whether to apply the process-wide JAX settings before it starts.
    """

    def __init__(self, usage: str | None, arguments: str = "", uses_jax: bool = True) -> None:
        self.flags = flags.FlagValues()
        self.flags.set_gnu_getopt(True)
        self._usage, self._arguments, self._uses_jax = usage or "", arguments, uses_jax
        self._required: list[str] = []
        self._overrides: dict[str, str] = {}
        self._plugins = flags.DEFINE_multi_string(
            "plugin", [], "Your Python file or module that registers a method or scenario. It is run.", self.flags
        )

    def text(self, name: str, description: str, required: bool = False) -> flags.FlagHolder:
        self._required += [name] * required
        return flags.DEFINE_string(name, None, description, flag_values=self.flags)

    def number(self, name: str, description: str) -> flags.FlagHolder:
        return flags.DEFINE_float(name, None, description, flag_values=self.flags)

    def switch(self, name: str, description: str) -> flags.FlagHolder:
        return flags.DEFINE_bool(name, False, description, flag_values=self.flags)

    def reading(self) -> Callable[[], ReadKeywords]:
        """Defines the flags for reading recordings, and returns the function that collects their values."""
        rate = self.number("sample_rate", "In Hz, of files that have no time, or too few digits in it.")
        encoding = self.text("encoding", "Of the text in the files, such as gbk or cp1251. By default, guessed.")
        table = self.text("table", "The sheet, variable or group, or the run's number, in files that have several.")
        time = self.text(
            "time", 'The time column by name or number, with a unit if it has none, as in "stamp (us)"; or none.'
        )
        return lambda: ReadKeywords(sample_rate=rate.value, encoding=encoding.value, table=table.value, time=time.value)

    def config(self) -> Callable[[], "ConfigDict"]:
        """Defines --config and --station, and returns the function that loads the config."""
        name = self.text(
            "config",
            "demo, mmc_paper, dc_filter_paper, dc_filter_ablation, mmc_field, mmc_valve, dc_filter_field, own_data"
            " (the default with --data), or the path of a config file. --config.FIELD=VALUE overrides a field.",
        )
        station = self.text("station", "For mmc_field or mmc_valve: a station file, or an example's name.")

        def load() -> "ConfigDict":
            has_data = "data" in self.flags and self.flags["data"].value
            require(name.value or has_data, "--config is missing. Try --config=demo.")
            require(not (has_data and station.value), "--station says what to simulate. Leave out either it or --data.")
            from hvdc_jax.configs.loading import load_config, parse_value
            from hvdc_jax.station.nameplate import Station

            overrides = {field: parse_value(text) for field, text in self._overrides.items()}
            return load_config(
                name.value or "own_data", overrides, Station.load(station.value) if station.value else None
            )

        return load

    def model(self) -> Callable[[], "Model"]:
        """Defines --model and --station, and returns the function that loads the model."""
        folder = self.text("model", "The folder that `train` or `commission` wrote.")
        station = self.text(
            "station", "An MMC's station file, or an example's name. By itself, it uses the model that ships."
        )

        def load() -> "Model":
            require(folder.value or station.value, "--model is missing. For an MMC, --station=FILE will do instead.")
            from hvdc_jax.diagnosis.model import Model
            from hvdc_jax.station.nameplate import Station

            return Station.load(station.value).model(folder.value) if station.value else Model.load(folder.value)

        return load

    def run(self, main: Callable[[list[str]], int | None], interrupted: str = "") -> None:
        """Calls `main` with the positional arguments, and exits with the status that it returns."""
        if {"--help", "-h", "--helpfull"} & set(sys.argv):
            print(self._help())
            return
        _show_messages()
        # Importing JAX makes a million objects that stay. Collecting among them takes a quarter of a short command.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        try:
            arguments = self._parse(sys.argv[1:])
            if self._uses_jax:
                runtime.configure()
            for plugin in self._plugins.value:
                plugins.load(plugin)
            sys.exit(main(arguments))
        except BrokenPipeError:  # The reader, such as `head`, has had enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except (InputError, OSError) as error:
            sys.exit(f"Error: {error}")
        except MemoryError as error:
            sys.exit(f"Error: out of memory. {error}".rstrip())
        except RuntimeError as error:  # JAX's own errors are of this kind.
            if not str(error).startswith("RESOURCE_EXHAUSTED"):
                raise
            sys.exit(
                f"Error: the device is out of memory. End what else is using it, or set {runtime.MEMORY_VARIABLE} to"
                " what is free, as in 8GB."
            )
        except KeyboardInterrupt:
            print(f"\nInterrupted. {interrupted}".rstrip(), file=sys.stderr, flush=True)
            sys.stdout.flush()
            os._exit(130)  # All is saved by now, and an orderly exit would wait for the fits that are still running.

    def _parse(self, argv: list[str]) -> list[str]:
        plain, words = [], iter(argv)
        for word in words:
            if word.startswith(_OVERRIDE) and "config" in self.flags:
                field, equals, value = word.removeprefix(_OVERRIDE).partition("=")
                self._overrides[field] = value if equals else next(words, "")
            else:
                plain.append(word)
        try:
            arguments = self.flags(["hvdc-jax", *plain])[1:]
        except flags.UnrecognizedFlagError as error:
            raise unknown_name("flag", f"--{error.flagname}", (f"--{name}" for name in self.flags)) from None
        except flags.Error as error:
            raise InputError(str(error)) from None
        for name in self._required:
            require(self.flags[name].value, f"--{name} is missing: {self.flags[name].help}")
        require(arguments or not self._arguments, f"{self._arguments} is missing. See --help.")
        require(
            self._arguments or not arguments,
            f"Unexpected {' '.join(arguments)!r}. Flags look like --name=value.",
        )
        return arguments

    def _help(self) -> str:
        rows = (
            textwrap.fill(self.flags[name].help, 100, initial_indent=f"  --{name:15} ", subsequent_indent=" " * 20)
            for name in sorted(self.flags, key="plugin".__eq__)
        )
        return "\n".join([self._usage.strip(), "", "Flags:", *rows])


def print_rows(rows: Iterable[Mapping[str, Any]], as_json: bool) -> None:
    """Prints results as JSON lines, or as a table."""
    if as_json:
        for row in rows:
            print(json.dumps(_without_nan(row)), flush=True)
    else:
        import pandas as pd

        table = pd.DataFrame(rows).dropna(axis="columns", how="all")
        print(table.to_string(index=False, na_rep="-", float_format=_number))


def print_facts(facts: Mapping[str, Any], as_json: bool) -> None:
    """Prints a line per fact, then a table for each that is a list of rows."""
    if as_json:
        print_rows([facts], as_json)
        return
    tables = {
        name: value for name, value in facts.items() if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    for name, value in facts.items():
        if name not in tables and value not in (None, [], {}):
            items = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
            items = f"{items:.10g}" if isinstance(items, float) else items
            print(f"{name + ':':26}{', '.join(map(str, items)) if isinstance(items, list) else value}")
    for rows in tables.values():
        print()
        print_rows(rows, as_json)


def say(message: str) -> None:
    """Tells the user something that is not a result."""
    print(message, file=sys.stderr)


def _number(value: float) -> str:
    return f"{value:.4f}" if value == 0 or 1e-4 <= abs(value) < 1e7 else f"{value:.3g}"


def _without_nan(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, Mapping):
        return {name: _without_nan(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _show_messages() -> None:
    """Ours go to standard error as plain lines, and a console that lacks a label's letters escapes them."""
    logger = logging.getLogger("hvdc_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logging.getLogger("absl").setLevel(logging.ERROR)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
