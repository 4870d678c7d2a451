"""Files written by real devices and programs, against values that other readers found."""

import shutil
import zipfile

import comtrade
import numpy as np
import pandas as pd
import pytest

from hvdc_jax.errors import InputError
from hvdc_jax.formats.conform import TooSlow, conform
from hvdc_jax.formats.folders import find_recordings
from hvdc_jax.formats.importing import import_recordings
from hvdc_jax.formats.read import read_recording


def expected_rows(folder):
    return list(pd.read_csv(folder / "comtrade-expected.csv").itertuples())


def test_comtrade_records_match_their_table(shared_data):
    for row in expected_rows(shared_data):
        record = read_recording(shared_data / row.file)
        assert record.values.shape == (row.samples, row.analog_channels), row.file
        assert len(record.status) == row.status_channels
        named = read_recording(shared_data / row.file, encoding=row.encoding)
        assert (record.channels, record.units) == (named.channels, named.units)
        if not pd.isna(row.first_channel):
            assert record.channels[0] == row.first_channel
            assert np.sqrt(np.mean(record.values[:, 0] ** 2)) == pytest.approx(row.first_channel_rms, 2e-5)
        if not pd.isna(row.sample_rate_hz):
            np.testing.assert_allclose(np.diff(record.time), 1 / row.sample_rate_hz)


def test_comtrade_records_match_the_comtrade_package(shared_data):
    files = [(row.file, row.encoding) for row in expected_rows(shared_data)]
    files += [(f"comtrade-python-comtrade/sample_{kind}.cff", "utf-8") for kind in ("ascii", "float32")]
    for file, encoding in files:
        if file.endswith(("ascii_1991.cfg", "wisp/1.cfg")):  # It cannot open these.
            continue
        ours = read_recording(shared_data / file)
        settings = {"use_double_precision": True, "use_numpy_arrays": True, "ignore_warnings": True}
        theirs = comtrade.load(str(shared_data / file), encoding=encoding, **settings)
        np.testing.assert_allclose(ours.values.T, theirs.analog, rtol=1e-12, err_msg=file)
        np.testing.assert_array_equal(list(ours.status.values()), theirs.status)
        assert (ours.start, ours.trigger) == (theirs.start_timestamp, theirs.trigger_timestamp)
        # The time stamps of xtz put each change of rate one sample later than the package does.
        np.testing.assert_allclose(ours.time, theirs.time - theirs.time[0], atol=0.025 if "xtz" in file else 1e-9)


def test_pauses_and_slow_parts_are_not_papered_over(shared_data):
    paused = read_recording(shared_data / "comtrade-1991-cff/ascii_1991.dat")
    assert paused.time[289] - paused.time[288] == pytest.approx(3.444166 - 0.1625)
    assert paused.start.isoformat() == "2015-09-17T10:52:52.987545"
    with pytest.raises(InputError, match=r"gap.* 0\.24 s"):
        conform(paused, ["Ia1"], [""], 1200)
    mixed = read_recording(shared_data / "comtrade-gbk-multirate/xtz.cfg")
    with pytest.raises(TooSlow, match=r"from 0\.3998\d* s .* 50(\.\d+)? Hz, and 3200 Hz"):
        conform(mixed, mixed.channels[:1], [""], 3200)


def test_a_relay_that_tracks_the_grid_frequency_conforms_to_its_nominal_rate(shared_data):
    record = read_recording(shared_data / "comtrade-wisp/1.cfg")
    _, values = conform(record, ["ua"], ["kV"], 2400)
    assert np.sqrt(np.mean(values**2)) == pytest.approx(60.2025 * 100 / 1000, 1e-3)


@pytest.mark.parametrize("kind", ["ascii", "bin"])
def test_missing_value_markers_are_nan(shared_data, tmp_path, kind):
    folder = shared_data / "comtrade-python-comtrade"
    shutil.copy(folder / ("sample_sub_char.cfg" if kind == "ascii" else "sample_bin.cfg"), tmp_path / "r.cfg")
    shutil.copy(folder / f"sample_{kind}_missing.dat", tmp_path / "r.dat")
    missing = np.argwhere(np.isnan(read_recording(tmp_path / "r.cfg").values))
    assert missing.tolist() == [[channel + (kind == "ascii"), channel] for channel in range(4)]


def test_incomplete_records_are_refused(shared_data):
    with pytest.raises(InputError, match=r"Child4\.DAT is missing"):
        read_recording(next(shared_data.glob("comtrade-hvdc-station/*Child4.CFG")))
    with pytest.raises(InputError, match="declares 45,600 samples, but the data holds 186"):
        read_recording(shared_data / "comtrade-1991-cff/ascii_cff_2013.cff")


def test_pscad_run(shared_data):
    folder = shared_data / "pscad-46"
    assert find_recordings(folder) == [folder / "3IBR.inf"]
    run = read_recording(folder / "3IBR_07.out")
    assert run.values.shape == (200, len(set(run.channels))) == (200, 342)
    assert (run.time[-1], run.channels[10], run.units[219]) == (pytest.approx(0.82585), "VIBR3_2", "kV")
    assert run.values[-1, [10, 341]] == pytest.approx([1.0010624, -0.19487436])
    assert [run.channels[k - 1] for k in (220, 281, 287)] == [
        "Type3_WTG_Avg Vrms_bus",
        "Rotor_side_Controls Vrms_bus#1",
        "Rotor_side_Controls Vrms_bus#2",
    ]


@pytest.mark.parametrize(
    ("name", "shape", "first_time", "step", "first_value"),
    [
        ("DS1102D-A", (1024, 2), -4.688e-3, 1.001e-5, 8.08),
        ("DS1102E-D", (600, 2), -6e-4, 2e-6, -1.28),
        ("DS1054Z-A", (1200, 4), -3e-7, 5e-10, 3.28),
        ("DS4024-A", (1356, 2), -1.4e-3 + 22 * 2e-6, 2e-6, 0.03125),
    ],
)
def test_oscilloscope_exports(shared_data, name, shape, first_time, step, first_value):
    record = read_recording(shared_data / f"csv-oscilloscope-rigol/{name}.csv")
    assert (record.values.shape, record.values[0, 0], record.units[0][0]) == (shape, first_value, "V")
    assert [record.time[0], np.diff(record.time).mean()] == pytest.approx([first_time, step], 1e-4)


@pytest.mark.parametrize("version", ["v7", "v73"])
def test_matlab_tables(shared_data, version):
    path = shared_data / f"mat-v7-v73/test_tables_{version}.mat"
    with pytest.raises(InputError, match=r"table_from_cell, .* and 14 more\. Choose with --table"):
        read_recording(path)
    plain = read_recording(path, sample_rate=10, table="table_numeric")
    assert (plain.channels, plain.values.tolist()) == (("Var1", "Var2"), [[1.1, 4.4], [2.2, 5.5], [3.3, 6.6]])
    assert np.diff(read_recording(path, table="timetable_duration").time).tolist() == [10, 10]


def test_motor_archive_imports_as_unzipped(shared_data, tmp_path):
    with zipfile.ZipFile(shared_data / "itsc-motor/Cropped_Signals_SF.zip") as archive:
        archive.extractall(tmp_path)
    data = import_recordings(tmp_path, sample_rate=1000, healthy="SC_HLT")
    assert (data.signals.shape, len(data.classes), data.healthy) == ((65, 1000, 3), 13, "SC_HLT")
    for signals, label, file in zip(data.signals, data.labels, data.meta["file"], strict=True):
        assert label == (tmp_path / file).parent.name
        np.testing.assert_array_equal(signals, np.loadtxt(tmp_path / file, delimiter=",").astype(np.float32))
