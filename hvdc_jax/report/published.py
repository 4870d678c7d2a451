"""The figures that the two papers publish, in per cent. Their data are not ours."""

from hvdc_jax.methods.table import ABLATIONS

MMC_SOURCE = "Wang et al., Sensors 20, 4438 (2020)"
DC_FILTER_SOURCE = "Machines 12, 185 (2024)"

# At 0.2, 0.5 and 0.8 these are the mean diagonals of the paper's confusion matrices.
MMC_ACCURACY = {
    "cnn": {0.1: 98.6, 0.2: 97.6, 0.5: 96.3, 0.8: 93.9, 0.9: 93.0},
    "ae_dnn": {0.1: 97.6, 0.2: 97.5, 0.5: 97.0, 0.8: 95.2, 0.9: 92.1},
    "softmax": {0.2: 99.5, 0.5: 98.9, 0.8: 96.1, 0.9: 93.5},
}
_PERFECT = {tenths / 10: 100.0 for tenths in range(1, 10)}
MMC_DETECTION = {
    "cnn": _PERFECT | {0.6: 99.9, 0.8: 99.8, 0.9: 99.7},
    "ae_dnn": _PERFECT | {0.8: 99.9, 0.9: 99.7},
    "softmax": _PERFECT,
}

DC_FILTER_PROPORTION = 0.2
_TABLE_4 = {
    "": (89.316, 90.96, 89.31, 88.70),
    "a": (91.310, 94.02, 91.31, 91.11),
    "b": (92.877, 94.73, 92.87, 93.11),
    "c": (90.743, 91.90, 90.74, 90.87),
    "d": (92.450, 94.40, 92.45, 92.32),
    "ab": (98.148, 98.34, 98.14, 98.15),
    "ac": (96.438, 97.21, 96.43, 96.52),
    "ad": (96.011, 96.42, 96.01, 96.04),
    "bc": (97.863, 98.22, 97.86, 97.90),
    "bd": (96.581, 97.04, 96.58, 96.64),
    "cd": (96.296, 96.83, 96.29, 96.30),
    "abc": (99.002, 99.16, 99.00, 99.00),
    "abd": (98.860, 99.05, 98.86, 98.86),
    "acd": (96.011, 96.98, 96.01, 96.06),
    "bcd": (98.005, 98.34, 98.00, 98.03),
    "abcd": (99.287, 99.43, 99.28, 99.29),
}
# Accuracy, precision, recall and F1 by method, from Tables 4 and 5.
DC_FILTER_SCORES = {ABLATIONS[letters].name: scores for letters, scores in _TABLE_4.items()} | {
    "fc": (85.312, 86.74, 86.31, 86.06),
    "rnn": (90.028, 90.08, 90.02, 88.69),
    "lstm": (95.293, 95.82, 95.29, 95.30),
}
# Table 3, by the channel numbers that it gives.
DC_FILTER_PAIRS = {
    ("IdLH_A2", "IdLH_B2"): 0.999916,
    ("UdCH_A2", "UdCH_B1"): 0.996388,
    ("SER2DCP1", "SER1DCP2"): 0.989927,
    ("DIFrms", "SER1DCP1"): 0.976978,
}
