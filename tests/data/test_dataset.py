import h5py
import numpy as np
import pandas as pd
import pytest

import hvdc_jax as hj
from hvdc_jax.data.dataset import as_dataset, usual_healthy
from tests.toys import renew_checksum

SIGNALS = np.random.default_rng(0).normal(size=(4, 6, 2))


@pytest.mark.parametrize(
    "labels",
    [
        ["故障", "normal", "x" * 5000, "=1+1 "],
        [3, -1, 2**40, 3],
        [0.5, 1.5, 0.5, 2.0],
        [True, False] * 2,
        ["01", "1", "NA", ""],
    ],
)
def test_everything_comes_back_from_the_file(tmp_path, labels):
    meta = pd.DataFrame(
        {
            "a/b": [1, 2, 3, 4],
            ".": [0.1, np.nan, 0.3, 0.4],
            "who": ["x", None, "ü", ""],
            "when": pd.date_range("2020", periods=4),
        }
    )
    data = hj.Dataset.from_arrays(
        SIGNALS, labels, 1e3, ["Ток", "U"], ["kA", ""], groups=["g", "g", "h", "i"], meta=meta
    )
    data.save(tmp_path / "my data é.h5")
    loaded = hj.Dataset.load(tmp_path / "my data é.h5")
    assert loaded.labels.tolist() == labels
    assert [type(label) for label in loaded.labels.tolist()] == [type(label) for label in labels]
    assert loaded.fingerprint == data.fingerprint
    assert loaded.healthy == ("normal" if "normal" in labels else None)
    pd.testing.assert_frame_equal(loaded.meta, meta)
    np.testing.assert_array_equal(loaded.signals, SIGNALS.astype(np.float32))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"signals": np.where(np.arange(48).reshape(4, 6, 2) == 29, np.nan, 1)},
            "Record 2 .* 'ch2' at sample 2",
        ),
        ({"signals": SIGNALS * 1e300}, "infinite"),
        ({"signals": [[[1.0]], [[1.0], [2.0]]]}, "equal length"),
        ({"signals": SIGNALS * 1j}, "complex"),
        ({"labels": [1, 2]}, "Expected 4 labels"),
        ({"labels": [1, "1", 2, 2]}, "all text or all numbers"),
        ({"labels": ["a", None, "b", "b"]}, "no value in labels: 1"),
        ({"channels": ["a", "a"]}, "repeat: a"),
        ({"channels": ["a"]}, "1 channel names for 2"),
        ({"sample_rate": 0}, "sample_rate"),
        ({"healthy": "ok"}, "'ok' is not among"),
        ({"meta": {"x": [1]}}, "1 rows for 4"),
        ({"meta": "facts.csv"}, "meta must be"),
        ({"meta": {1: [0] * 4, "1": [1] * 4}}, "repeats the columns 1"),
        ({"signals": None}, "shape"),
        ({"signals": "data.h5"}, "real numbers"),
        ({"labels": None}, "Expected 4 labels"),
        ({"channels": 2}, "channels must be a list"),
        ({"units": 2}, "units must be a list"),
        ({"healthy": np.array([1, 2])}, "not among"),
    ],
)
def test_bad_arrays_are_named(changes, message):
    with pytest.raises(hj.InputError, match=message):
        hj.Dataset.from_arrays(**{"signals": SIGNALS, "labels": [1, 1, 2, 2], "sample_rate": 1} | changes)


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path, monkeypatch):
    path = tmp_path / "data.h5"
    old, new = (hj.Dataset.from_arrays(SIGNALS + k, [1, 1, 2, 2], 1) for k in range(2))
    old.save(path)
    with pytest.raises(hj.InputError, match="overwrite"):
        new.save(path)
    with monkeypatch.context() as patch:
        patch.setattr(h5py.Group, "create_group", lambda *_, **__: (_ for _ in ()).throw(OSError("disk full")))
        with pytest.raises(OSError, match="disk full"):
            new.save(path, overwrite=True)
    assert hj.Dataset.load(path).fingerprint == old.fingerprint
    assert list(tmp_path.iterdir()) == [path]


def test_foreign_cut_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "data.h5"
    hj.Dataset.from_arrays(SIGNALS, [1, 1, 2, 2], 1).save(path)
    (tmp_path / "cut.h5").write_bytes(path.read_bytes()[:3000])
    h5py.File(tmp_path / "foreign.h5", "w").close()
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 99
    renew_checksum(path)
    for name, message in {
        "cut": "damaged",
        "foreign": "not a hvdc_jax data set",
        "data": "version 99",
        "none": "no such",
    }.items():
        with pytest.raises(hj.InputError, match=message):
            hj.Dataset.load(tmp_path / f"{name}.h5")


def link(file, other):
    file["signals"] = h5py.ExternalLink(other, "signals")


def linked_fact(file, other):
    file["signals"], file["meta/secret"] = SIGNALS, h5py.ExternalLink(other, "labels")


def external_storage(file, other):
    file.create_dataset("signals", SIGNALS.shape, np.uint8, external=other)


def virtual_storage(file, other):
    layout = h5py.VirtualLayout(SIGNALS.shape, np.float32)
    layout[:] = h5py.VirtualSource(other, "signals", SIGNALS.shape)
    file.create_virtual_dataset("signals", layout)


def vast_column(file, _):
    file["signals"] = SIGNALS
    file.create_dataset("groups", (10**14,), int, chunks=(8,))


def pickled_fact(file, other):
    file["signals"], file["meta/code"] = SIGNALS, np.array([f"cos\nremove\n(V{other}\ntR.".encode()] * 4)
    file["meta/code"].attrs.update(name="code", json="object")


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (link, "'signals' is a link"),
        (linked_fact, "'meta/secret' is a link"),
        (external_storage, "from another file"),
        (virtual_storage, "from another file"),
        (vast_column, "'groups' .* needs 800 TB"),
        (pickled_fact, "damaged"),
    ],
)
def test_loading_reads_no_other_file_and_runs_no_code(tmp_path, tamper, message):
    for name in ("data.h5", "other.h5"):
        hj.Dataset.from_arrays(SIGNALS, [1, 1, 2, 2], 1).save(tmp_path / name)
    with h5py.File(tmp_path / "data.h5", "a") as file:
        del file["signals"]
        tamper(file, str(tmp_path / "other.h5"))
    renew_checksum(tmp_path / "data.h5")
    with pytest.raises(hj.InputError, match=message):
        hj.Dataset.load(tmp_path / "data.h5")
    assert (tmp_path / "other.h5").exists()


@pytest.mark.parametrize(
    "name", ["normal", "NORMAL", "Healthy", "no_fault", "no fault", "NoFault", "OK", "fault-free", "nominal", "正常"]
)
def test_the_usual_names_of_a_healthy_class_are_known(name):
    assert hj.Dataset.from_arrays(SIGNALS, [name, "abnormal", "not ok", "fault"], 1).healthy == name


@pytest.mark.parametrize("labels", [["NORMAL", "normal", "a", "b"], ["ok", "healthy", "a", "b"]])
def test_two_healthy_names_are_refused_unless_one_is_chosen(labels):
    with pytest.raises(hj.InputError, match=f"{labels[1]!r}.*--healthy"):
        hj.Dataset.from_arrays(SIGNALS, labels, 1)
    assert hj.Dataset.from_arrays(SIGNALS, labels, 1, healthy=labels[1]).healthy == labels[1]
    assert usual_healthy(labels) is None and usual_healthy(np.array(labels[1:])) == labels[1]


def test_a_path_serves_as_a_data_set_and_arrays_do_not(tmp_path):
    data = hj.Dataset.from_arrays(SIGNALS, [1, 1, 2, 2], 1)
    data.save(tmp_path / "data.h5")
    assert as_dataset(data) is data and as_dataset(str(tmp_path / "data.h5")).fingerprint == data.fingerprint
    for wrong in (SIGNALS, None, (SIGNALS, [1, 1, 2, 2])):
        with pytest.raises(hj.InputError, match="from_arrays"):
            as_dataset(wrong)


@pytest.mark.parametrize(
    "call",
    [
        lambda data: data.select([4]),
        lambda data: data.select("a"),
        lambda data: data.select(None),
        lambda data: data.resampled(None),
        lambda data: data.save(None),
        lambda data: data.save(""),
        lambda data: hj.Dataset.load(data),
        lambda data: hj.Dataset.load(SIGNALS),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call):
    with pytest.raises(hj.InputError):
        call(hj.Dataset.from_arrays(SIGNALS, [1, 1, 2, 2], 1))


@pytest.mark.parametrize(
    "column",
    [
        [0.1, 1 / 3, np.nan, 2.0],
        ["x", None, "y", "z"],
        [1 / 3, "x", None, 2],
        pd.Categorical(["a", "b", "a", "c"]),
        pd.array([1, None, 3, 4], "Int64"),
        pd.date_range("2020", periods=4, tz="UTC"),
        pd.to_timedelta([1, 2, 3, 4], "ms"),
    ],
)
def test_the_fingerprint_covers_meta_and_outlasts_saving(tmp_path, column):
    data, other = (
        hj.Dataset.from_arrays(SIGNALS, [1, 1, 2, 2], 1, meta={"fact": values}) for values in (column, column[::-1])
    )
    data.save(tmp_path / "data.h5")
    assert hj.Dataset.load(tmp_path / "data.h5").fingerprint == data.fingerprint != other.fingerprint
