"""Writes a model as an ONNX file, which takes raw signals and runs without JAX.

Examples:
  hvdc-jax export --station=north.toml --out=north.onnx --streaming
  hvdc-jax export --model=model --out=model.onnx
"""

import hvdc_jax as hj
from hvdc_jax.experiments import cli

COMMAND = cli.Command(__doc__)
MODEL = COMMAND.model()
OUT = COMMAND.text("out", "The .onnx file to write.", required=True)
STREAMING = COMMAND.switch(
    "streaming", "Write a model that follows streams in the form that takes samples as they come."
)
OVERWRITE = COMMAND.switch("overwrite", "Replace the file if it exists.")
JSON = COMMAND.switch("json", "Print JSON, not a table.")


def main(_: list[str]) -> None:
    from hvdc_jax.onnx_export.exporting import check_target, metadata

    check_target(OUT.value, OVERWRITE.value)
    model = MODEL()
    hj.export(model, OUT.value, OVERWRITE.value, STREAMING.value)
    cli.print_facts({"file": OUT.value} | metadata(model, STREAMING.value), JSON.value)


def run() -> None:
    COMMAND.run(main)


if __name__ == "__main__":
    run()
