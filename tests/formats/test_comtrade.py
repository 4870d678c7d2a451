import datetime

import numpy as np
import pytest

from hvdc_jax.errors import InputError
from hvdc_jax.formats.read import read_recording
from tests.formats.writers import write_comtrade

COUNTS = np.random.default_rng(0).integers(-3000, 3000, (30, 3))
STATES = np.random.default_rng(1).integers(2, size=(30, 19))


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return path


@pytest.mark.parametrize("suffix", [".cfg", ".cff"])
@pytest.mark.parametrize("data_type", ["ASCII", "BINARY", "BINARY32", "FLOAT32"])
def test_every_data_type(tmp_path, data_type, suffix):
    record = read_recording(write_comtrade(tmp_path / f"r{suffix}", COUNTS, data_type, STATES))
    np.testing.assert_array_equal(record.values, 0.5 * COUNTS + 1)
    np.testing.assert_array_equal(np.array(list(record.status.values())).T, STATES)
    np.testing.assert_array_equal(record.time, np.arange(30) / 1000)
    assert record.start == datetime.datetime(2024, 3, 2, 10)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"\r\n", b"\n\n"),
        (b"\r\n", b" \r"),
        (b",", b" , "),
        (b"station,", b"North, bay 2,"),
        (b"2013", b"1997"),
        (b"-32767,32767,1,1", b",,,"),
        (b"\r\n50\r\n", b"\r\n\r\n"),
        (b"02/03/2024", b"2024-03-02"),
        (b"02/03/2024", b"00/00/0000"),
        (b"02/03/2024,10:00:00.000000", b","),
        (b":00.000000", b":00"),
        (b"BINARY", b"binary"),
        (b"station", b"\xef\xbb\xbfstation"),
    ],
)
def test_liberties_in_the_header_change_no_sample(tmp_path, old, new):
    record = read_recording(edit(write_comtrade(tmp_path / "r.cfg", COUNTS, states=STATES), old, new))
    np.testing.assert_array_equal(record.values, 0.5 * COUNTS + 1)
    assert (record.channels, record.time[-1], len(record.status)) == (("I1", "I2", "I3"), 0.029, 19)


def test_either_file_opens_the_pair_in_any_letter_case(tmp_path):
    write_comtrade(tmp_path / "r.cfg", COUNTS).with_suffix(".dat").rename(tmp_path / "R.Dat")
    for name in ("r.cfg", "R.Dat"):
        assert read_recording(tmp_path / name).values.shape == COUNTS.shape


@pytest.mark.parametrize(("flag", "ratio"), [("S", 400), ("s", 400), ("P", 1)])
def test_only_secondary_values_are_converted(tmp_path, flag, ratio):
    channel = "{n},I{n},,,A,1,0,0,-32767,32767,2000,5," + flag
    record = read_recording(write_comtrade(tmp_path / "r.cfg", COUNTS, channel=channel))
    np.testing.assert_array_equal(record.values, COUNTS)
    np.testing.assert_array_equal(record.primary().values, ratio * COUNTS)


@pytest.mark.parametrize(
    ("data_type", "revision", "count", "is_missing"),
    [
        ("BINARY", ",1999", -(2**15), True),
        ("BINARY32", ",2013", -(2**31), True),
        ("FLOAT32", ",2013", np.finfo(np.float32).min, True),
        ("ASCII", ",1999", 99_999, True),
        ("ASCII", "", 999_999, True),
        ("ASCII", "", 99_999, False),
        ("BINARY", "", -1, False),
    ],
)
def test_missing_value_markers(tmp_path, data_type, revision, count, is_missing):
    counts = np.array([[5.0], [count], [7.0]])
    record = read_recording(write_comtrade(tmp_path / "r.cfg", counts, data_type, revision=revision))
    assert np.isnan(record.values[:, 0]).tolist() == [False, is_missing, False]


@pytest.mark.parametrize(("skew", "is_noted"), [(2, False), (-250, True)])
def test_a_skew_that_matters_is_pointed_out(tmp_path, caplog, skew, is_noted):
    channel = f"{{n}},I{{n}},,,A,1,0,{skew},-32767,32767,1,1,P"
    record = read_recording(write_comtrade(tmp_path / "r.cfg", COUNTS, channel=channel))
    np.testing.assert_array_equal(record.values, COUNTS)
    assert ("skewed by up to" in caplog.text) == is_noted


def test_a_part_may_begin_beyond_the_last_date(tmp_path):
    record = read_recording(write_comtrade(tmp_path / "r.cfg", COUNTS, rates=[(1e-12, 30)]))
    assert record.start is not None and record.select(slice(9, None)).start is None


def test_empty_ascii_fields_are_missing(tmp_path):
    path = write_comtrade(tmp_path / "r.cfg", np.full((3, 2), 8), "ASCII")
    path.with_suffix(".dat").write_text("1,,8,\n2,,,8\n3, , ,\n")
    assert np.isnan(read_recording(path).values).tolist() == [[False, True], [True, False], [True, True]]


def test_several_rates_without_time_stamps(tmp_path):
    path = write_comtrade(tmp_path / "r.cfg", COUNTS, rates=[(1000, 20), (100, 30)], stamps=np.zeros(30))
    np.testing.assert_allclose(np.diff(read_recording(path).time), [1e-3] * 19 + [1e-2] * 10)


@pytest.mark.parametrize(("fraction", "tick"), [(b"00.000000", 1e-6), (b"00.000000000", 1e-9)])
def test_time_stamps_follow_the_multiplier_and_the_dates_precision(tmp_path, fraction, tick):
    stamps = np.arange(30) ** 2
    path = write_comtrade(tmp_path / "r.cfg", COUNTS, rates=[(0, 30)], stamps=stamps)
    edit(edit(path, b"BINARY\r\n1", b"BINARY\r\n2.5"), b"00.000000", fraction)
    np.testing.assert_allclose(read_recording(path).time, 2.5 * tick * stamps)


@pytest.mark.parametrize("data_type", ["ASCII", "BINARY"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"1000,30", b"1000,31", "declares 31 samples, but the data holds 30"),
        (b"1000,30", b"1000,99999999999", "limit"),
        (b"3,3A", b"999999999999,999999999999A", "limit"),
        (b"3,3A", b"900,900A", "declares 900 channels"),
        (b"3,3A", b"2,2A", "malformed"),
        (b"\r\n1\r\n1000", b"\r\n999999999\r\n1000", "malformed"),
        (b"\r\n1\r\n1000,30", b"\r\n1\r\n1000,30\r\n1000,30", "malformed"),
        (b"1000,30", b"-5,30", "must be positive"),
        (b"3,3A,0D\r\n1,I1,,,A,0.5,1,0,-32767,32767,1,1,P", b"2,2A,0D", "belong to this .cfg|5 fields"),
    ],
)
def test_a_header_that_does_not_fit_its_data_is_refused(tmp_path, data_type, old, new, message):
    with pytest.raises(InputError, match=rf"r\.cfg: .*({message})"):
        read_recording(edit(write_comtrade(tmp_path / "r.cfg", COUNTS, data_type), old, new))


def test_raw_counts_without_their_header_are_not_taken_for_a_table(tmp_path):
    write_comtrade(tmp_path / "r.cfg", COUNTS, "ASCII").unlink()
    with pytest.raises(InputError, match=r"copy r\.cfg"):
        read_recording(tmp_path / "r.dat", sample_rate=1000)
