import subprocess
import sys

import matio
import numpy as np
import pytest
import scipy.io

from hvdc_jax.errors import InputError
from hvdc_jax.formats.folders import find_recordings
from hvdc_jax.formats.read import read_recording
from tests.formats import writers
from tests.formats.damage import THREE, TIME, VALUES, WORKBOOKS


def save(path, variables):
    if path.suffix == ".npz":
        np.savez(path, **variables)
    elif "v73" in path.name:
        matio.save_to_mat(str(path), variables, version="v7.3")
    else:
        scipy.io.savemat(path, variables)
    return path


@pytest.mark.parametrize("name", ["r.mat", "v73.mat", "r.npz"])
@pytest.mark.parametrize(
    ("variables", "channels"),
    [
        ({"t": TIME, "Ia": THREE[:, 0], "Ib": THREE[:, 1], "Ic": THREE[:, 2]}, ("Ia", "Ib", "Ic")),
        ({"I": THREE[:, :2], "U": THREE[:, 2], "time": TIME, "gains": np.ones(2)}, ("I_1", "I_2", "U")),
        ({"data": THREE.T, "Fs": np.array(1000.0), "channels": np.array(["a", "b", "c"])}, ("a", "b", "c")),
        ({"data": np.column_stack([TIME, THREE])}, ("ch1", "ch2", "ch3")),
    ],
)
def test_layouts_of_arrays(tmp_path, name, variables, channels):
    record = read_recording(save(tmp_path / name, variables))
    assert record.channels == channels
    np.testing.assert_array_equal(record.values, THREE)
    np.testing.assert_array_equal(record.time, TIME)


def test_simulinks_structure_with_time(tmp_path):
    signals = np.array([(THREE[:, :2], "I"), (THREE[:, 2:], "Udc")], [("values", object), ("label", object)])
    record = read_recording(save(tmp_path / "r.mat", {"out": {"time": TIME[:, None], "signals": signals}}))
    assert record.channels == ("I_1", "I_2", "Udc")
    np.testing.assert_array_equal(record.values, THREE)


def test_separate_runs_are_not_joined_as_channels(tmp_path):
    path = save(tmp_path / "r.mat", {"first": {"I": THREE}, "second": {"I": 2 * THREE}})
    with pytest.raises(InputError, match=r"first\.I, second\.I.*--table"):
        read_recording(path, 1000)
    np.testing.assert_array_equal(read_recording(path, 1000, table="second").values, 2 * THREE)


@pytest.mark.parametrize(("array", "message"), [(THREE * 1j, "complex"), (np.ones((4, 40, 3)), "shape")])
def test_arrays_that_are_no_recording(tmp_path, array, message):
    np.save(tmp_path / "r.npy", array)
    with pytest.raises(InputError, match=message):
        read_recording(tmp_path / "r.npy", 1000)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("write", [np.save, np.savez])
def test_no_pickle_is_loaded(tmp_path, write):
    write(tmp_path / "r", np.array([Payload(tmp_path / "ran")] * 3))
    with pytest.raises(InputError, match="plain numbers"):
        read_recording(next(tmp_path.iterdir()), 1000)
    assert not (tmp_path / "ran").exists()


def test_an_array_that_declares_more_than_its_file_holds(tmp_path):
    with (tmp_path / "r.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="damaged"):
        read_recording(tmp_path / "r.npy", 1000)


@pytest.mark.parametrize(("offset", "byte"), [(176, 0xF0), (145, 0x08)], ids=["unknown type", "complex flag"])
def test_damage_that_would_crash_the_mat_parser(tmp_path, offset, byte):
    path = save(tmp_path / "r.mat", {"I": THREE, "t": TIME})
    data = path.read_bytes()
    path.write_bytes(data[:offset] + bytes([byte]) + data[offset + 1 :])
    with pytest.raises(InputError, match="damaged"):
        read_recording(path, 1000)
    path.write_bytes(data)
    np.testing.assert_array_equal(read_recording(path).values, THREE)


def test_pscad_parts_must_be_there_and_of_one_run(tmp_path):
    inf = writers.write_pscad(tmp_path / "run.inf", TIME, VALUES)
    np.testing.assert_array_equal(read_recording(inf).values, VALUES)
    last = tmp_path / "run_02.out"
    last.write_text("".join(last.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=r"run_02\.out has other times"):
        read_recording(inf)
    last.unlink()
    with pytest.raises(InputError, match=r"missing: run_02\.out"):
        read_recording(inf)


def test_each_recording_is_found_once_and_strangers_are_reported(tmp_path, caplog):
    litter = [".DS_Store", "Thumbs.db", "~$a.xlsx", "__MACOSX/a.csv", "README.txt", "sub/._a.csv"]
    companions = ["b.DAT", "b.hdr", "b.inf", "run_01.out", "run.infx"]
    wanted = ["b.CFG", "lone.dat", "run.inf", "source/a.csv"]
    for name in [*litter, *companions, *wanted, "photo.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_recordings(tmp_path) == [tmp_path / name for name in wanted]
    assert ["photo.jpg" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("suffix", [".xls", ".xlsb", ".ods"])
def test_other_kinds_of_workbook(suffix):
    """xlwt, pyxlsbwriter and odfpy wrote these files."""
    record, rows = read_recording(WORKBOOKS / f"run{suffix}"), np.arange(12)
    assert (record.channels, record.units) == (("Ia", "Ü"), ("kA", "kV"))
    np.testing.assert_allclose(record.time, rows / 2000)
    np.testing.assert_array_equal(record.values, np.column_stack([rows / 4 - 1, 400 + rows]))


def test_importing_needs_no_jax():
    code = "import sys, hvdc_jax.formats.importing; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
