"""The sentences that open a report: which method won, and whether significantly."""

import pandas as pd

from hvdc_jax.errors import listed
from hvdc_jax.study import statistics
from hvdc_jax.study.results import Results


def summary(results: Results) -> str:
    """Ranks the methods by their mean over the splits that all of them have. The tests cover every pair."""
    score, table = results.score, results.table
    by_split = table.pivot(index=["test_proportion", "repeat"], columns="method", values=score.column)
    by_split = by_split[table["method"].unique()].dropna(axis="columns", how="all").dropna()
    if by_split.empty:
        return "No split has a score of every method, so none has won."
    means = by_split.mean().sort_values(ascending=score.sign < 0, kind="stable")
    best, shares = str(means.index[0]), by_split.index.unique("test_proportion")
    value = f"{score.factor * means.iloc[0]:.4g} {score.unit}".rstrip()
    scope = f"over {len(by_split)} split{'s' * (len(by_split) > 1)}" + f" at {len(shares)} test proportions" * (
        len(shares) > 1
    )
    if len(means) == 1:
        return f"{best} has a mean {score.name} of {value} {scope}. No other method has a score."
    tied = [str(name) for name in means.index[(means - means.iloc[0]).abs() < 1e-12]]
    opening = f"{best} has" if len(tied) == 1 else f"{listed(tied)} tie for"
    lead = f"{opening} the best mean {score.name}, {value} {scope}."
    tests = statistics.compare_methods(table)
    if results.config["repeats"] < (least := statistics.least_repeats(len(tests))):
        return f"{lead} No difference is significant: with so many comparisons, that takes {least} splits or more."
    rivals = [str(name) for name in means.index if name not in tied]
    return " ".join([lead, *_significance(tests, best, rivals, score.sign)])


def _significance(tests: pd.DataFrame, best: str, rivals: list[str], sign: int) -> list[str]:
    """A sentence for each outcome, with the rivals that have it."""
    by_outcome: dict[str, list[str]] = {}
    for rival in rivals:
        own = tests[tests["method"].isin([best, rival]) & tests["against"].isin([best, rival])]
        lead = sign * own["difference"].where(own["method"] == best, -own["difference"])
        wins, losses = (int((side * lead[own["p_holm"] < statistics.LEVEL] > 0).sum()) for side in (1, -1))
        outcome = "is significantly better than {}" if wins else "is not significantly better than {}"
        outcome += f" at {wins} of {len(own)} proportions" * (0 < wins < len(own))
        outcome += f", and significantly worse at {losses} of {len(own)} proportions" * bool(losses)
        by_outcome.setdefault(outcome, []).append(rival)
    sentences = [f"{best} {outcome.format(listed(names, 20))}." for outcome, names in by_outcome.items()]
    level = f"Significant means p < {statistics.LEVEL:g} in paired tests, with Holm's adjustment over all pairs."
    return [*sentences, level] if sentences else []
