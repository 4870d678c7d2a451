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


def test_an_alarm_is_on_the_files_axis_and_outlasts_the_flaws_around_it(model, expected, tmp_path):
    path = write_csv(tmp_path / "stream.csv", SIGNALS, RATE, [f"{name} (kA)" for name in CURRENTS])
    lines, last = path.read_text().splitlines(keepends=True), round(expected.time * RATE)
    flawed = [*lines[:600], *lines[670 : last - 9], *lines[last - 8 : last + 50], "0.4,1\n", *lines[last + 50 :]]
    path.write_text("".join(flawed))
    gap, lost, alarm, torn = hj.monitor(model, path)
    assert [notice.label for notice in (gap, lost, torn)] == ["unknown"] * 3
    assert "70 samples" in gap.reason and "bridged" in lost.reason and f"row {last - 20} " in torn.reason
    assert (alarm.label, alarm.time) == ("b_lower", pytest.approx(expected.time, abs=0.002))


def test_the_wrong_kind_of_argument_is_an_input_error(model, tmp_path):
    path = write_csv(tmp_path / "r.csv", SIGNALS[:9, :3])
    calls = [
        lambda: hj.monitor(3, path),
        lambda: hj.monitor(model, SIGNALS),
        lambda: hj.monitor(model, path, channel_map=["Ia"]),
        lambda: hj.monitor(model, path, sample_rate="fast"),
        lambda: hj.read_recording(SIGNALS),
        lambda: hj.read_recording(path, table=["a"]),
        lambda: hj.import_recordings([path]),
        lambda: hj.import_recordings(tmp_path, window="0.1"),
    ]
    for call in calls:
        with pytest.raises(hj.InputError, match=", not "):
            call()
