"""`monitor` on files, with a small stored model."""

from pathlib import Path

import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import CURRENTS
from tests.toys import arm_currents, write_csv

RATE = 2000.0
SIGNALS = arm_currents(1, 3000, seed=2, labels=("b_lower",), rate=RATE, onset=1.0).signals[0]


@pytest.fixture(scope="module")
def model():
    return hj.Model.load(Path(__file__).parents[1] / "format_1" / "arm_net")


@pytest.fixture(scope="module")
def expected(model):
    watcher = hj.Monitor(model, RATE)
    (alarm,) = watcher.step(watcher.start(), SIGNALS)[1]
    return alarm


@pytest.fixture
def lines(tmp_path):
    path = write_csv(tmp_path / "stream.csv", SIGNALS, RATE, [f"{name} (kA)" for name in CURRENTS])
    return path.read_text().splitlines(keepends=True)


@pytest.mark.parametrize("spelling", ["plain", "european", "no time", "utf-16"])
def test_a_stream_may_be_spelt_as_a_file_may(model, expected, lines, tmp_path, monkeypatch, spelling):
    monkeypatch.setattr("hvdc_jax.formats.stream._READ_BYTES", 30_001)
    monkeypatch.setattr("hvdc_jax.formats.stream._MOST_AT_ONCE", 30_001)
    text = "".join(line.partition(",")[2] if spelling == "no time" else line for line in lines)
    if spelling == "european":
        text = "Bay 2, pole 1\r\n\r\n" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    (tmp_path / "stream.txt").write_bytes(text.encode("utf-16" if spelling == "utf-16" else "utf-8"))
    (alarm,) = hj.monitor(model, tmp_path / "stream.txt", sample_rate=RATE)
    assert (alarm.label, alarm.time) == ("b_lower", pytest.approx(expected.time))


def test_a_gap_is_told_and_monitoring_goes_on_and_a_bad_row_is_named(model, expected, lines, tmp_path):
    (tmp_path / "gap.csv").write_text("".join(lines[:600] + lines[670:]))
    gap, alarm = hj.monitor(model, tmp_path / "gap.csv")
    assert "70 samples" in gap.reason and abs(alarm.time - expected.time) < 0.002
    (tmp_path / "bad.csv").write_text("".join([*lines[:1000], "0.4995,1,2\n", *lines[1001:]]))
    with pytest.raises(hj.InputError, match=r"bad\.csv: row 1001 "):
        list(hj.monitor(model, tmp_path / "bad.csv"))
