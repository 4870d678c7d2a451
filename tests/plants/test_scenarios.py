"""The table of scenarios, and the manual's example of a user's own."""

import dataclasses

import pytest

import hvdc_jax as hj
from hvdc_jax.configs.loading import scenario_of
from hvdc_jax.plants import scenarios
from hvdc_jax.report import published, tables
from tests.commands import blocks


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    names, folder = {"__name__": __name__}, tmp_path_factory.mktemp("scenario")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(blocks("docs/own-scenario.md", "python")[0], names)
        yield names
    del scenarios.SCENARIOS["sags"]


def test_a_users_scenario_is_simulated_swept_and_stressed(example):
    assert (example["data"].scenario, len(example["data"])) == ("sags", 20)
    assert example["results"].config["scenario"]["depth"] == 0.3
    by_depth = example["stressed"].accuracy.query("condition == 'depth'").set_index("level")["accuracy"]
    assert by_depth["0.002"] < 0.6 and by_depth["0.2"] == 1
    assert published.title_of(example["results"]) == "Voltage sags"


def test_a_config_names_a_users_scenario(example):
    config = hj.load_config("own_data", {"plant": "sags", "seed": 4, "scenario.depth": 0.1})
    assert scenario_of(config) == example["Sags"](seed=4, depth=0.1)


def test_a_study_resumes_and_is_reported_where_its_scenario_is_not_registered(example, monkeypatch):
    monkeypatch.delitem(scenarios.SCENARIOS, "sags")
    resumed = hj.sweep(example["Sags"](depth=0.3), "softmax", 0.5, 1, workdir="runs/sags", progress=False)
    page = hj.write_report(resumed).read_text("utf-8")
    assert "<h1>Fault diagnosis study</h1>" in page and "depth, trained again" in page and "paper" not in page


def test_a_users_paper_stands_beside_the_scores(example, monkeypatch):
    monkeypatch.setattr(example["Sags"], "paper", hj.Paper("A study", "mine", {"f1": {("softmax", 0.5): 91.0}}))
    assert tables.scores(example["results"])["paper's F1 (%)"].tolist() == [91.0]
    assert published.leading_method(example["results"], ["softmax", "mine"]) == "mine"
    assert published.leading_method(example["results"], ["softmax", "cnn"]) == "softmax"


@pytest.mark.parametrize(("name", "methods"), [("mmc_paper", 3), ("dc_filter_paper", 19)])
def test_published_scores_are_of_the_methods_that_the_configs_run(name, methods):
    paper = hj.scenario(name).paper
    configs = [name, "dc_filter_ablation"] if name == "dc_filter_paper" else [name]
    run = {method for config in configs for method in hj.load_config(config).methods}
    assert {method for method, _ in paper.scores["accuracy"]} == run and len(run) == methods and paper.method in run


def test_the_field_scenario_is_stressed_with_larger_converters_of_its_own_kind():
    variants = list(hj.scenario("mmc_field", least_power=0.5).variants())
    assert [variant.scenario.submodules for variant in variants] == [9, 20, 50, 200]
    assert {(variant.scenario.least_power, variant.scenario.records_per_class) for variant in variants} == {(0.5, 60)}


@dataclasses.dataclass(frozen=True)
class Seedless(hj.Scenario):
    name = "seedless"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hj.register_scenario(hj.scenario("mmc_paper")), "built in"),
        (lambda: hj.register_scenario(Seedless()), "seed"),
        (lambda: hj.register_scenario(Seedless), "instance"),
        (lambda: hj.simulate(Seedless()), "must return a Dataset"),
        (lambda: hj.simulate(3), "Expected a scenario"),
        (lambda: hj.simulate("mmc_feild"), "mmc_field"),
    ],
)
def test_what_is_no_scenario_is_refused(call, message):
    with pytest.raises(hj.InputError, match=message):
        call()
