"""What `inspect` lists and draws of recordings, on formulas and on measured files."""

import dataclasses
import json

import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.report import drawing, fonts, recording_figure
from tests.commands import run
from tests.events.waves import as_file, during, earth_fault
from tests.station.sinusoids import RATE, healthy
from tests.toys import write_csv

SIGNALS = earth_fault(healthy(frequency=59.9), "bc", 0.4, 0.08, 0.15)
FILE = as_file(SIGNALS, TRIP=0.11, gap1=0.02, idle=1)


def test_changes_and_dips_have_their_clock_times_and_commands_are_no_status():
    facts = hj.describe(FILE)
    assert facts["status_changes"] == [
        {"time_s": 0.11, "clock": "2026-03-05T00:00:00.060000", "from_trigger_s": 0.01, "channel": "TRIP", "state": 1}
    ]
    (dip,) = facts["voltage_dips"]
    assert (dip["channels"], facts["searched_for_dips"]) == ("Vb, Vc", ["Va", "Vb", "Vc"])
    assert [dip[name] for name in ("from_trigger_s", "end_s", "retained")] == pytest.approx(
        [-0.02, 0.15, 0.4], abs=2e-3
    )


def test_a_pulse_train_is_cut_short_and_named():
    facts = hj.describe(dataclasses.replace(FILE, status={"pulse": np.arange(len(FILE.time)) // 10 % 2}))
    assert (len(facts["status_changes"]), facts["only_first_change_of"]) == (1, ["pulse"])


def test_the_plot_takes_a_span_and_channels_and_marks_the_trigger():
    figure = recording_figure.figure_of(FILE, (0.05, 0.125), ["V[ab]", "trip"])
    assert [axes.get_title("left") for axes in figure.axes] == ["Va (V)", "Vb (V)", ""]
    assert figure.axes[0].get_xlim() == (0.05, 0.125) and figure.axes[1].lines[-1].get_xdata()[0] == 0.1
    for choice, message in [({"span": (3, 4)}, "runs from 0 to"), ({"channels": ["Vdx"]}, "Did you mean 'Vdc'")]:
        with pytest.raises(hj.InputError, match=message):
            recording_figure.figure_of(FILE, **choice)


def test_names_are_drawn_in_their_own_letters_or_the_user_is_told(caplog):
    def picture(name):
        named = dataclasses.replace(FILE, values=FILE.values[:, :1], channels=(name,), units=("",), status={})
        with drawing.style():
            drawing.rendered(recording_figure.figure_of(named), ".png")

    picture("Ток")
    assert not caplog.text
    picture("电流")
    assert ("Noto Sans CJK" in caplog.text) == (fonts.families() == (fonts.OWN,))


def test_a_folder_is_a_table_and_a_tables_flags_are_status(tmp_path):
    values = np.column_stack([SIGNALS["Va"], SIGNALS["Vb"], SIGNALS["Vc"], during(SIGNALS, 0.11)])
    write_csv(tmp_path / "bay" / "dip.csv", values, RATE, ["Ua", "Ub", "Uc", "TRIP"])
    (tmp_path / "torn.csv").write_text("nothing to see")
    facts = json.loads(run("inspect", tmp_path, "--json").stdout)
    assert [(row["dips"], row["status_changes"]) for row in facts["files"]] == [(1, 1)]
    assert [row["file"] for row in facts["unreadable"]] == ["torn.csv"]


def test_a_measured_line_fault_and_its_reclosure_agree_with_the_relays(shared_data):
    facts = hj.describe(shared_data / "comtrade-gbk-multirate" / "xtz.cfg")
    trips = [one["time_s"] for one in facts["status_changes"] if one["state"] and "A相跳闸" in one["channel"]]
    dips = facts["voltage_dips"]
    assert len(dips) == 4 and all(dip["channels"].endswith("_Ua") for dip in dips)
    assert all(any(dip["time_s"] < trip < dip["end_s"] for trip in trips) for dip in dips)


def test_measured_earth_faults_agree_with_the_relays_starts(shared_data):
    facts = hj.describe(shared_data / "comtrade-wisp" / "1.cfg")
    starts = [one["time_s"] for one in facts["status_changes"] if one["state"] and one["channel"].endswith("пуск")]
    deep = [dip for dip in facts["voltage_dips"] if dip["retained"] < 0.8]
    assert {dip["channels"] for dip in deep} == {"UB"}
    assert all(any(0 < start - dip["time_s"] < 0.02 for start in starts) for dip in deep)
    assert all(any(dip["time_s"] < start < dip["end_s"] + 0.02 for dip in deep) for start in starts)


@pytest.mark.parametrize(
    "pattern", ["*Child2.CFG", "*Child3.CFG", "Comtrade1.cfg", "real_1999_bin.cfg", "keating*.CFG"]
)
def test_a_de_energised_station_and_steady_buses_have_no_dip(shared_data, pattern):
    (file,) = shared_data.glob(f"*/{pattern}")
    assert hj.describe(file)["voltage_dips"] == []
