"""The figures that the DC filter paper publishes, in per cent. Its data are not ours."""

from hvdc_jax.plants.protocol import Paper

_TEST_PROPORTION = 0.2
_COLUMNS = ("accuracy", "precision", "recall", "f1")
_TABLE_4 = {
    "drncnn_plain": (89.316, 90.96, 89.31, 88.70),
    "drncnn_a": (91.310, 94.02, 91.31, 91.11),
    "drncnn_b": (92.877, 94.73, 92.87, 93.11),
    "drncnn_c": (90.743, 91.90, 90.74, 90.87),
    "drncnn_d": (92.450, 94.40, 92.45, 92.32),
    "drncnn_ab": (98.148, 98.34, 98.14, 98.15),
    "drncnn_ac": (96.438, 97.21, 96.43, 96.52),
    "drncnn_ad": (96.011, 96.42, 96.01, 96.04),
    "drncnn_bc": (97.863, 98.22, 97.86, 97.90),
    "drncnn_bd": (96.581, 97.04, 96.58, 96.64),
    "drncnn_cd": (96.296, 96.83, 96.29, 96.30),
    "drncnn_abc": (99.002, 99.16, 99.00, 99.00),
    "drncnn_abd": (98.860, 99.05, 98.86, 98.86),
    "drncnn_acd": (96.011, 96.98, 96.01, 96.06),
    "drncnn_bcd": (98.005, 98.34, 98.00, 98.03),
    "drncnn": (99.287, 99.43, 99.28, 99.29),
}
_TABLE_5 = {
    "fc": (85.312, 86.74, 86.31, 86.06),
    "rnn": (90.028, 90.08, 90.02, 88.69),
    "lstm": (95.293, 95.82, 95.29, 95.30),
}
# By the channel numbers that it gives.
_TABLE_3 = {
    ("IdLH_A2", "IdLH_B2"): 0.999916,
    ("UdCH_A2", "UdCH_B1"): 0.996388,
    ("SER2DCP1", "SER1DCP2"): 0.989927,
    ("DIFrms", "SER1DCP1"): 0.976978,
}

DC_FILTER_PAPER = Paper(
    source="Tables 3 to 5 of Machines 12, 185 (2024)",
    method="drncnn",
    scores={
        column: {(method, _TEST_PROPORTION): row[place] for method, row in (_TABLE_4 | _TABLE_5).items()}
        for place, column in enumerate(_COLUMNS)
    },
    correlations=_TABLE_3,
    remark="We split by record. The paper's figures fit a split by window, which leaks.",
)
