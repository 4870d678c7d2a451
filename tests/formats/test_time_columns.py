"""Which column is time, and what becomes of times that repeat, are rounded, or start again."""

import numpy as np
import pytest

from hvdc_jax.errors import InputError
from hvdc_jax.formats.conform import conform
from hvdc_jax.formats.read import read_recording

EVEN = np.arange(60) / 1000
UNEVEN = np.cumsum(np.random.default_rng(0).uniform(1e-5, 1e-3, 60)).round(7)
A, B = np.random.default_rng(1).normal(size=(2, 60)).round(4)


@pytest.fixture
def read(tmp_path):
    def read(header, *columns, formats="%.10g", **options):
        np.savetxt(tmp_path / "r.csv", np.column_stack(columns), formats, ",", header=header, comments="")
        return read_recording(tmp_path / "r.csv", **options)

    return read


def assert_reads(record, time, *channels):
    np.testing.assert_allclose(record.time, time, atol=1e-12)
    np.testing.assert_allclose(record.values.T, channels, atol=1e-12)


@pytest.mark.parametrize("time", [EVEN, UNEVEN], ids=["even", "uneven"])
@pytest.mark.parametrize("name", ["time", "t", "Tid [s]", "sim_time", "SimTime", "Time.1", "X", "Second", "Tid", ""])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_time_is_found_or_asked_for_and_the_advice_is_right(read, time, name, place):
    names, columns = ["Ia", "Ib"], [A, B]
    names.insert(place, name)
    columns.insert(place, time)
    if time is UNEVEN and (name == "Tid" or (not name and place)):
        choice = f"{name or place + 1} (s)"
        with pytest.raises(InputError, match=f'--time="{name or place + 1} '):
            read(",".join(names), *columns)
        assert_reads(read(",".join(names), *columns, time=choice), time, A, B)
    else:
        assert_reads(read(",".join(names), *columns), time, A, B)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Time,Ia,Time,Ib", [UNEVEN, A, UNEVEN, B]),
        ("Ia,t1,Ib,t2", [A, UNEVEN, B, UNEVEN]),
        ("Ia time,Ia,Ib time,Ib", [UNEVEN, A, UNEVEN, B]),
        ("", [UNEVEN, A, UNEVEN, B]),
        ("time (s),time (ms),Ia,Ib", [UNEVEN, 1000 * UNEVEN, A, B]),
        ("time,Ia,clock,Ib", [UNEVEN, A, UNEVEN, B]),
        ("time,Ia,abs_time,Ib", [UNEVEN, A, 100 + UNEVEN, B]),
        ("Sample,time,Ia,Ib,cpu_time", [np.arange(60), UNEVEN, A, B, EVEN]),
        ("", [np.arange(60), UNEVEN, A, B]),
    ],
)
def test_further_times_are_no_channels(read, header, columns):
    assert_reads(read(header, *columns), UNEVEN, A, B)


def test_a_shorter_channel_with_its_own_time_is_nan_after_its_end(read, caplog):
    own = np.where(np.arange(60) < 11, 4 * EVEN, np.nan)
    record = read("Time,Ia,Time,Ib", EVEN, A, own, -7 * own)
    assert_reads(record, EVEN, A, np.where(EVEN < 0.0405, -7 * EVEN, np.nan))
    assert "Ib: 11 samples from 0 s to 0.04 s are interpolated" in caplog.text


def test_two_times_that_may_each_be_right_are_settled_by_the_user(read):
    columns = ("time,Ia,Ib,logger time,U", EVEN, A, B, UNEVEN, A)
    with pytest.raises(InputError, match="'time', 'logger time' hold different times"):
        read(*columns)
    assert_reads(read(*columns, time="logger time"), UNEVEN, A, B, A)


def test_a_signal_that_rises_stays_one_and_is_named(read, caplog):
    assert read("time,energy,U (kV),trip time", EVEN, UNEVEN, 2 * UNEVEN, 0 * A).channels == (
        "energy",
        "U",
        "trip time",
    )
    assert "read as channels: 'energy'." in caplog.text
    assert_reads(read("", UNEVEN, A, time="none", sample_rate=1000), EVEN, UNEVEN, A)


def test_uneven_whole_numbers_need_a_unit_and_a_rate_does_not_do(read):
    ticks = (1e6 * UNEVEN).round()
    for rate in (None, 1000):
        with pytest.raises(InputError, match=r'uneven.*--time="time \(ms\)"') as caught:
            read("time,Ia", ticks, A, sample_rate=rate)
        assert "sample_rate" not in str(caught.value)
    assert_reads(read("time,Ia", ticks, A, time="time (us)"), ticks / 1e6, A)


@pytest.mark.parametrize("name", ["ms", "Tid/ms", "sim_time_ms", "TimeMs", "Milliseconds", "Time (ms) since trip"])
def test_a_name_may_hold_the_unit_of_time(read, name):
    assert_reads(read(f"Ia,{name}", A, 1000 * EVEN), EVEN, A)


def test_a_second_column_of_dates_does_not_lend_its_channels_to_the_first(tmp_path):
    (tmp_path / "r.csv").write_text("a,Ia,b,Ib\n" + "".join(f"10:00:0{k},{k % 2},10:00:0{2 * k},1\n" for k in range(4)))
    with pytest.raises(InputError, match="'b' holds dates and times of its own"):
        read_recording(tmp_path / "r.csv")


def test_serial_dates_are_not_taken_for_seconds(read):
    days = ("stamp,Ia", 45_293.25 + np.arange(60) / 86_400, A)
    with pytest.raises(InputError, match=r'--time="stamp \(days\)"'):
        read(*days, formats="%.15g")
    np.testing.assert_allclose(np.diff(read(*days, formats="%.15g", time="stamp (days)").time), 1, rtol=1e-4)
    assert read("time,First,Second", 45_293.25 + EVEN, A, B).channels == ("First", "Second")


def test_a_counter_shows_its_lost_samples(read):
    kept = np.r_[:30, 35:60]
    assert_reads(read("Sample,Ia", kept + 1, A[kept], sample_rate=1000), EVEN[kept], A[kept])


@pytest.mark.parametrize(("rate", "digits"), [(4000, 3), (4800, 3), (6400, 4), (12_800, 2), (1000, 0), (50_000, 4)])
@pytest.mark.parametrize("is_given", [True, False])
def test_coarse_times_give_even_samples(read, rate, digits, is_given):
    time = 7.3217 + np.arange(5000) / rate
    record = read(
        "time (s),I", time, np.sin(time * 300), formats=[f"%.{digits}f", "%g"], sample_rate=rate * is_given or None
    )
    np.testing.assert_allclose(np.diff(record.time), np.full(4999, 1 / rate), rtol=1e-6)


@pytest.mark.parametrize("count", [5, 600])
def test_a_solvers_alternating_steps_are_not_taken_for_rounding(read, count):
    time = np.cumsum(np.resize([1e-4, 2e-4], count))
    assert_reads(read("time,I", time, np.sin(3000 * time).round(6)), time, np.sin(3000 * time).round(6))


def test_repeats_that_may_be_rounding_or_events_are_settled_by_the_rate(read):
    time = (np.arange(60) / 1200).round(3)
    with pytest.raises(InputError, match=r"--sample_rate=1200 .*--sample_rate=1000 "):
        read("time,I", time, A)
    assert_reads(read("time,I", time, A, sample_rate=1200), np.arange(60) / 1200, A)
    assert len(read("time,I", time, A, sample_rate=1000).time) == 50


def test_a_solvers_output_comes_to_an_even_rate(read):
    steps = np.random.default_rng(0).choice([0, 1e-9, 2e-5, 1e-4], 4000)
    time = np.cumsum(np.r_[0, 3e-30, steps])
    values = conform(read("time,I", time, np.sin(314 * time), formats="%.17g"), ["I"], [""], 5000)[1]
    np.testing.assert_allclose(values[:, 0], np.sin(314 * np.arange(len(values)) / 5000), atol=2e-3)


@pytest.mark.parametrize("between", ["", "\n", "time,I\n", "Run 2\n", "\nRun 2\ntime,I\n"])
@pytest.mark.parametrize("header", ["time,I\n", "Run 1\ntime,I\n"])
@pytest.mark.parametrize("rows", [5, 2000])
def test_runs_are_chosen_by_number(tmp_path, header, between, rows):
    first, second = ("".join(f"{k / 1000},{sign * (k % 3)}\n" for k in range(rows)) for sign in (1, -1))
    (tmp_path / "r.csv").write_text(header + first + between + second + "End of data\n")
    for table in (None, "3"):
        with pytest.raises(InputError, match="holds 2 runs"):
            read_recording(tmp_path / "r.csv", table=table)
    assert_reads(read_recording(tmp_path / "r.csv", table="2"), np.arange(rows) / 1000, -(np.arange(rows) % 3))


def test_a_start_that_cannot_be_read_is_named(tmp_path, caplog):
    (tmp_path / "r.csv").write_text("When,I\n" + "".join(f"01/02/2024 10:00:0{k},{k % 2}\n" for k in range(4)))
    assert read_recording(tmp_path / "r.csv").start is None and "'01/02/2024 10:00:00'" in caplog.text


@pytest.mark.parametrize(("heading", "unit"), [("Time_h", "'h'"), ("Time in cycles", "cycles"), ("time/deg", "deg")])
def test_times_in_a_unit_that_is_not_known_are_never_taken_for_seconds(tmp_path, heading, unit):
    (tmp_path / "run.csv").write_text(f"{heading},Ia\n0,3\n0.5,1\n1,2\n")
    with pytest.raises(InputError, match=unit):
        read_recording(tmp_path / "run.csv")
