"""MAT files as Simulink, dSPACE and Modelica tools lay them out; TDMS, MDF and gzip."""

import datetime
import gzip

import h5py
import matio
import numpy as np
import pandas as pd
import pytest
import scipy.io

from hvdc_jax.errors import InputError
from hvdc_jax.formats import limits
from hvdc_jax.formats.folders import find_recordings
from hvdc_jax.formats.read import read_recording
from tests.formats import writers
from tests.formats.damage import THREE, TIME, VALUES
from tests.formats.writers import cell, matlab_object, struct, timeseries

COLUMN, SLOW = TIME[:, None], TIME[::3, None]
FIRST, SECOND, THIRD = np.hsplit(THREE, 3)
LINE = 5 - 7 * COLUMN


def read(folder, variables, version="v7", **options):
    matio.save_to_mat(str(folder / "r.mat"), variables, version=version)
    return read_recording(folder / "r.mat", **options)


def assert_reads(record, channels, values=THREE):
    assert "|".join(record.channels) == channels
    np.testing.assert_allclose(record.time, TIME, atol=1e-12)
    np.testing.assert_allclose(record.values, values, atol=1e-12)


def scope(values, label=""):
    return struct(time=COLUMN, signals=struct(values=values, label=label), blockName="model/Scope")


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_simulinks_output_with_a_data_set(tmp_path, caplog, version):
    record = read(tmp_path, writers.simulation_output(TIME, THREE), version)
    assert_reads(record, "Ia|Gain|Udc")
    assert record.units == ("kA", "", "") and not caplog.text
    assert_reads(read_recording(tmp_path / "r.mat", table="out.logsout"), "Ia|Gain", THREE[:, :2])


@pytest.mark.parametrize(
    ("variables", "channels", "values"),
    [
        ({"ans": timeseries(THREE, TIME, "I", to_file=True)}, "I_1|I_2|I_3", THREE),
        ({"I": timeseries(THREE.T[:, None], TIME)}, "I_1|I_2|I_3", THREE),
        ({"I": timeseries(FIRST, TIME), "U": timeseries(LINE[::3], SLOW[:, 0])}, "I|U", np.c_[FIRST, LINE]),
        ({"I": timeseries(FIRST, TIME), "Clock": timeseries(COLUMN, TIME)}, "I", FIRST),
        ({"A": scope(FIRST), "B": scope(THREE[:, 1:])}, "A values|B values_1|B values_2", THREE),
        ({"A": scope(THREE, "I (p.u.)")}, "I_1|I_2|I_3", THREE),
        ({"I": np.c_[TIME, THREE[:, :2]].T, "U": np.c_[TIME, THIRD].T}, "I_2|I_3|U", THREE),
        ({"I1": FIRST, "I2": LINE - 0.007, "t1": COLUMN, "t2": COLUMN + 0.001}, "I1|I2", None),
        ({"I": FIRST, "t": COLUMN, "U": LINE[::3], "t_U": SLOW}, "I|U", np.c_[FIRST, LINE]),
    ],
)
def test_layouts(tmp_path, variables, channels, values):
    values = np.c_[FIRST, np.where(COLUMN > 0, LINE, np.nan)] if values is None else values
    assert_reads(read(tmp_path, variables), channels, values)


def test_times_that_no_name_ties_to_a_signal_are_settled_by_the_user(tmp_path):
    variables = {"I": THREE, "time_a": 2 * COLUMN, "time_b": COLUMN}
    with pytest.raises(InputError, match="time_a, time_b hold different times"):
        read(tmp_path, variables)
    np.testing.assert_array_equal(read(tmp_path, variables, time="time_b").time, TIME)


def test_two_runs_of_one_model_are_not_joined(tmp_path):
    with pytest.raises(InputError, match=r"one\.I, two\.I\. Choose with --table"):
        read(tmp_path, {"one": scope(FIRST, "I"), "two": scope(SECOND, "I")})


def test_whatever_is_left_out_is_named(tmp_path, caplog):
    others = {
        "gain": np.array([[2.0]]),
        "table": np.ones((2, 3)),
        "who": np.array(["me"]),
        "plant": matlab_object("ss", a=np.eye(2)),
        "constant": timeseries(np.ones((1, 1)), np.zeros(1)),
    }
    assert_reads(read(tmp_path, {"I": timeseries(FIRST, TIME), **others}), "I", FIRST)
    assert all(name in caplog.text for name in [*others, "plant (ss)"])


@pytest.mark.parametrize(
    "others",
    [
        {"fs": 1000.0, "filter": {"fs": 50.0}},
        {"settings": {"fs": 1000.0}, "two": {"U": THREE, "fs": 50.0, "names": np.array(["a", "b", "c"])}},
        {"one": {"I": THREE, "fs": 1000.0}, "fs": 50.0},
    ],
)
def test_settings_are_those_nearest_to_the_signal(tmp_path, others):
    scipy.io.savemat(tmp_path / "r.mat", {"one": {"I": THREE}, **others})
    assert_reads(read_recording(tmp_path / "r.mat", table="one"), "ch1|ch2|ch3")


def test_rates_that_disagree_are_settled_by_the_user(tmp_path):
    np.savez(tmp_path / "r.npz", I=THREE, fs=50.0, sample_rate=1000.0)
    with pytest.raises(InputError, match="--sample_rate"):
        read_recording(tmp_path / "r.npz")
    assert_reads(read_recording(tmp_path / "r.npz", 1000), "ch1|ch2|ch3")


def test_settings_that_fit_no_signal_are_named(tmp_path, caplog):
    signal = {"values": THREE, "label": "I", "gain": 2.0}
    scipy.io.savemat(tmp_path / "r.mat", {"t": TIME, "S": signal, "units": np.array(["kA", "kV"])})
    assert read_recording(tmp_path / "r.mat").units == ("", "", "")
    assert "units" in caplog.text and "S.gain" in caplog.text


def test_a_run_that_is_not_there_is_not_taken_for_the_first(tmp_path):
    with pytest.raises(InputError, match="no numbered runs"):
        read(tmp_path, {"I": timeseries(FIRST, TIME)}, table="2")


@pytest.mark.parametrize("is_timetable", [False, True])
def test_a_table_keeps_its_units(tmp_path, caplog, is_timetable):
    frame = pd.DataFrame({"I": FIRST[:, 0], "remark": "none", "t": np.arange(40.0)})
    if is_timetable:
        frame = frame.set_index(frame.pop("t").to_numpy().astype("timedelta64[ms]"))
    matio.save_to_mat(str(tmp_path / "raw.mat"), {"T": frame}, version="v7")  # It writes no units.
    table = matio.load_from_mat(str(tmp_path / "raw.mat"), raw_data=True)["T"]
    fields, key = ("any", "varUnits") if is_timetable else ("props", "VariableUnits")
    table.properties[fields][key][0, 0] = cell(*(np.array([unit]) for unit in ["kA", "-", "ms"][: frame.shape[1]]))
    matio.save_to_mat(str(tmp_path / "r.mat"), {"T": table}, version="v7", saveobj_classes=["timetable"])
    record = read_recording(tmp_path / "r.mat")
    assert_reads(record, "I", FIRST)
    assert record.units == ("kA",) and "T.remark" in caplog.text


def test_a_data_set_whose_samples_lie_in_streams(tmp_path):
    def element(name, number, width, **time):
        attributes = struct(ClassName="double", Dimension=np.array([[width]]))
        series = struct(ElementType="timeseries", DataR2=np.array([[number]]), SignalAttributes=attributes, **time)
        return struct(ElementType="signal", Name=name, Values=series)

    even = element("I", 0.0, 2, CompressedTime=np.array([[0, 0.001, 40]]))
    elements = cell(even, element("U", 1.0, 1, TimeR2=np.array([[2.0]])))
    storage = matlab_object("Simulink.SimulationData.Storage.MatFileDatasetStorage", Elements=elements)
    variables = {"yout": matlab_object("Simulink.SimulationData.Dataset", Storage=storage)}
    matio.save_to_mat(str(tmp_path / "r.mat"), variables, version="v7.3")
    with h5py.File(tmp_path / "r.mat", "a") as file:
        for number, values in enumerate([THREE[:, :2], THIRD, TIME]):
            file[f"#sigstream#/{number}/#data#"] = np.frombuffer(values.tobytes(), np.uint8)
    assert_reads(read_recording(tmp_path / "r.mat"), "I_1|I_2|U")


def test_a_dspace_capture_with_two_rasters_and_equal_names(tmp_path):
    def trace(path, values, axis):
        return struct(Name="Out1", Path=path, Data=values.T, Unit="A", XIndex=np.array([[axis]]))

    axes = np.hstack([struct(Data=1000 * SLOW.T, Unit="ms"), struct(Data=COLUMN.T, Unit="")])
    traces = np.hstack([trace("Root/Ia", FIRST, 2), trace("Root/Ib", LINE[::3], 1)])
    assert_reads(read(tmp_path, {"rec": struct(X=axes, Y=traces)}), "Root/Ia Out1|Root/Ib Out1", np.c_[FIRST, LINE])


def test_a_modelica_result(tmp_path):
    letters = np.array([list(name.ljust(4)) for name in ("time", "r.i", "r.R", "c.i")]).T
    variables = {
        "Aclass": np.array(["Atrajectory", "1.1", "", "binTrans"]),
        "name": np.array(list(map("".join, letters))),
        "dataInfo": np.array([[0, 2, 1, 2], [1, 2, 2, -2]]),
        "data_2": np.c_[TIME, FIRST][np.r_[:20, 19:40]].T,
    }
    scipy.io.savemat(tmp_path / "r.mat", variables, format="4")
    assert_reads(read_recording(tmp_path / "r.mat"), "r.i|c.i", np.c_[FIRST, -FIRST])


def test_tdms(tmp_path):
    channels, start = {"Ia": THREE[:, 0], "Ib": THREE[:, 1]}, datetime.datetime(2024, 1, 2, 3)
    about = {"wf_increment": 0.001, "wf_start_time": np.datetime64(start), "unit_string": "kA"}
    path = writers.write_tdms(tmp_path / "r.tdms", channels, ("one", "two"), **about)
    with pytest.raises(InputError, match="--table"):
        read_recording(path)
    record = read_recording(path, table="two")
    assert_reads(record, "Ia|Ib", THREE[:, :2])
    assert (record.units, record.start) == (("kA", "kA"), start.replace(tzinfo=datetime.UTC))
    writers.write_tdms(path, {"Time": TIME, **channels}, wf_increment=1.0)
    assert_reads(read_recording(path), "Ia|Ib", THREE[:, :2])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut off"):
        read_recording(path)


def test_mdf(tmp_path):
    assert_reads(read_recording(writers.write_mdf(tmp_path / "r.mdf", TIME, THREE, "3.30")), "I1|I2|I3")
    about = {"conversion": {"a": 2.0, "b": 1.0}, "invalidation_bits": TIME == 0.005}
    record = read_recording(writers.write_mdf(tmp_path / "r.mf4", TIME, THREE, **about))
    assert_reads(record, "I1|I2|I3", np.where(COLUMN == 0.005, np.nan, 2 * THREE + 1))
    assert record.units == ("A",) * 3


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    path = writers.write_tdms(tmp_path / "r.tdms", {"Ia": THREE[:, 0]})
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"hvdc_jax\[instruments\]"):
        read_recording(path)


@pytest.mark.parametrize(
    ("write", "packed"),
    [
        (lambda folder: writers.write_comtrade(folder / "r.cfg", 1000 * THREE), "*"),
        (lambda folder: writers.write_comtrade(folder / "r.cfg", 1000 * THREE), "*.dat"),
        (lambda folder: writers.write_pscad(folder / "r.inf", TIME, VALUES), "*.out"),
        (lambda folder: scipy.io.savemat(folder / "r.mat", {"t": TIME, "I": THREE}) or folder / "r.mat", "*"),
    ],
)
def test_any_file_may_be_gzipped(tmp_path, write, packed):
    expected = read_recording(write(tmp_path))
    for path in list(tmp_path.glob(packed)):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    (path,) = find_recordings(tmp_path)
    assert_reads(read_recording(path), "|".join(expected.channels), expected.values)


def test_the_limit_holds_for_what_a_gzip_file_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    (tmp_path / "r.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 2**20))
    with pytest.raises(InputError, match="the limit is"):
        read_recording(tmp_path / "r.csv.gz")


@pytest.mark.parametrize(("suffix", "remedy"), [(".psout", "PSOUT Reader Utility"), (".PL4", "ATP.*COMTRADE")])
def test_a_format_that_is_not_read_is_named_with_its_way_out(tmp_path, suffix, remedy):
    (tmp_path / f"run{suffix}").write_bytes(b"\0\1")
    with pytest.raises(InputError, match=remedy):
        read_recording(*find_recordings(tmp_path))
