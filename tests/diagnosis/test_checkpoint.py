"""Models on disk that are damaged, foreign or half written."""

import contextlib
import dataclasses
import errno
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest
import tensorstore
from orbax.checkpoint import Checkpointer
from orbax.checkpoint import v1 as orbax

import hvdc_jax as hj
from hvdc_jax import integrity
from hvdc_jax.diagnosis import checkpoint
from tests.commands import run
from tests.toys import three_phase, write_csv

STORED = Path(__file__).resolve().parents[1] / "format_1"
SIGNALS = three_phase(per_class=1, samples=40, seed=1).signals


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(STORED / "model", tmp_path / "model"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def describe(folder, settings=None, **changes):
    description = json.loads((folder / "model.json").read_text("utf-8")) | changes
    description["settings"] |= settings or {}
    (folder / "model.json").write_text(json.dumps(description))


def test_arrays_come_back_and_the_files_name_nothing_of_this_machine(tmp_path):
    tree = {
        "a b/é": {"zeros": np.zeros((300, 2), np.float32), "one.two": np.array(True), "none": None, "empty": {}},
        "list": [np.arange(3), {"0": jax.numpy.ones(2, "bfloat16")}, 2.5, *np.eye(9)],
    }
    folder = tmp_path / "my [model]"
    checkpoint.write(folder, {"name": "é"}, tree, overwrite=False)
    description, arrays = checkpoint.read(folder)
    assert description == {"format": "hvdc_jax model", "format_version": 2, "name": "é"}
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, np.asarray(b), strict=True), arrays, tree)
    assert not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(arrays))
    stored = b"".join(contents(folder).values())
    for text in (tempfile.gettempdir(), tmp_path.name, sys.prefix, str(jax.devices()[0])):
        assert text.encode() not in stored
    plain = shutil.copytree(folder, tmp_path / "plain")
    np.testing.assert_array_equal(orbax.load(plain / "checkpoint")["list"][0], np.arange(3))


def test_arrays_that_were_saved_from_a_device_load_without_it(folder):
    shutil.rmtree(folder / "checkpoint")
    orbax.save(folder / "checkpoint", {"weights": jax.numpy.arange(3)})
    devices = folder / "checkpoint" / "state" / "_sharding"
    devices.write_text(devices.read_text().replace(str(jax.devices()[0]), "cuda:7"))
    np.testing.assert_array_equal(checkpoint.read(folder)[1]["weights"], [0, 1, 2])


def test_a_cut_or_missing_file_is_refused_or_changes_nothing(folder, capfd):
    whole, refused = hj.Model.load(folder), 0
    for path, content in contents(folder).items():
        for kept in (len(content) // 2, len(content) - 1, 0, None):
            path.unlink() if kept is None else path.write_bytes(content[:kept])
            try:
                model = hj.Model.load(folder)
            except hj.InputError as error:
                refused += 1
                assert str(error).startswith(str(folder)) and "\n" not in str(error) and ".cc:" not in str(error)
            else:
                jax.tree.map(np.testing.assert_array_equal, model.variables, whole.variables)
                jax.tree.map(np.testing.assert_array_equal, vars(model.envelope), vars(whole.envelope))
        path.write_bytes(content)
    assert refused >= 16 and capfd.readouterr().err == ""


def test_the_command_prints_one_line_for_a_damaged_model(folder):
    for path in (folder / "checkpoint" / "state" / "ocdbt.process_0" / "d").iterdir():
        path.write_bytes(path.read_bytes()[:10])
    done = run("diagnose", f"--model={folder}", write_csv(folder.parent / "trip.csv", SIGNALS[0]), status=1)
    assert len(done.stderr.splitlines()) == 1 and "is damaged" in done.stderr


@pytest.mark.parametrize("text", ["[1]", '{"format": "keras"}', '{"format": "hvdc_jax model"}'])
def test_a_foreign_description(folder, text):
    (folder / "model.json").write_text(text)
    with pytest.raises(hj.InputError, match="is not a hvdc_jax model"):
        hj.Model.load(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "format version 3.*Upgrade"),
        ({"method": "os.system"}, "needs the method 'os.system'"),
        ({"classes": ["a", "normal"]}, "do not fit its settings"),
        ({"classes": ["a", "normal", "a"]}, "distinct"),
        ({"healthy": "fine"}, "healthy label"),
        ({"channels": ["Ia", "Ib"]}, "2 channels and 3 units"),
        ({"channels": ["Ia", "Ib"], "units": ["A", "A"]}, r"scaling's \w+ has shape \(3,\)"),
        ({"samples": 41}, "envelope's healthy"),
        ({"samples": 40.5}, "samples is 40.5"),
        ({"sample_rate": "fast"}, "sample_rate"),
        ({"calibration": {"temperature": -1, "accuracy": 1, "records": 1}}, "temperature is -1"),
        ({"settings": {"kernels": 16}}, "kernels have shape"),
        ({"settings": {"colour": 1}}, "damaged.*colour"),
    ],
)
def test_a_description_that_does_not_fit(folder, changes, message):
    describe(folder, **changes)
    with pytest.raises(hj.InputError, match=message):
        hj.Model.load(folder)


def test_weights_that_the_settings_would_ignore(tmp_path):
    folder = Path(shutil.copytree(STORED / "sweep/checkpoints/drncnn/test_0.25/repeat_00", tmp_path / "model"))
    describe(folder, {"prelu": False})
    with pytest.raises(hj.InputError, match="no use for slope_0"):
        hj.Model.load(folder)


def test_loading_imports_nothing_that_the_checkpoint_names(folder, monkeypatch):
    """Orbax may refuse such a checkpoint or pass over the name. Either is safe."""
    (folder / "planted.py").write_text("Handler = None")
    monkeypatch.syspath_prepend(folder)
    (folder / "checkpoint" / "_CHECKPOINT_METADATA").write_text('{"item_handlers": {"state": "planted.Handler"}}')
    layout = folder / "checkpoint" / "state" / "_METADATA"
    layout.write_text(layout.read_text().replace("np.ndarray", "planted.Handler"))
    with contextlib.suppress(hj.InputError):
        hj.Model.load(folder)
    assert "planted" not in sys.modules


@pytest.mark.parametrize("part", ["model.json", "checkpoint", "checkpoint/state/d", "checkpoint/state/manifest.ocdbt"])
def test_a_link_out_of_the_folder_is_not_followed(folder, part):
    try:
        (folder.parent / "link").symlink_to(folder)
    except OSError:
        pytest.skip("this system allows no links")
    assert hj.Model.load(folder.parent / "link").samples == 40
    (folder / part).symlink_to((folder / part).rename(folder.parent / "outside"))
    with pytest.raises(hj.InputError, match="outside the folder"):
        hj.Model.load(folder)


def test_an_array_name_cannot_lead_out_of_the_folder(folder):
    outside = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(folder.parent / "outside")}}
    tensorstore.open(outside, create=True, dtype="float32", shape=[1]).result().write([7]).result()
    kind = {"value_type": "np.ndarray", "skip_deserialize": False}
    for name in ("../../../outside", str(folder.parent / "outside")):
        entry = {"key_metadata": [{"key": name, "key_type": 2}], "value_metadata": kind}
        layout = {"use_ocdbt": False, "use_zarr3": True, "store_array_data_equal_to_fill_value": True}
        (folder / "checkpoint/state/_METADATA").write_text(json.dumps(layout | {"tree_metadata": {name: entry}}))
        with pytest.raises(hj.InputError, match="not stored as hvdc_jax stores them"):
            checkpoint.read(folder)
        layout |= {"use_ocdbt": True, "tree_metadata": {name: entry}}
        (folder / "checkpoint/state/_METADATA").write_text(json.dumps(layout))
        with pytest.raises(hj.InputError, match="NOT_FOUND"):
            checkpoint.read(folder)


def test_a_listed_file_cannot_lie_outside_the_folder(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "outside").write_bytes(b"")
    for name in ("../outside", str(tmp_path / "outside")):
        description = integrity.description_bytes("model", {"files": {name: integrity.checksum(b"")}})
        (tmp_path / "model" / "model.json").write_bytes(description)
        with pytest.raises(hj.InputError, match="outside the folder"):
            checkpoint.read(tmp_path / "model")


@pytest.mark.parametrize("step", ["arrays", "rename"])
def test_a_failed_overwrite_leaves_the_old_model(folder, monkeypatch, step):
    model, before, save = (
        dataclasses.replace(hj.Model.load(folder), healthy=None),
        contents(folder.parent),
        Checkpointer.save,
    )

    def fill_the_disk(*arguments):
        save(*arguments)
        raise ValueError("RESOURCE_EXHAUSTED: No space left on device [source locations='file.cc:1']")

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(*((Checkpointer, "save", fill_the_disk) if step == "arrays" else (Path, "replace", refuse)))
    with pytest.raises(OSError, match=r"No space left on device\.?$"):
        model.save(folder, overwrite=True)
    assert contents(folder.parent) == before


def test_a_full_disk_gives_one_line_and_leaves_the_old_model(folder):
    pytest.importorskip("resource")
    before = contents(folder.parent)
    script = """
import resource, sys, hvdc_jax as hj
model = hj.Model.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    model.save(sys.argv[1], overwrite=True)
except OSError as error:
    sys.exit(str(error))
"""
    done = subprocess.run([sys.executable, "-B", "-c", script, folder], capture_output=True, text=True, timeout=300)
    assert len(done.stderr.splitlines()) == 1 and "could not be written" in done.stderr
    assert contents(folder.parent) == before
