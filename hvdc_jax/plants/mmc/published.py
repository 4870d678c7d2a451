"""The figures that the MMC paper publishes, in per cent. Its data are not ours."""

from hvdc_jax.plants.protocol import Paper

# By method and test proportion. At 0.2, 0.5 and 0.8 these are the mean diagonals of its confusion matrices.
_ACCURACY = {
    "cnn": {0.1: 98.6, 0.2: 97.6, 0.5: 96.3, 0.8: 93.9, 0.9: 93.0},
    "ae_dnn": {0.1: 97.6, 0.2: 97.5, 0.5: 97.0, 0.8: 95.2, 0.9: 92.1},
    "softmax": {0.2: 99.5, 0.5: 98.9, 0.8: 96.1, 0.9: 93.5},
}
_PERFECT = {tenths / 10: 100.0 for tenths in range(1, 10)}
_DETECTION = {
    "cnn": _PERFECT | {0.6: 99.9, 0.8: 99.8, 0.9: 99.7},
    "ae_dnn": _PERFECT | {0.8: 99.9, 0.9: 99.7},
    "softmax": _PERFECT,
}

MMC_PAPER = Paper(
    source="Wang et al., Sensors 20, 4438 (2020)",
    method="cnn",
    scores={
        column: {(method, share): value for method, row in table.items() for share, value in row.items()}
        for column, table in {"accuracy": _ACCURACY, "detection_accuracy": _DETECTION}.items()
    },
)
