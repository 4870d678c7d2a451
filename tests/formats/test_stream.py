"""Streams as samples and notices. No model is needed: what comes out must be what was written."""

import io
import itertools
import os
import threading

import numpy as np
import pandas as pd
import pytest

from hvdc_jax.errors import InputError
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.stream import arrivals
from hvdc_jax.formats.stream.events import Notice
from hvdc_jax.formats.stream.source import read_stream
from tests.formats.writers import write_comtrade

RATE, NAMES = 2000, ["Ia", "Ib", "Ic"]
TIME = np.arange(3000) / RATE
VALUES = ((1 + TIME[:, None]) * np.sin(2 * np.pi * 10 * TIME[:, None] + [0, 2, 4])).round(6)
HEADER, SWAPPED = "time,Ia (A),Ib (A),Ic (A)\n", "time,Ic (A),Ib (A),Ia (A)\n"


def lines(time=TIME, values=VALUES):
    return [f"{t:.4f},{a},{b},{c}\n" for t, (a, b, c) in zip(time, values, strict=True)]


ROWS, SWAPPED_ROWS = lines(), lines(values=VALUES[:, ::-1])


def stream(path, wait=False, names=NAMES, **options):
    return read_stream(path, lambda _: (names, ["A"] * 3), ChannelMap(), ReadOptions(**options), wait)


def gather(events, samples=np.inf):
    """The [time, 1 + channel] samples of each stretch, and the notices. It stops once it has that many samples."""
    stretches, reasons = [], []
    for event in events:
        if isinstance(event, Notice):
            reasons.append(event.reason)
            continue
        stretches += [[]] * (not event.before or not stretches)
        stretches[-1].append(np.column_stack([event.time, event.values]))
        assert event.rate == RATE
        if (samples := samples - len(event.time)) <= 0:
            break
    return [np.concatenate(parts) for parts in stretches], reasons


@pytest.fixture(params=[2**22, 20_001, 997], ids=["at once", "pieces", "crumbs"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(arrivals, "MOST_AT_ONCE", request.param)

    def read(parts, encoding="utf-8", **options):
        (tmp_path / "s.dat").write_bytes("".join(parts).encode(encoding))
        return gather(stream(tmp_path / "s.dat", **options))

    return read


def assert_whole(stretches, rows=slice(None), atol=1e-9):
    (stretch,) = stretches
    np.testing.assert_allclose(stretch, np.column_stack([TIME, VALUES])[rows], atol=atol)


DATES = pd.date_range("2024-01-02 23:59:59", periods=3000, freq="500us").strftime("%d.%m.%Y %H:%M:%S.%f")
SPELLINGS = {
    "plain": lambda text: text,
    "european": lambda text: "Bay 2, pole 1\n\n" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "spaces": lambda text: "# " + text.replace(",", "  "),
    "no time": lambda text: "".join(line.partition(",")[2] for line in text.splitlines(keepends=True)),
    "few digits": lambda _: HEADER + "".join(f"{t:.2f}{row[6:]}" for t, row in zip(TIME, ROWS, strict=True)),
    "counter": lambda _: HEADER + "".join(f"{7 + 500 * k}{row[6:]}" for k, row in enumerate(ROWS)),
    "dates": lambda _: HEADER + "".join(date + row[6:] for date, row in zip(DATES, ROWS, strict=True)),
    "utf-16": lambda text: text,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_stream_may_be_spelt_as_a_file_may(read, spelling):
    text = SPELLINGS[spelling](HEADER + "".join(ROWS))
    stretches, reasons = read([text], "utf-16" if spelling == "utf-16" else "utf-8", sample_rate=RATE)
    assert_whole(stretches)
    assert not reasons


FLAWS = {
    "repeats the header": lambda k: [HEADER, ROWS[k]],
    "is skipped: 'a, b": lambda k: ["a, b and a range, as told\n", ROWS[k]],
    "is text": lambda k: ["# operator: changed range to 10 A\n", ROWS[k]],
    "has 2 cell": lambda k: [ROWS[k][:10] + "\n"],
    "cell(s) where others have 4": lambda k: [ROWS[k - 1][:10] + ROWS[k]],
    "is not a number": lambda k: [ROWS[k].replace(",", ",x", 1)],
    "has 2 cell(s) where": lambda k: [ROWS[k].replace(",", ',"', 1)],
    "text, and is skipped: 'e-3": lambda k: ["e-3" + ROWS[k][6:]],
    "1 sample(s) are missing": lambda k: [],
    "a value is missing": lambda k: [ROWS[k].rpartition(",")[0] + ",9.9E+37\n"],
    "out of place": lambda k: ["77" + ROWS[k]],
    "until it has caught up": lambda k: ROWS[max(0, k - 40) : k + 1],
}


@pytest.mark.parametrize("row", [4, 1500])
@pytest.mark.parametrize("told", FLAWS)
def test_a_flaw_is_told_and_the_stretch_goes_on(read, told, row):
    stretches, reasons = read([HEADER, *ROWS[:row], *FLAWS[told](row), *ROWS[row + 1 :]])
    assert_whole(stretches, atol=2e-3)
    assert told in reasons[0] and (not reasons[0].startswith("row") or f"row {row + 2} " in reasons[0])


def test_another_header_is_obeyed(read):
    thousands = lines(values=VALUES / 1000)
    parts = [HEADER, *ROWS[:900], SWAPPED, *SWAPPED_ROWS[900:1000], HEADER.replace("(A)", "(kA)"), *thousands[1000:]]
    stretches, reasons = read(parts)
    assert_whole(stretches)
    assert [reason[:26] for reason in reasons] == ["row 902 is another header,", "row 1003 is another header"]


def test_many_lost_samples_give_few_notices_that_count_them_all(read):
    stretches, reasons = read([HEADER, *(row for k, row in enumerate(ROWS) if k % 50 != 25)])
    assert_whole(stretches, atol=2e-3)
    assert len(reasons) == 4 and "57 of this kind" in reasons[-1]


@pytest.mark.parametrize(("shift", "told"), [(0.035, "70 samples are missing"), (-0.02, "steps back"), (-9, "back")])
def test_a_jump_in_time_begins_a_new_stretch_and_loses_no_row(read, shift, told):
    stretches, (reason,) = read([HEADER, *ROWS[:1000], *lines(TIME + shift)[1000:]])
    assert_whole(stretches[:1], slice(1000))
    assert_whole([stretches[1] - [shift, 0, 0, 0]], slice(1000, None))
    assert told in reason


@pytest.mark.parametrize("shift", [5, -1])
def test_times_with_few_digits_still_show_a_jump(read, shift):
    time = TIME + shift * (np.arange(3000) >= 1000)
    rows = (f"{t:.2f}{row[6:]}" for t, row in zip(time, ROWS, strict=True))
    (before, after), (reason,) = read([HEADER, *rows], sample_rate=RATE)
    assert_whole([before], slice(1000))
    np.testing.assert_array_equal(after[:, 1:], VALUES[1000:])
    np.testing.assert_allclose(after[:, 0], time[1000:], atol=0.01)
    assert "starts again" in reason


@pytest.mark.parametrize("mark", ".,")
def test_a_decimal_mark_may_first_show_after_the_first_rows(read, mark):
    rows = [f"{500 * k};0;0;0\n" if k < 300 else f"{500 * k};1{mark}500;0;2{mark}250\n" for k in range(3000)]
    (stretch,), reasons = read(["time (us);Ia;Ib;Ic\n", *rows])
    assert stretch[300:, 1:].tolist() == [[1.5, 0, 2.25]] * 2700 and not reasons


def test_a_remark_that_begins_with_a_number_is_no_lost_sample(read):
    rows = [row[7:] for row in ROWS]
    assert_whole(read(["Ia,Ib,Ic\n", *rows[:900], "# 10:00 new shift\n", *rows[900:]], sample_rate=RATE)[0])


def test_a_channel_whose_own_time_departs_is_missing(read):
    rows = [f"{t:.4f},{a},{t + (t >= 1):.4f},{b},{c}\n" for t, (a, b, c) in zip(TIME, VALUES, strict=True)]
    (stretch,), _ = read(["time,Ia,time,Ib,Ic\n", *rows])
    np.testing.assert_array_equal(stretch[:, 1:], np.where((TIME[:, None] >= 1) & [False, True, True], np.nan, VALUES))


def test_a_channel_that_stays_missing_comes_as_nan(read):
    values = np.where((TIME[:, None] >= 1) & [False, True, False], np.nan, VALUES)
    (stretch,), _ = read([HEADER, *lines(values=values)])
    np.testing.assert_array_equal(stretch[:, 1:], values)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([HEADER, *ROWS[:1000], *ROWS[1000::10]], "does not keep to 2000 Hz"),
        ([HEADER.replace("Ib", "Ux"), *ROWS], "no channel 'Ib'"),
        ([HEADER], "no rows of numbers"),
    ],
)
def test_a_stream_that_cannot_be_watched_is_refused(read, parts, message):
    with pytest.raises(InputError, match=rf"s\.dat: .*{message}"):
        read(parts)


@pytest.mark.parametrize("change", ["rename", "delete", "truncate"])
@pytest.mark.parametrize(
    "new",
    [[HEADER, *ROWS[500:]], [SWAPPED, *SWAPPED_ROWS[500:]], ROWS[500:], [HEADER, *ROWS[500:800]]],
    ids=["longer", "other order", "no header", "shorter"],
)
def test_the_new_file_is_followed(tmp_path, change, new):
    if os.name == "nt" and change != "truncate":
        pytest.skip("the reader is paused here, with the file open")
    path = tmp_path / "s.csv"
    path.write_text("".join([HEADER, *ROWS[:400]]))
    events, late = stream(path, wait=True), 0 if change == "truncate" else 100
    assert_whole(gather(events, 400)[0], slice(400))
    with path.open("a") as file:
        file.write("".join(ROWS[400 : 400 + late]) + "0.25,1")
    {"rename": lambda: path.rename(tmp_path / "s.1"), "delete": path.unlink, "truncate": lambda: None}[change]()
    path.write_text("".join(new))
    count = late + len(new) - new[0].startswith("time")
    stretches, reasons = gather(events, count)
    assert_whole(stretches, slice(500 - late, 500 - late + count))
    assert "rotated or truncated" in reasons[0] and len(reasons) == (1 if late else 2)


def test_a_new_file_that_begins_as_the_old_one_did_is_read_whole(tmp_path):
    (tmp_path / "s.csv").write_text("".join([HEADER, *ROWS[:900]]))
    events = stream(tmp_path / "s.csv", wait=True)
    gather(events, 900)
    (tmp_path / "s.csv").write_text("".join([HEADER, *ROWS[:300]]))
    assert_whole(gather(events, 300)[0], slice(300))


def test_any_mixture_of_flaws_loses_no_good_row_and_ends_in_no_error(read):
    for seed in range(2):
        rng, parts = np.random.default_rng(seed), [HEADER, *ROWS]
        for row in np.sort(rng.choice(np.arange(10, 2990, 10), 25, replace=False))[::-1]:
            parts[row + 1 : row + 2] = list(FLAWS.values())[rng.integers(len(FLAWS))](row)
        assert_whole(read(parts)[0], atol=2e-3)


@pytest.mark.parametrize("name", ["r.cfg", "r.dat"])
def test_ascii_comtrade_is_followed_past_its_declared_end(tmp_path, name):
    counts = (1000 * VALUES).round()
    write_comtrade(tmp_path / "r.cfg", counts, "ASCII", 1 * (VALUES > 0), [(RATE, 10)])
    rows = (tmp_path / "r.dat").read_bytes()
    (tmp_path / "r.dat").write_bytes(rows[:20_000])
    events = stream(tmp_path / name, wait=True, names=["I1", "I2", "I3"])
    first = next(events)
    (tmp_path / "r.dat").write_bytes(rows)
    (stretch,), reasons = gather(itertools.chain([first], events), 3000)
    np.testing.assert_allclose(stretch, np.column_stack([TIME, 0.5 * counts + 1]))
    assert not reasons


def test_an_idle_pipe_is_never_waited_for_without_a_time_limit(monkeypatch):
    """On Windows, Ctrl-C ends no other wait."""
    limits, wait, main = [], threading.Condition.wait, threading.current_thread()
    reading, writing = os.pipe()

    def interrupted(self, timeout=None):
        if threading.current_thread() is main:
            limits.append(timeout)
            raise KeyboardInterrupt
        return wait(self, timeout)

    with io.FileIO(reading) as pipe, io.FileIO(writing, "w") as writer:
        writer.write(b"1")
        data = arrivals.from_pipe(pipe)
        assert next(data) == b"1"
        monkeypatch.setattr(threading.Condition, "wait", interrupted)
        with pytest.raises(KeyboardInterrupt):
            next(data)
    assert 0 < limits[0] < 1
