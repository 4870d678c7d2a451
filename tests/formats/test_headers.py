"""Names, units and settings as simulators and instruments write them."""

import numpy as np
import pytest

from hvdc_jax.errors import InputError
from hvdc_jax.formats.read import read_recording

VALUES = np.random.default_rng(0).normal(size=(1200, 4)).round(3)
LVM = (
    "LabVIEW Measurement,\nDecimal_Separator,.\nTime,10:00:00.5\n***End_of_Header***,\n,\nChannels,2,,\nSamples,9,9,\n"
    "Y_Unit_Label,Volts,Amps,\nX0,0.0E+0,0.0E+0,\nDelta_X,0.001,0.001,\n***End_of_Header***,,,\nX_Value,U,I,Comment"
)


def read(folder, header, width, rows=12, time="{}", **options):
    lines = (",".join([time.format(k / 1000)] * bool(time) + [*map(str, row[:width])]) for k, row in enumerate(VALUES))
    (folder / "r.csv").write_text("\n".join([header, *list(lines)[:rows], ""]), "utf-8")
    record = read_recording(folder / "r.csv", **options)
    np.testing.assert_allclose(record.values, VALUES[:rows, :width])
    np.testing.assert_allclose(record.time, np.arange(rows) / 1000)
    return "|".join(record.channels), " ".join(record.units).strip()


@pytest.mark.parametrize("rows", [12, 1200])
@pytest.mark.parametrize(
    ("header", "channels", "units"),
    [
        ("All calculations,Bus A\nb:tnow in s,m:u1 in kV", "Bus A m:u1", "kV"),
        ("All calculations,Bus A,\nb:tnow in s,m:u1 in kV,", "Bus A m:u1", "kV"),
        ("Object,Bus A,Line 1\ntime,u,i", "Bus A u|Line 1 i", ""),
        (",Bus A,,Bus B,\ntime,U,I,U,I\ns,kV,A,kV,A", "Bus A U|Bus A I|Bus B U|Bus B I", "kV A kV A"),
        ("Time,Bus A,Bus B\n,u (kV),u (kV)", "Bus A u|Bus B u", "kV kV"),
        ("Report\n,North,South\n,Bus,Bus\ntime,U,U", "North Bus U|South Bus U", ""),
        ("Results,101,400 kV\ntime,U,U", "101 U|400 kV U", ""),
        ("All calculations,Bus A\nTime in s,Voltage in p.u.", "Bus A Voltage", "p.u."),
        ("Report\nObject,Bus A,Bus B\ntime,u,i", "Bus A u|Bus B i", ""),
        ("time,I,I\n,a,b", "I a|I b", ""),
        ("time,U,U\ns,kV,kV\n,Bus A,Bus B", "U Bus A|U Bus B", "kV kV"),
        ("# Units: s, A, kV\ntime,I,U", "I|U", "A kV"),
        ("Vertical Units: A\ntime,I", "I", "A"),
        ("CH1 Unit,V\nCH2 Unit,A\ntime,CH1,CH2", "CH1|CH2", "V A"),
        (",V,A\ntime,U,I", "U|I", "V A"),
        ("Name,U,I\nUnit,V,A", "U|I", "V A"),
        ("Bay 2,north\ntime,U", "U", ""),
        ("Bay 2,,\nDate,2024-01-02,10:00\ntime,U,I", "U|I", ""),
        ("Model,MSO\nBandwidth,Full,Full\nCoupling,DC,AC\nTIME,CH1,CH2", "CH1|CH2", ""),
        ("Model,MSO\nVertical Units,V,A\nVertical Scale,1,2\nLabel,,\nTIME,CH1,CH2", "CH1|CH2", "V A"),
        ("Vertical Units,CH1:V,CH2:A\nSource,CH1,CH2\nSecond,Volt,Amp", "CH1|CH2", "Volt Amp"),
        ("Vertical Units,CH2:A CH1:V\ntime,CH1,CH2", "CH1|CH2", "V A"),
        ("time,U,I\n# started by hand", "U|I", ""),
        (LVM, "U|I", "Volts Amps"),
    ],
)
def test_headers(tmp_path, header, channels, units, rows):
    assert read(tmp_path, header, channels.count("|") + 1, rows) == (channels, units)


@pytest.mark.parametrize(
    "setting", ["Sample Interval,1e-3", "Sample Rate,1 kHz", "# sampling frequency (Hz): 1000", "dt = 1 ms"]
)
def test_a_stated_rate_serves_where_there_is_no_time(tmp_path, setting):
    assert read(tmp_path, f"{setting}\nU,I,P", 3, time="") == ("U|I|P", "")


def test_a_row_that_may_be_a_title_or_a_name_is_pointed_out(tmp_path, caplog):
    assert read(tmp_path, "Bay 2,north\ntime,U", 1) == ("U", "") and "Bay 2, north" in caplog.text


@pytest.mark.parametrize(
    ("header", "units"),
    [
        ("X,Model\n,s,Horizontal Units\nA,V,Vertical Units\nCH2,CH1,TIME", ("A", "V")),
        ("Source,CH1,CH2\nVertical Units,V,A\nCH2,CH1,TIME", ("A", "V")),
        ("Vertical Units,kV,kV\nCH2,CH1,TIME", ("kV", "kV")),
        ("Vertical Units,V,A\nCH2,CH1,TIME", ("", "")),
    ],
)
def test_units_follow_reversed_columns_or_are_named(tmp_path, caplog, header, units):
    (tmp_path / "r.csv").write_text(header + "\n4,7,0\n3,9,0.001\n5,8,0.002\n")
    record = read_recording(tmp_path / "r.csv")
    assert (record.channels, record.units) == (("CH2", "CH1"), units)
    assert ("are not used: V, A." in caplog.text) == (not any(units))


def test_an_unknown_unit_in_a_setting_is_not_lost_in_silence(tmp_path, caplog):
    assert read(tmp_path, "Vertical Units,V,Pa\ntime,U,p", 2) == ("U|p", "V") and "not used: Pa." in caplog.text
    with pytest.raises(InputError, match="its time is in 'div'"):
        read(tmp_path, "Horizontal Units,div\ntime,U", 1)


def test_a_first_column_that_holds_only_the_names_of_settings(tmp_path):
    header = "Model,DL850\nTraceName,CH1,CH2\nBlockSize,12,12\nVUnit,V,A\nHResolution,1e-3,1e-3\nTime,10:00:00,10:00:00"
    assert read(tmp_path, header, 2, time=" ") == ("CH1|CH2", "V A")


def test_the_unit_of_time_may_be_a_setting(tmp_path):
    (tmp_path / "r.csv").write_text("Horizontal Units,ms\nTIME,CH1\n0,5\n2,4\n4,6\n")
    assert read_recording(tmp_path / "r.csv").time.tolist() == [0, 0.002, 0.004]


@pytest.mark.parametrize("rows", [6, 1200])
def test_settings_beside_each_of_several_channels(tmp_path, rows):
    settings = ["Record Length,6,Points", "Source,CH{0},", ",,", "Vertical Units,{1},"] + [",,"] * rows
    lines = (
        ",".join(f"{settings[k].format(n, unit)},{k / 1000},{row[n]}," for n, unit in [(1, "V"), (2, "A")])
        for k, row in enumerate(VALUES[:rows])
    )
    (tmp_path / "r.csv").write_text("Bay 2,,,,,,,,,,,\n" + "\n".join(lines))
    record = read_recording(tmp_path / "r.csv")
    assert (record.channels, record.units) == (("CH1", "CH2"), ("V", "A"))
    np.testing.assert_allclose(record.values, VALUES[:rows, 1:3])


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n0.001,0.99\n0.002,0.97\n",
        "0,1,2\n0.001,0.99,2.5\n0.002,0.97,2.1\n",
        "Title\ntime,U\n0,1\n0.001,0.99\n0.002,0.97\n",
        "time,U,I\n0,OVLD,-9.9E+37\n0.001,0.99,1\n0.002,0.97,2\n",
        "0,1\n0.0,0.5\n0.001,0.99\n0.002,0.97\n",
        ",0,1\n0,0.0,0.5\n1,0.001,0.99\n2,0.002,0.97\n",
    ],
)
def test_a_first_row_is_data_unless_it_numbers_the_columns(tmp_path, text):
    (tmp_path / "r.csv").write_text(text)
    assert read_recording(tmp_path / "r.csv").time.tolist() == [0, 0.001, 0.002]
