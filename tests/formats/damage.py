"""Small files of every format that is parsed, and seeded ways to damage them."""

import contextlib
import gzip
import io
import re
import shutil
import zipfile
from pathlib import Path

import matio
import numpy as np
import pandas as pd
import scipy.io

from hvdc_jax.errors import InputError
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.formats.importing import import_recordings
from hvdc_jax.formats.read import read_recording
from hvdc_jax.report.inspection import describe
from tests.formats import writers

WORKBOOKS = Path(__file__).parent / "workbooks"
CASES = Path(__file__).parent / "cases"
TIME = np.arange(40) / 1000
VALUES = np.random.default_rng(0).normal(size=(40, 12)).round(4)
THREE = VALUES[:, :3]
ARRAYS = {"t": TIME, "I": THREE, "fs": np.array(1000.0), "units": np.array(["A", "A", "V"])}
STRUCTURE = {"out": {"time": TIME[:, None], "I": THREE, "channels": np.array(["a", "b", "c"], object)}}
TABLE = {"run": pd.DataFrame({"t": TIME, "Ia": THREE[:, 0]})}
MANIFEST = "file,label,group,start,end (ms),onset,bay\na.csv,x,1,0.002,30,0.01,2\nb.csv,normal,2,,,,3.5\n"
MAP = "channel,source,scale,reverse,unit\nI,Ia,,yes,kA\nI,Ic,2.5,,A\nU,Ib,100,no,kV\n"
TYPED = "Bay 2;\nRange;10\n\nZeit;Ia;note\nms;kA;\n" + "".join(f"{k},5;1.00{k},25;ok\n" for k in range(10))
DATED = "stamp\tIa (A)\n" + "".join(f"2024-01-02 10:00:00.00{k}\t{k}.5\n" for k in range(10))
SCOPE = "X,CH1,Start,Increment,\nSequence,Volt,-3e-07,5e-10,\n" + "".join(f"{k},3.{k}e+00,\n" for k in range(10))


def _as_workbook(text):
    return lambda path: pd.read_csv(io.StringIO(text)).to_excel(path, index=False)


# The start of a name says how the file is read.
SAMPLES = {
    "ascii.cfg": lambda path: writers.write_comtrade(path, 1000 * THREE, "ASCII", 1 * (THREE > 0)),
    "binary.cfg": lambda path: writers.write_comtrade(path, 1000 * THREE, "BINARY", 1 * (THREE > 0)),
    "1991.cfg": lambda path: writers.write_comtrade(path, 1000 * THREE, revision="", rates=[(1000, 20), (500, 40)]),
    "ascii.cff": lambda path: writers.write_comtrade(path, 1000 * THREE[:8], "ASCII", rates=[(0, 8)]),
    "float.cff": lambda path: writers.write_comtrade(path, THREE, "FLOAT32", rates=[(0, 40)]),
    "run.inf": lambda path: writers.write_pscad(path, TIME[:5], VALUES[:5]),
    "small.csv": lambda path: writers.write_csv(path, THREE[:6, :2]),
    "large.csv": lambda path: writers.write_csv(path, np.tile(THREE[:, :2], (25, 1))),
    "scope.csv": lambda path: path.write_text(SCOPE, "utf-8"),
    "typed.csv": lambda path: path.write_text(TYPED, "utf-8"),
    "dated.txt": lambda path: path.write_text(DATED, "utf-16"),
    "run.xlsx": lambda path: pd.DataFrame(THREE[:10], TIME[:10]).to_excel(path),
    "run.xls": lambda path: shutil.copy(WORKBOOKS / path.name, path),
    "run.xlsb": lambda path: shutil.copy(WORKBOOKS / path.name, path),
    "run.ods": lambda path: shutil.copy(WORKBOOKS / path.name, path),
    "v5.mat": lambda path: scipy.io.savemat(path, STRUCTURE),
    "v7.mat": lambda path: scipy.io.savemat(path, ARRAYS, do_compression=True),
    "v7_table.mat": lambda path: matio.save_to_mat(str(path), TABLE, version="v7", do_compression=False),
    "v73.mat": lambda path: matio.save_to_mat(str(path), STRUCTURE, version="v7.3"),
    "objects.mat": lambda path: matio.save_to_mat(
        str(path), writers.simulation_output(TIME, THREE), version="v7", do_compression=False
    ),
    "run.tdms": lambda path: writers.write_tdms(path, {"Ia": THREE[:8, 0], "Ib": THREE[:8, 1]}),
    "run.mf4": lambda path: writers.write_mdf(path, TIME, THREE),
    "run.csv.gz": lambda path: path.write_bytes(gzip.compress(SCOPE.encode(), mtime=0)),
    "side.csv": lambda path: shutil.copy(CASES / "tek_side_settings/F0000CH1.CSV", path),
    "pairs.csv": lambda path: shutil.copy(CASES / "time_column_per_channel/two_rates.csv", path),
    "coarse.csv": lambda path: shutil.copy(CASES / "repeated_time_stamps/few_digits.csv", path),
    "run.npz": lambda path: np.savez(path, **ARRAYS),
    "run.npy": lambda path: np.save(path, THREE),
    "manifest.csv": lambda path: path.write_text(MANIFEST, "utf-8"),
    "manifest.xlsx": _as_workbook(MANIFEST),
    "map.csv": lambda path: path.write_text(MAP, "utf-8"),
    "map.xlsx": _as_workbook(MAP),
}

_TEXTS = [b"", b",", b";", b" ", b"\t", b"\n", b"\r", b'"', b"-", b"(", b"/", b"\0", b"\xff", "²٣".encode()]
_NUMBERS = [b"0", b"-1", b"2", b"9" * 6, b"9" * 12, b"9" * 5000, b"1e30", b"1e300", b"1e-300", b"1e999", b"nan"]
_WORDS = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\x10", b"\0\0\1\0", b"\1\0\0\0"]


def write_sample(folder, name):
    """Returns the contents of the files that make up the sample, by path."""
    SAMPLES[name](folder / name)
    originals = {path: path.read_bytes() for path in sorted(folder.iterdir())}
    for shift, other in enumerate(("a.csv", "b.csv")):
        writers.write_csv(folder / other, VALUES[:, shift : shift + 2])
    return originals


def damaged(data, rng):
    """One to three changes. An archive's checksums stop most, so half the time they go into one of its members."""
    if data.startswith(b"PK") and rng.random() < 0.5:
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            hit = rng.choice([name for name in old.namelist() if not re.search("theme|docProps", name)])
            for name in old.namelist():
                new.writestr(name, damaged(old.read(name), rng) if name == hit else old.read(name))
        return packed.getvalue()
    for _ in range(rng.choice([1, 1, 2, 3])):
        data = _changed(data, rng)
    return data


def _changed(data, rng):
    def any_of(items):
        return items[rng.integers(len(items))]

    def spliced(start, end, new):
        return data[:start] + new + data[end:]

    at = int(len(data) * rng.random() ** any_of([1, 2]))  # Headers come first, and deserve most attention.
    number = any_of([match.span() for match in re.finditer(rb"\d[\d.]*", data)] or [(0, 0)])
    line = any_of([match.span() for match in re.finditer(rb".*\n", data)] or [(0, 0)])
    return any_of(
        [
            data[:at],
            spliced(at, at + rng.integers(4), any_of(_TEXTS)),
            spliced(at, at + 1, rng.bytes(1)),
            spliced(at - at % 4, at - at % 4 + 4, any_of(_WORDS)),
            spliced(*number, any_of(_NUMBERS)),
            spliced(*line, data[slice(*line)] * any_of([0, 2])),
        ]
    )


def use(path):
    """Reads a file as the commands do, and checks that what comes back is valid."""
    if path.stem == "manifest":
        _import(path, window=0.01)
    elif path.stem == "map":
        mapping = ChannelMap.load(path)
        assert all(rule.channel and rule.source and 0 < abs(rule.scale) < np.inf for rule in mapping.rules)
        with contextlib.suppress(InputError):
            mapping.pick(read_recording(path.with_name("a.csv")), mapping.channels)
    else:
        record = read_recording(path, sample_rate=1000)
        assert record.values.shape == (len(record.time), len(set(record.channels)))
        assert len(record.units) == len(record.channels) and (np.diff(record.time) > 0).all()
        assert 0 < describe(record)["sample_rate_hz"] < np.inf
        start = record.time[len(record.time) // 4]
        path.with_name("list.csv").write_text(f"file,label,start\n{path.name},x,{start:.17g}\n", "utf-8")
        with contextlib.suppress(InputError):
            _import(path.with_name("list.csv"), sample_rate=1000)


def _import(manifest, **options):
    data = import_recordings(manifest, **options)
    data.save(manifest.with_name("data.h5"), overwrite=True)
    assert np.isfinite(data.signals).all()
