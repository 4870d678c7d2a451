import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

from hvdc_jax.methods.table import ABLATIONS
from hvdc_jax.report import tables
from hvdc_jax.study import metrics, statistics


def test_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    targets, predictions = rng.integers(0, 5, 200), rng.integers(0, 4, 200)
    macro = {"average": "macro", "zero_division": 0}
    assert metrics.score(targets, predictions, healthy=1) == {
        "accuracy": reference.accuracy_score(targets, predictions),
        "detection_accuracy": reference.accuracy_score(targets != 1, predictions != 1),
        "precision": reference.precision_score(targets, predictions, **macro),
        "recall": reference.recall_score(targets, predictions, **macro),
        "f1": reference.f1_score(targets, predictions, **macro),
    }
    assert np.isnan(metrics.score(targets, predictions, healthy=None)["detection_accuracy"])


def test_the_correction_shrinks_the_plain_t_statistic():
    differences = np.random.default_rng(0).normal(0.01, 0.02, 20)
    plain = stats.ttest_1samp(differences, 0)
    p, half_width = statistics.corrected_t_test(differences, 1000, 4000)
    np.testing.assert_allclose(p, 2 * stats.t.sf(abs(plain.statistic) / 6**0.5, 19))
    np.testing.assert_allclose(half_width, 6**0.5 * np.ptp(plain.confidence_interval()) / 2)


@pytest.mark.parametrize("repeats", [2, 3, 5, 20])
@pytest.mark.parametrize(("records_better", "test_records"), [(0, 10), (1, 3), (1, 10), (10, 10), (1, 1), (30, 100)])
def test_equal_differences_claim_no_more_than_exact_tests_could(repeats, records_better, test_records):
    difference = records_better / test_records
    p, half_width = statistics.corrected_t_test(np.full(repeats, difference), test_records, 3 * test_records)
    by_repeats = stats.binomtest(repeats, repeats).pvalue
    by_records = stats.binomtest(4 * records_better, 4 * records_better).pvalue if records_better else 1
    assert 1 >= p >= max(by_repeats, by_records) * (1 - 1e-9) and half_width > 0
    assert (half_width < difference - 1e-12) == (p < 0.05)


def test_a_clear_lead_is_still_found_and_its_p_is_not_printed_as_zero():
    rows = [{"method": name, "repeat": k, "accuracy": 0.7 + 0.3 * (name == "a")} for name in "ab" for k in range(20)]
    tests = statistics.compare_methods(
        pd.DataFrame(rows).assign(test_proportion=0.2, test_records=100, train_records=400)
    )
    shown = tables.comparisons(tests)
    cells = dict(zip(shown.columns, tables.cells(shown)[0], strict=True))
    assert cells["p"] == cells["p, Holm"] == "< 0.0001" and 1 < float(cells["95 % half-width"]) < 10


def test_holm():
    np.testing.assert_allclose(statistics.holm([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02])


def test_main_effects_recover_planted_ones():
    planted = {"a": 0.02, "b": 0.05, "c": 0.0, "d": -0.01}
    rows = [
        {
            "method": method.name,
            "repeat": repeat,
            "accuracy": 0.8 + 0.01 * repeat + sum(map(planted.get, letters)),
        }
        for letters, method in ABLATIONS.items()
        for repeat in range(3)
    ]
    table = pd.DataFrame(rows).assign(test_proportion=0.2, test_records=1, train_records=4)
    np.testing.assert_allclose(statistics.main_effects(table)["difference"], list(planted.values()), atol=1e-12)
    against = statistics.compare_methods(table, "drncnn").set_index("against")["difference"]
    assert len(against) == 15 and np.isclose(against["drncnn_plain"], 0.06)
    assert statistics.main_effects(table[table["method"] != "drncnn_a"]).empty
