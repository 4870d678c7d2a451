"""The commands, run as a user runs them."""

import json
import zipfile

import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.configs.loading import SHIPPED, parse_value
from hvdc_jax.experiments.main import COMMANDS
from tests.commands import run
from tests.toys import three_phase, write_csv


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_an_example_and_only_its_own_flags(command):
    text = run(command, "--help").stdout
    assert f"hvdc-jax {command}" in text and "--json" in text and "logtostderr" not in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("swep", "Did you mean 'sweep'"),
        ("sweep --config=demo", "--workdir is missing"),
        ("sweep --config=demo --workdri=w", "Did you mean '--workdir'"),
        ("sweep --config=demo --workdir=w --config.repeets=2", "Did you mean 'repeats'"),
        ("sweep --config=demo --workdir=w --config.test_proportions=1.5", "between 0 and 1"),
        ("evaluate --model=m", "--model and --data"),
        ("inspect absent.cfg", "absent.cfg"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(tmp_path, words, message):
    error = run(*words.split(), cwd=tmp_path, status=1).stderr
    assert message in error and len(error.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("1e-3", 0.001),
        ("true", True),
        ("cnn", "cnn"),
        ("cnn,softmax", ("cnn", "softmax")),
        ("[cnn]", ("cnn",)),
        ("(0.2, 0.5)", (0.2, 0.5)),
    ],
)
def test_values_as_typed(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"scenario.records_per_clas": 3}, "records_per_class"),
        ({"scenario.circuit.nonsense": 3}, "nonsense"),
        ({"settings.cnm.epochs": 3}, "Did you mean 'cnn'"),
        ({"settings.all.epoks": 3}, "Did you mean 'epochs'"),
        ({"settings.epochs": 3}, "settings.all.epochs"),
        ({"repeats": "many"}, "whole number"),
        ({"repeats.x": 1}, "no fields"),
    ],
)
def test_a_mistyped_config_field_is_named(overrides, message):
    with pytest.raises(hj.InputError, match=message):
        hj.load_config("demo", overrides)


def test_every_shipped_config_loads():
    sizes = {
        name: (len(c.methods), len(c.test_proportions), c.repeats) for name in SHIPPED for c in [hj.load_config(name)]
    }
    assert sizes["mmc_paper"] == (3, 9, 20)
    assert sizes["dc_filter_paper"] == (5, 1, 20)
    assert sizes["dc_filter_ablation"] == (16, 1, 20)


def test_a_simulated_study_from_start_to_finish(tmp_path):
    config = ["--config=mmc_paper", "--config.scenario.records_per_class=4", "--config.methods=softmax"]
    study = [*config, "--config.repeats=2", "--config.test_proportions=0.25", "--workdir=run", "--json"]
    (summary,) = rows(run("sweep", *study, cwd=tmp_path))
    assert summary["fits"] == 2 and summary["train_accuracy"] == 1
    assert "data are simulated" in (tmp_path / "run" / "report.html").read_text("utf-8")
    assert [row["agrees"] for row in rows(run("evaluate", "--workdir=run", "--json", cwd=tmp_path))] == [True]
    assert "seed was 0, is now 1" in run("sweep", *study, "--config.seed=1", cwd=tmp_path, status=1).stderr
    run("simulate", *config, "--out=mmc.h5", cwd=tmp_path)
    assert hj.Dataset.load(tmp_path / "mmc.h5").fingerprint == hj.load_results(tmp_path / "run").data.fingerprint
    assert "--overwrite" in run("simulate", *config, "--out=mmc.h5", cwd=tmp_path, status=1).stderr


def test_one_bad_file_does_not_stop_the_rest(tmp_path):
    data = three_phase()
    hj.train(data, "softmax", progress=False).save(tmp_path / "model")
    write_csv(tmp_path / "new" / "a.csv", data.signals[1])
    (tmp_path / "new" / "b.csv").write_text("nothing to see")
    write_csv(tmp_path / "new" / "c.csv", 1000 * data.signals[1])
    done = run("diagnose", "--model=model", "new", "--json", "--plot=plots", cwd=tmp_path, status=1)
    assert [row["label"] for row in rows(done)] == ["a_sag", None, "unknown"]
    assert "b.csv" in done.stderr
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == ["1_a.png", "3_c.png"]


def test_the_motor_currents_go_through_the_same_sweep(shared_data):
    with zipfile.ZipFile(shared_data / "itsc-motor" / "Cropped_Signals_SF.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".csv") and "__MACOSX" not in name]
        signals = [np.loadtxt(archive.open(name), delimiter=",") for name in names]
    data = hj.Dataset.from_arrays(signals, [name.split("/")[-2] for name in names], 1000)
    table = hj.sweep(data, ["softmax", "rocket"], 0.2, repeats=2, progress=False).table
    assert table["detection_accuracy"].isna().all() and (table["test_records"] == 13).all()
    assert table.groupby("method")["accuracy"].mean()["rocket"] > 0.6
