"""What a study's scenario tells its report. A user's own data, or an unregistered scenario, gets the defaults."""

import dataclasses

from hvdc_jax.plants.protocol import Paper, Scenario
from hvdc_jax.plants.scenarios import SCENARIOS
from hvdc_jax.study.results import Results


def title_of(results: Results) -> str:
    return SCENARIOS.get(results.data.scenario, Scenario).title


def paper_of(results: Results) -> Paper:
    """Its scores are of random splits, so they do not stand beside those of `split_by`."""
    paper = SCENARIOS.get(results.data.scenario, Scenario).paper
    return dataclasses.replace(paper, scores={}) if results.config.get("split_by") else paper


def leading_method(results: Results, among: list[str]) -> str:
    """The method to show where there is room for only one: the paper's own, or else the first."""
    proposed = paper_of(results).method
    return proposed if proposed in among else among[0]
