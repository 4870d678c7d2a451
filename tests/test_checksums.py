"""A flipped bit in what is stored is told as damage, or changes nothing."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.study.robustness import Robustness
from tests.study.processes import assert_same
from tests.toys import three_phase

FORMAT_1 = Path(__file__).with_name("format_1")
DATA = three_phase(per_class=4, samples=20)


def outcomes(file, load, count):
    """Flips one bit at a time, at `count` places, and yields what loaded without an error."""
    whole = file.read_bytes()
    bits = np.random.default_rng(0).permutation(8 * len(whole))[:count]
    for bit in bits.tolist():
        content = bytearray(whole)
        content[bit // 8] ^= 1 << bit % 8
        file.write_bytes(content)
        try:
            yield load()
        except hj.InputError as error:
            assert "damaged" in str(error), error
    file.write_bytes(whole)


def test_data_set(tmp_path):
    DATA.save(path := tmp_path / "data.h5")
    assert not list(outcomes(path, lambda: hj.Dataset.load(path), 400))
    assert hj.Dataset.load(path).fingerprint == DATA.fingerprint


def test_model(tmp_path, capfd):
    hj.Model.load(FORMAT_1 / "model").save(folder := tmp_path / "model")
    whole = hj.Model.load(folder)
    for file in [file for file in folder.rglob("*") if file.is_file()]:
        for model in outcomes(file, lambda: hj.Model.load(folder), 300 if file.name == "model.json" else 10):
            assert file.name == "model.json"  # As where 1e-05 becomes 1E-05.
            jax.tree.map(np.testing.assert_array_equal, model.variables, whole.variables)
            assert hj.describe(model) == hj.describe(whole)
    assert capfd.readouterr().err == ""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    results = hj.sweep(DATA, "softmax", 0.25, 1, workdir=tmp_path_factory.mktemp("study"), progress=False)
    hj.robustness(results, sample_rates=(), progress=False)
    return results


@pytest.mark.parametrize("name", ["study.json", "records.h5", "fits/softmax/test_0.25/repeat_00.npz"])
def test_sweep(study, tmp_path, name):
    folder = shutil.copytree(study.workdir, tmp_path / "copy")
    for results in outcomes(folder / name, lambda: hj.load_results(folder), 60):
        assert_same(results, study)
        assert results.table.equals(study.table) and results.config == study.config
        for ours, theirs in zip(results.fits.values(), study.fits.values(), strict=True):
            np.testing.assert_equal(ours.to_arrays(), theirs.to_arrays())


def test_the_tables_of_the_stress_tests(study, tmp_path):
    folder = shutil.copytree(study.workdir, tmp_path / "copy")
    assert not list(outcomes(folder / "robustness" / "accuracy.csv", lambda: Robustness.stored(folder), 20))
    assert len(Robustness.stored(folder).accuracy)
