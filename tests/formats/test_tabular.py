import datetime
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from hvdc_jax.errors import InputError
from hvdc_jax.formats.read import read_recording


def table(rows):
    values = np.random.default_rng(0).normal([0, 1500], 3, (rows, 2)).round(2)
    lines = [f"{row / 1000:.3f},{current},{voltage}\n" for row, (current, voltage) in enumerate(values)]
    return "time,Ia (A),Udc (kV)\n" + "".join(lines), values


def read_text(folder, text, encoding="utf-8", **options):
    (folder / "r.csv").write_bytes(text.encode(encoding))
    return read_recording(folder / "r.csv", **options)


def european(text):
    return text.replace(",", ";").replace(".", ",")


HABITS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\x1a",
    "old_mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: "# " + text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "decimal_comma": european,
    "decimal_comma_and_spaces": lambda text: european(text).replace(";", " "),
    "thousands_points": lambda text: european(text).replace(";1", ";1.").replace(";1.,", ";1,"),
    "thousands_commas": lambda text: re.sub(r",1(\d{3}.*)", r',"1,\1"', text),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "title": lambda text: 'Bay 2, "north"\n\nRange,10\nPoints,1000,\n' + text,
    "separator_line": lambda text: "sep=;\n" + european(text),
    "units_row": lambda text: text.replace("time,Ia (A),Udc (kV)", "X,Ia,Udc\n[s],[A],[kV]"),
    "empty_rows": lambda text: text.replace("\n0.002", "\n\n , ,\n0.002") + ",,\n",
    "trailing_separators": lambda text: text.replace("\n", ",\n"),
    "minus_sign": lambda text: text.replace("-", "\u2212"),
    "late_remark": lambda text: text.replace("\n", ",\n").replace("),\n", "),Notes\n")[:-1] + "trip 1 2\n",
    "row_numbers": lambda text: "".join(f"{k or ''},{line}\n" for k, line in enumerate(text.splitlines())),
    "milliseconds": lambda text: re.sub(r"\n(\d)\.", r"\n\1", text).replace("time", "Time_ms"),
}


@pytest.mark.parametrize("rows", [12, 1500])  # Large files take another parser.
@pytest.mark.parametrize("habit", HABITS)
def test_habits_of_saving_change_nothing(tmp_path, habit, rows):
    text, values = table(rows)
    record = read_text(tmp_path, HABITS[habit](text))
    assert (record.channels, record.units) == (("Ia", "Udc"), ("A", "kV"))
    np.testing.assert_allclose(record.values, values, rtol=1e-15)
    np.testing.assert_allclose(record.time, np.arange(rows) / 1000, rtol=1e-15)


@pytest.mark.parametrize("rows", [12, 1500])
@pytest.mark.parametrize(
    ("encoding", "name"), [("utf-16", "Ток"), ("cp1251", "Ток линии"), ("gbk", "线路电流"), ("utf-8", "I⚡")]
)
def test_encodings(tmp_path, caplog, encoding, name, rows):
    text, values = table(rows)
    record = read_text(tmp_path, text.replace("Ia", name), encoding)
    assert record.channels[0] == name
    assert ("--encoding" in caplog.text) == (encoding != "utf-8")
    np.testing.assert_allclose(record.values, values, rtol=1e-15)


@pytest.mark.parametrize("rows", [12, 1500])
@pytest.mark.parametrize("row", [0, 10])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("about 1,2", "'about 1' is not a number"),
        ("(1.5),2", "not a number"),
        ("1,2,500", "4 cell"),
        ("1", "2 cell"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, row, cells, message):
    lines = table(rows)[0].splitlines()
    lines[row + 1] = f"{row / 1000},{cells}"
    with pytest.raises(InputError, match=rf"r\.csv: row {row + 2}\b.*{message}"):
        read_text(tmp_path, "\n".join(lines))


@pytest.mark.parametrize("rows", [12, 1500])
@pytest.mark.parametrize("marker", ["", "NaN", "n/a", "#DIV/0!"])
def test_a_missing_value_is_nan(tmp_path, rows, marker):
    lines = table(rows)[0].splitlines()
    lines[11] = f"0.010,1.5,{marker}"
    assert np.argwhere(np.isnan(read_text(tmp_path, "\n".join(lines)).values)).tolist() == [[10, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time\tI\n0\t1,250\n1\t1,500\n", "decimals or thousands"),
        ("time;I\n0,5;1.5\n1,5;2.5\n", "another decimal mark"),
        ("time,I\n0,001,1,5\n0,002,2,5\n", "2 name"),
        ("I\n1,5\n2,5\n3,25\n", "one number or two"),
        ("time,I\n0,1.5\n1,2.5\n2,1.5\n", "whole numbers.*--sample_rate"),
        ("Ia,Ib\n0.1,2\n0.2,3\n", "no time column.*--sample_rate"),
        ("time (cycles),I\n0.1,2\n0.2,3\n", "time is in 'cycles'"),
        ("time,I\n0.1,2\n0.3,3\n0.2,4\n", "does not increase at sample 3"),
        ("time,I\n0.1,2\n0.2,3\nI,time\n0.3,2\n0.4,3\n", "text among the numbers"),
        ("time,I\n0.1,2\nrun,two\ntime,I\n0.3,2\n0.4,3\n", "text among the numbers"),
        (("1.5," * 99 + "2\n") * 3, "a row for each sample"),
        ("time,I\n", "no rows of numbers"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "channels", "step"),
    [
        ("0.0,5,7\n0.5,4,8\n1.0,6,9\n", ("ch1", "ch2"), 0.5),
        ("0.1,5\n0.5,4\n0.3,6\n", ("ch1", "ch2"), 0.1),
        ("0,1\n0.7,5.5\n0.2,4.5\n0.4,1.5\n", ("0", "1"), 0.1),
        ("x,y\n0.3,5\n0.1,4\n0.2,6\n", ("x", "y"), 0.1),
        ("Sample,I\n1,5\n2,4\n3,6\n", ("I",), 0.1),
        ("t/us,I(A),I(B)\n0,5,1\n20,4,1\n40,6,1\n", ("I(A)", "I(B)"), 2e-5),
        ("b:tnow in s;m:u in kV\n0.0;5\n0.5;4\n1.0;6\n", ("m:u",), 0.5),
        ("Points,5,,0,1\n" + "".join(f",,,{k / 4},2\n" for k in range(1, 5)), ("ch1",), 0.25),
        ("time,I,I\n0.0,5,1\n0.5,4,1\n1.0,6,1\n", ("I#1", "I#2"), 0.5),
    ],
)
def test_time_is_told_from_channels(tmp_path, text, channels, step):
    record = read_text(tmp_path, text, sample_rate=10)
    assert (record.channels, np.diff(record.time)[:2].tolist()) == (channels, pytest.approx([step, step]))


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S.%f", "%d.%m.%Y %H:%M:%S,%f", "%d %b %Y %I:%M:%S.%f %p"])
def test_dates_and_times_across_midnight(tmp_path, spelling):
    moments = pd.date_range("2024-01-02 23:59:59.5", periods=4, freq="250ms").strftime(spelling)
    record = read_text(tmp_path, "When;I\n" + "".join(f"{moment};{k}\n" for k, moment in enumerate(moments)))
    assert (record.time.tolist(), record.values.T.tolist()) == ([0, 0.25, 0.5, 0.75], [[0, 1, 2, 3]])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_notes_a_title_and_numbers_as_text(tmp_path):
    rows = [[], [None, "Trip"], [None, "time", "Ia (kA)"], *([None, k / 8, f"{k},5"] for k in range(9))]
    record = read_recording(workbook(tmp_path / "r.xlsx", notes=[["Revision", 2]], data=rows))
    assert (record.channels, record.units, record.time[-1]) == (("Ia",), ("kA",), 1)
    np.testing.assert_array_equal(record.values[:, 0], np.arange(9) + 0.5)


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    start = datetime.datetime(2024, 1, 2, 3)
    times = [start + datetime.timedelta(seconds=k / 2) for k in range(3)]
    sheets = {name: [["time", name], *([time, 1.5] for time in times)] for name in ("one", "two")}
    path = workbook(tmp_path / "r.xlsx", **sheets)
    with pytest.raises(InputError, match=r"'one', 'two'.*--table"):
        read_recording(path)
    record = read_recording(path, table="Two")
    assert (record.channels, record.time.tolist(), record.start) == (("two",), [0, 0.5, 1], start)


def test_a_stray_cell_far_away_is_refused_before_it_exhausts_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD4000"] = 1
    book.save(tmp_path / "r.xlsx")
    with pytest.raises(InputError, match=r"XFD4000.*limit"):
        read_recording(tmp_path / "r.xlsx")


def test_a_decimal_comma_that_first_shows_far_down_is_no_thousands_separator(tmp_path, monkeypatch):
    monkeypatch.setattr("hvdc_jax.formats.text.body._BLOCK_CELLS", 40)
    (tmp_path / "r.csv").write_text("U;I\n" + "0;0\n" * 50 + "4,500;1,250\n")
    assert read_recording(tmp_path / "r.csv", 1000).values[-1].tolist() == [4.5, 1.25]
