"""Made-up files after the traits of real ones, each with its right result."""

import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.formats.conform import conform
from tests.formats.damage import CASES

WAVE = np.array([0, 3, -1, 2, -4])
PAIR = np.column_stack([WAVE, 2 * WAVE])


@pytest.mark.parametrize(
    ("file", "channels", "units", "time", "values"),
    [
        ("first_row_0_1/with_time.csv", "Udc", "pu", np.arange(4), [[1], [0.99], [0.97], [0.6]]),
        ("repeated_time_stamps/event.csv", "Ia", "", np.arange(5), [[0], [1], [5], [6], [7]]),
        ("variable_step_unnamed_time/run.csv", "ch1 ch2", "", [0, 0.1, 0.4, 0.5, 1.2, 2], [*PAIR, [1, 2]]),
        ("variable_step_unnamed_time/tofile.mat", "ch1 ch2", "", [0, 0.1, 0.4, 0.5, 1.2, 2], [*PAIR, [1, 2]]),
        ("time_column_per_channel/from_workspace.mat", "Ia Ib", "", np.arange(5), PAIR),
        ("time_column_per_channel/two_rates.csv", "Ia Ib", "", np.arange(5), np.c_[WAVE, [0, 1.5, 3, 1, -1]]),
        ("dspace_mat/run1.mat", "Ia Ib", "A A", np.arange(5), PAIR),
        ("tek_side_settings/F0000CH1.CSV", "CH1", "V", np.arange(8) - 4, np.arange(8)[:, None] % 3),
        ("tek_vertical_units/scope.csv", "CH1 CH2", "V A", np.arange(5), PAIR),
        ("compressed/run.csv.gz", "Ia", "", np.arange(5), WAVE[:, None]),
        ("comtrade_limits/2013_99999.cfg", "Udc", "V", np.arange(4), [[99997], [99998], [99999], [99998]]),
    ],
)
def test_small_files(file, channels, units, time, values):
    record = hj.read_recording(CASES / file)
    assert (" ".join(record.channels), " ".join(record.units).strip()) == (channels, units)
    np.testing.assert_allclose(1000 * record.time, time, atol=1e-9)
    np.testing.assert_allclose(record.values, values)


@pytest.mark.parametrize(
    ("file", "channels"),
    [
        ("repeated_labels", ("I#1", "I#2", "Udc")),
        ("dotted_labels", ("Vdc", "Idc", "P 0.5")),
        ("two_scopes", ("Ia", "Ib", "Ua")),
        ("timeseries", ("Ia",)),
        ("timeseries_beside_vectors", ("Ia", "Udc")),
    ],
)
def test_simulink(file, channels):
    record = hj.read_recording(CASES / f"simulink/{file}.mat")
    assert record.channels == channels
    np.testing.assert_allclose(record.time, np.arange(200) / 1e4)
    np.testing.assert_allclose(record.values[:, 0], np.sin(2 * np.pi * record.time * 50), atol=0.01)


def test_a_two_row_header_keeps_a_sag_on_its_bus():
    data = hj.import_recordings(CASES / "two_row_header/records")
    assert (data.channels, data.units) == (("Bus A m:u1", "Bus B m:u1"), ("kV", "kV"))
    other = hj.read_recording(CASES / "two_row_header/a_sag_other_order.csv")
    levels = conform(other, data.channels, data.units, data.sample_rate)[1].std(axis=0)
    assert data.labels[np.abs(data.signals.std(axis=1) - levels).sum(axis=1).argmin()] == "a_sag"


def test_two_spellings_of_the_healthy_label_are_refused():
    with pytest.raises(hj.InputError, match="'NORMAL', 'normal'"):
        hj.import_recordings(CASES / "healthy_case/manifest.csv")


def test_an_overload_mark_is_no_measurement():
    with pytest.raises(hj.InputError, match=r"a_sag.r0\.csv: channel 'Ua' .*overloaded.* at 0\.02 s"):
        hj.import_recordings(CASES / "overload_marker/records")


@pytest.mark.parametrize(
    ("case", "unit", "factor"), [("map_unknown_column", "", -100), ("map_scale_and_unit", "kA", 1.5)]
)
def test_channel_maps(case, unit, factor):
    data = hj.import_recordings(CASES / case / "records", channel_map=CASES / case / "map.csv")
    assert data.units == (unit,)
    np.testing.assert_allclose(data.signals[..., 0], factor * np.array([np.arange(3, 8), np.arange(2, 7)]))


def test_repeated_times_are_told(caplog):
    hj.read_recording(CASES / "repeated_time_stamps/event.csv")
    assert "repeat, first 0.002 s" in caplog.text


@pytest.mark.parametrize("rate", [4000, None])
def test_times_with_few_digits(rate):
    record = hj.read_recording(CASES / "repeated_time_stamps/few_digits.csv", rate)
    np.testing.assert_allclose(record.time, 100 + np.arange(41) / 4000, rtol=1e-12)


def test_runs_of_ltspice():
    path = CASES / "ltspice_steps/steps.txt"
    with pytest.raises(hj.InputError, match=r"2 runs: 1 .*R=1K.* 2 .*R=2K.*--table"):
        hj.read_recording(path)
    np.testing.assert_array_equal(np.hstack([hj.read_recording(path, table=run).values for run in "12"]), PAIR)


def test_a_decimal_comma_in_a_cfg_names_its_line():
    with pytest.raises(hj.InputError, match=r"line 3 .*0,5"):
        hj.read_recording(CASES / "comtrade_limits/decimal_comma.cfg")
