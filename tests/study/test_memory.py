"""Data and jobs that are too big for the memory, which HVDC_JAX_MEMORY makes small."""

import dataclasses
import shutil
import tracemalloc

import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax import runtime
from hvdc_jax.methods import table
from hvdc_jax.training import minibatch
from hvdc_jax.training.batches import Job, Trainer
from hvdc_jax.training.task import Fit
from tests.toys import renew_checksum, three_phase

DATA = three_phase(per_class=40, samples=2000)  # 2.9 MB
JOBS = [Job(np.arange(k, 120, 2), np.random.SeedSequence(k)) for k in range(4)]
CNN = table.resolve("cnn", {"window": 200, "decimation": 2, "stride": 3, "pool": 2, "epochs": 2})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    DATA.save(path := tmp_path_factory.mktemp("large") / "data.h5")
    return path


@pytest.fixture
def limit(monkeypatch):
    return lambda size: monkeypatch.setenv(runtime.MEMORY_VARIABLE, size)


def test_training_in_pieces_gives_the_results_of_training_in_memory(path, limit, tmp_path):
    study = {"methods": CNN, "repeats": 3, "chunk_size": 3, "progress": False}
    whole = hj.sweep(hj.Dataset.load(path), **study)
    limit("5MB")
    data = hj.Dataset.load(path)
    assert Trainer(CNN, data).needs.in_pieces and not data.signals.flags.writeable
    pieces = hj.sweep(data, **study, workdir=tmp_path)
    for key, fit in whole.fits.items():
        np.testing.assert_allclose(pieces.fits[key].losses, fit.losses, rtol=1e-4)
        np.testing.assert_array_equal(pieces.fits[key].predictions, fit.predictions)
    assert hj.evaluate_sweep(tmp_path)["agrees"].all()


def test_the_default_method_trains_from_a_file_that_is_never_held_whole(limit, tmp_path):
    three_phase(per_class=20, samples=30_000).save(tmp_path / "data.h5")  # 22 MB
    limit("60MB")
    tracemalloc.start()
    data = hj.Dataset.load(tmp_path / "data.h5")
    assert data.fingerprint and tracemalloc.get_traced_memory()[1] < 2e6
    tracemalloc.stop()
    method = dataclasses.replace(
        table.resolve("rocket", {"kernels": 8, "dilations": 4, "window": 500, "positions": 32}), folds=1
    )
    model = hj.train(data, method.configured({"windows_per_record": 1}), progress=False)
    assert model.calibration.accuracy > 0.95 and len(model.envelope.seen) == len(data)
    assert hj.evaluate(model, data)["accuracy"] > 0.95


def greedy_fit(task, key):
    """Returns 40 MB, which only the compiler can know."""
    variables = task.network.init(key, task.inputs(slice(1)))
    return Fit(variables | {"ballast": {"all": jnp.zeros(10**7)}}, task.inputs(slice(1)).mean()[None])


def test_a_chunk_too_big_for_the_memory_is_split(limit):
    method = dataclasses.replace(CNN, fit=greedy_fit)
    limit("100MB")
    chunks = list(Trainer(method, DATA, chunk_size=4).run(JOBS, 60))
    assert [len(chunk) for chunk in chunks] == [1] * 4
    limit("1GB")
    (together,) = Trainer(method, DATA, chunk_size=4).run(JOBS, 60)
    np.testing.assert_allclose([chunk[0].losses for chunk in chunks], [one.losses for one in together], atol=1e-5)


def indexing_fit(task, key):
    return minibatch.fit(task, jax.random.fold_in(key, task.signals[0, 0, 0].astype(int)))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("softmax", "softmax, which cannot train in pieces, needs 5.76 MB of memory, and 5 MB .* HVDC_JAX_MEMORY"),
        (CNN.configured({"filters": 10**9}), r"One fit of cnn needs [\d.]+ TB"),
        (CNN.configured({"filters": 2000}), r"One fit of cnn needs [\d.]+ MB"),  # Only its activations are too big.
        (dataclasses.replace(CNN, fit=indexing_fit), "cnn cannot train in pieces.*1.44 MB"),
    ],
)
def test_what_cannot_fit_is_refused_with_its_size(limit, method, message):
    limit("5MB")
    with pytest.raises(hj.InputError, match=message):
        hj.sweep(DATA, method, repeats=1, progress=False)


def test_a_compressed_file_too_big_to_load_is_refused(path, limit, tmp_path):
    with h5py.File(shutil.copy(path, tmp_path), "a") as file:
        file.create_dataset("signals", data=file.pop("signals")[()], compression="lzf")
    renew_checksum(tmp_path / "data.h5")
    assert hj.Dataset.load(tmp_path / "data.h5").fingerprint == DATA.fingerprint
    limit("2MB")
    with pytest.raises(hj.InputError, match=r"Loading .*data.h5 needs 2.88 MB"):
        hj.Dataset.load(tmp_path / "data.h5")


@pytest.mark.parametrize(("text", "size"), [("1.5MB", 1_500_000), ("2 GiB", 2**31), ("3g", 3e9), ("8", 0), ("0GB", 0)])
def test_the_limit_is_read_or_refused(limit, text, size):
    limit(text)
    if size:
        assert runtime.memory_setting() == size
    else:
        with pytest.raises(hj.InputError, match="HVDC_JAX_MEMORY must be a size"):
            runtime.available_memory()


def test_a_containers_limit_counts_and_its_cached_files_do_not(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    files = {
        "own": "0::/job/step",
        "job/step/memory.max": "max",
        "job/memory.max": "9000",
        "job/memory.current": "5000",
    }
    for name, text in (files | {"job/memory.stat": "anon 2000\nactive_file 1000\ninactive_file 2000"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(runtime, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(runtime, "_CGROUP_ROOT", tmp_path)
    assert runtime.available_memory() == 7000
