"""Builds a data set from your own recordings, sorted into a folder per class or listed in a manifest.

Examples:
  hvdc-jax import --source=records --out=mine.h5 --healthy=no_fault
  hvdc-jax import --source=manifest.xlsx --out=mine.h5 --channel_map=channels.csv --window=0.1
"""

from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__, uses_jax=False)
SOURCE = COMMAND.text(
    "source",
    "A folder that holds a folder for each class, or a manifest: a table with the columns file and label,"
    " and any of group, start, end and onset.",
    required=True,
)
OUT = COMMAND.text("out", "The HDF5 file to write.", required=True)
CHANNEL_MAP = COMMAND.text(
    "channel_map",
    "A table with the column channel, and any of source, scale, reverse and unit. By default, the analog"
    " channels are taken as they are.",
)
HEALTHY = COMMAND.text("healthy", 'The label that means "no fault". By default, one with a usual name, as "normal" is.')
REGRESSION = COMMAND.switch(
    "regression", "The labels are numbers to estimate. By default, they are if they have a unit or mostly differ."
)
READING = COMMAND.reading()
RESAMPLE_TO = COMMAND.number("resample_to", "The data set's rate in Hz. By default, the files' lowest.")
WINDOW = COMMAND.number("window", "The records' length in seconds. By default, that of the shortest file.")
CROP = COMMAND.switch("crop", "Take only one record from each file, at its onset or else its start.")
OVERWRITE = COMMAND.switch("overwrite", "Replace the file if it exists.")
JSON = COMMAND.switch("json", "Print a JSON line, not a table.")


def main(_: list[str]) -> None:
    from hvdc_jax.data import store
    from hvdc_jax.formats.importing import import_recordings

    store.check_target(OUT.value, OVERWRITE.value)
    data = import_recordings(
        SOURCE.value,
        channel_map=CHANNEL_MAP.value,
        healthy=HEALTHY.value,
        regression=REGRESSION.value if COMMAND.flags["regression"].present else None,
        resample_to=RESAMPLE_TO.value,
        window=WINDOW.value,
        crop=CROP.value,
        **READING(),
    )
    data.save(OUT.value, OVERWRITE.value)
    shape = dict(zip(("records", "samples", "channels"), data.signals.shape, strict=True))
    facts = {"sample_rate": data.sample_rate, "classes": len(data.classes) or None, "healthy": data.healthy}
    cli.print_rows([{"file": OUT.value, **shape, **facts}], JSON.value)


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
