import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.errors import InputError
from hvdc_jax.formats.importing import cutting, import_recordings, shelf
from tests.formats.writers import write_comtrade, write_csv


def ramp(samples, tag=0):
    """The first channel counts the samples, so a record shows where it was cut from."""
    return np.column_stack([np.arange(samples), np.full(samples, tag)])


def manifest(folder, text, encoding="utf-8", **lengths):
    for tag, (name, samples) in enumerate(lengths.items()):
        write_csv(folder / f"{name}.csv", ramp(samples, tag))
    (folder / "manifest.csv").write_bytes(text.encode(encoding))
    return folder / "manifest.csv"


def spans(data):
    return [(label, int(s[0, 0]), int(s[-1, 0])) for label, s in zip(data.labels, data.signals, strict=True)]


@pytest.mark.parametrize(
    "labels",
    [[7, -2], ["007", "7"], ["1.0", "1.5"], ["NA", "None"], ["接地 ⚡", "x" * 300], ["a, b", "TRUE"]],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_labels_come_back_as_given(tmp_path, labels, suffix):
    path = manifest(tmp_path, "", a=10, b=10).with_suffix(suffix)
    frame = pd.DataFrame({"file": ["a.csv", "b.csv"], "label": labels})
    (frame.to_csv if suffix == ".csv" else frame.to_excel)(path, index=False)
    import_recordings(path, healthy=str(labels[1])).save(tmp_path / "data.h5")
    data = Dataset.load(tmp_path / "data.h5")
    assert (data.labels.tolist(), data.healthy) == (labels, labels[1])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,label,start,end,bay\na.csv,Défaut pôle,0.01,0.03,2\n", "utf-8-sig"),
        ("Trips\n\nBay;LABEL;File Name;Start;End\n\n2; Défaut pôle ;.\\A.CSV;0,01;0,03\n;;;;\n", "cp1252"),
        ("file\tclass\tstart (ms)\tend\tbay\n\t\t\tms\t\na.csv\tDe\u0301faut pôle\t10\t30\t2\n", "utf-16"),
    ],
)
def test_manifests_as_people_type_them(tmp_path, text, encoding):
    data = import_recordings(manifest(tmp_path, text, encoding, a=50))
    assert spans(data) == [("Défaut pôle", 10, 29)]
    assert data.meta.iloc[0].tolist()[1:] == [0.01, 2] and "onset" not in data.meta


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label,onest\na.csv,x,0.01\n", "'onest' would have no effect"),
        ("file,label,onset\na.csv,x,20\n", "onset cannot be at 20"),
        ("file,label,start\na.csv,x,0,01\n", "row 2 has more cells"),
        ("file,label,onset\na.csv,x,#N/A\n", "row 2, column onset"),
        ("file,label,start,end\na.csv,x,0.02,0.01\n", "not after its start"),
        ("file,label,group\na.csv,x,1\na.csv,y,2\n", "groups 1 and 2"),
        ("file,label\na.csv,\n", "row 2: it has no label"),
        ("a.csv,x\n", "needs a header with 'file' and 'label'"),
    ],
)
def test_mistakes_in_a_manifest_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        import_recordings(manifest(tmp_path, text, a=50))


def test_windows_before_the_onset_are_healthy_or_left_out(tmp_path, caplog):
    path = manifest(tmp_path, "file,label,onset\na.csv,fault,0.045\n", a=100)
    fault = [("fault", 45, 64), ("fault", 65, 84), ("fault", 80, 99)]
    data = import_recordings(path, window=0.02, healthy="ok")
    assert spans(data) == [("ok", 0, 19), ("ok", 5, 24), ("ok", 25, 44), *fault]
    assert (set(data.groups), data.healthy, caplog.text.count("leaves out")) == ({"a.csv"}, "ok", 0)
    np.testing.assert_allclose(data.meta["start"], data.signals[:, 0, 0] / 1000)
    np.testing.assert_allclose(data.meta["onset"], [np.nan] * 3 + [0, -0.02, -0.035], atol=1e-12)
    assert spans(import_recordings(path, window=0.02)) == fault
    assert "leaves out parts of a.csv (0.045 s)" in caplog.text
    assert spans(import_recordings(path, window=0.02, crop=True)) == fault[:1]


def test_no_window_is_on_the_wrong_side_of_the_onset_and_no_fault_is_lost():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        length = rng.integers(2, 200)
        samples = length + rng.integers(500)
        onset = rng.integers(samples)
        windows = cutting.cut(samples, length, onset)
        covered = np.zeros(samples, bool)
        for window in windows:
            assert 0 <= window.first <= samples - length
            assert window.before_onset == (window.first + length <= onset)
            covered[window.first : window.first + length] = True
        assert (~covered[onset:]).sum() <= max(1, 0.02 * length)


def test_a_long_fault_is_cut_only_where_its_label_is_known(tmp_path):
    for name, samples in {"normal/a": 50, "normal/b": 21, "fault/c": 20}.items():
        write_csv(tmp_path / f"{name}.csv", ramp(samples, samples))
    expected = [("fault", 0, 19), *(("normal", first, first + 19) for first in (0, 20, 30, 0))]
    assert spans(import_recordings(tmp_path)) == expected
    write_csv(tmp_path / "fault/d.csv", ramp(40, 40))
    with pytest.raises(InputError, match=r"d\.csv: .*nothing says where its fault is"):
        import_recordings(tmp_path)
    assert len(import_recordings(tmp_path, crop=True)) == 4
    assert len(import_recordings(tmp_path, window=0.02)) == 7


def test_windows_before_a_trigger_get_no_label(tmp_path):
    for label in ("fault", "normal"):
        (tmp_path / label).mkdir()
        write_comtrade(tmp_path / label / "r.cfg", 2 * ramp(60, len(label)) - 2, trigger="00.030000")
    normal = [("normal", 0, 29), ("normal", 30, 59)]
    assert spans(import_recordings(tmp_path, window=0.03)) == [("fault", 30, 59), *normal]


def test_rates_units_and_channel_order_are_made_one(tmp_path):
    def wave(rate):
        return np.sin(2 * np.pi * 50 * np.arange(rate // 5)[:, None] / rate + [0, 1])

    write_csv(tmp_path / "x/a.csv", wave(1000))
    write_csv(tmp_path / "x/b.csv", wave(1000))
    write_csv(tmp_path / "y/c.csv", wave(4800)[:, ::-1] / 1000, 4800, "Time,IB [kA],IA [kA]")
    data = import_recordings(tmp_path)
    assert (data.sample_rate, data.channels, data.units, data.groups) == (
        1000,
        ("Ia", "Ib"),
        ("A", "A"),
        None,
    )
    np.testing.assert_allclose(data.signals, [wave(1000)] * 3, atol=1e-3)
    mapped = import_recordings(tmp_path, resample_to=500, channel_map={"I": {"source": "Ib", "scale": -2}})
    np.testing.assert_allclose(mapped.signals, [-2 * wave(500)[:, 1:]] * 3, atol=2e-3)


def test_every_bad_file_is_listed_at_once(tmp_path):
    for tag in range(5):
        write_csv(tmp_path / f"x/good{tag}.csv", ramp(100, tag))
    write_csv(tmp_path / "y/gap.csv", np.where(ramp(100) == 50, np.nan, 1))
    write_csv(tmp_path / "y/short.csv", ramp(5))
    write_csv(tmp_path / "y/slow.csv", ramp(100), rate=20)
    write_csv(tmp_path / "y/volts.csv", ramp(100), header="time,Ia (V),Ib (A)")
    write_csv(tmp_path / "y/other.csv", ramp(100), header="time,Ia,Ic")
    for name in ("empty.csv", "void.csv", "run.psout"):
        (tmp_path / "y" / name).write_text("x" * name.startswith("run"))
    with pytest.raises(InputError, match="8 problem") as caught:
        import_recordings(tmp_path)
    causes = ["gap", "lasts 0.005 s", "20 Hz", "wrong unit", "no channel 'Ib'", "is empty", "export CSV"]
    assert all(text in str(caught.value) for text in causes + [p.name for p in (tmp_path / "y").iterdir()])
    assert "good" not in str(caught.value)


def test_duplicates_and_unlabelled_files_are_pointed_out(tmp_path, caplog):
    for name, tag in {"x/a": 0, "x/b": 0, "x/c": 1, "y/d": 1, "loose": 2}.items():
        write_csv(tmp_path / f"{name}.csv", ramp(10, tag))
    assert len(import_recordings(tmp_path)) == 4
    assert "one side: x/a.csv (x), x/b.csv (x)." in caplog.text
    assert "one is wrong: x/c.csv (x), y/d.csv (y)." in caplog.text
    assert "not imported: loose.csv" in caplog.text


@pytest.mark.parametrize("saved_as", ["utf-8", "cp1253"])
def test_the_encoding_option_spares_a_manifest_in_unicode(tmp_path, saved_as):
    path = manifest(tmp_path, "file,label\na.csv,σφάλμα\n", saved_as, a=10)
    assert import_recordings(path, encoding="cp1253").labels.tolist() == ["σφάλμα"]


def test_train_and_test_folders_are_not_classes(tmp_path, caplog):
    for tag, name in enumerate(["Train/normal/a", "Train/sag/b", "test/normal/a", "test/sag/c"]):
        write_csv(tmp_path / f"set/{name}.csv", ramp(10, tag))
    data = import_recordings(tmp_path)
    assert sorted(zip(data.meta["split"], data.labels, strict=True)) == [
        (split, label) for split in ("Train", "test") for label in ("normal", "sag")
    ]
    assert "Train/, test/" in caplog.text and "repeats the label" not in caplog.text
    write_csv(tmp_path / "set/test/d.csv", ramp(10))
    with pytest.raises(InputError, match=r"look like a split.*d\.csv"):
        import_recordings(tmp_path)


@pytest.mark.parametrize("onset", [0, 4])
def test_a_channel_that_repeats_the_label_is_pointed_out(tmp_path, caplog, onset):
    for number in range(6):
        noise, code = np.random.default_rng(number).normal(size=10), number % 3 * (np.arange(10) >= onset)
        columns = np.column_stack([noise, code, np.full(10, 320), np.full(10, number // 3)])
        write_csv(tmp_path / f"class{number % 3}/{number}.csv", columns, header="time,Ia,code,Udc,tap")
    import_recordings(tmp_path)
    assert [message[:18] for message in caplog.messages if "repeats the label" in message] == ["The channel 'code'"]


def test_channels_without_names_are_said_once_to_match_by_position(tmp_path, caplog):
    for tag in range(3):
        write_csv(tmp_path / f"x/{tag}.csv", np.sin(ramp(10, tag)), header="time,I,I")
    import_recordings(tmp_path)
    assert caplog.text.count("matched by position: I#1, I#2") == 1


def test_a_mistyped_healthy_label_is_refused(tmp_path):
    with pytest.raises(InputError, match="'okay' is not among the labels: 'ok'"):
        import_recordings(manifest(tmp_path, "file,label\na.csv,ok\n", a=10), healthy="okay")


def test_memory_peaks_near_the_size_of_the_data_set(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "IN_MEMORY_BYTES", 2**16)
    (tmp_path / "x").mkdir()
    counts = np.random.default_rng(0).integers(-3000, 3000, (80, 4000, 8))
    for number, own in enumerate(counts):
        write_comtrade(tmp_path / f"x/{number:02}.cfg", own)
    import_recordings(tmp_path)  # Loads the modules.
    tracemalloc.start()
    data = import_recordings(tmp_path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(data.signals, 0.5 * counts + 1)
    assert peak < 1.3 * data.signals.nbytes


def test_padding_with_nuls_does_not_stop_the_data_set_from_being_saved(tmp_path):
    write_comtrade(tmp_path / "r.cfg", ramp(10), channel="{n},I\0{n},,,A\0,1,0,0,-99,99,1,1,P")
    import_recordings(manifest(tmp_path, "file,label\nr.cfg,a\0b\n"), encoding="utf-8").save(tmp_path / "data.h5")
    data = Dataset.load(tmp_path / "data.h5")
    assert (data.channels, data.units, data.labels.tolist()) == (("I1", "I2"), ("A", "A"), ["ab"])


def test_the_command(tmp_path):
    source = manifest(tmp_path, "file,label,group\na.csv,0,4\nb.csv,1,5\n", a=40, b=40)
    (tmp_path / "map.csv").write_text("channel,source,reverse\nI,Ia,yes\n")
    flags = [f"--source={source}", "--out=d.h5", "--healthy=0", "--window=0.02", "--channel_map=map.csv"]
    command = [sys.executable, "-m", "hvdc_jax.experiments.import", *flags, "--json"]
    first, again = (subprocess.run(command, cwd=tmp_path, capture_output=True, text=True) for _ in range(2))
    assert json.loads(first.stdout)["records"] == 4
    data = Dataset.load(tmp_path / "d.h5")
    assert (data.healthy, data.groups.tolist(), data.signals[1, -1].tolist()) == (0, [4, 4, 5, 5], [-39])
    assert again.returncode and "--overwrite" in again.stderr and "Traceback" not in again.stderr
