import csv

import numpy as np
import pytest

from hvdc_jax.data import time_axis
from hvdc_jax.data.recording import Recording
from hvdc_jax.data.resampling import resample
from hvdc_jax.data.units import conversion_factor
from hvdc_jax.errors import InputError
from hvdc_jax.formats.channel_map import ChannelMap, Rule
from hvdc_jax.formats.conform import TooSlow, conform

TIME = np.arange(400) / 2000
NOISE = np.random.default_rng(0).normal(size=(400, 2)).astype(np.float32)


def record(time=TIME, values=NOISE, channels=("Ia", "U dc"), **fields):
    return Recording(time, values, channels, ("A", "kV"), source="trip.cfg", **fields)


def wave(time):
    return np.sin(2 * np.pi * 50 * time[:, None] + [0, 2])


def run(recording, rate):
    return conform(recording, ["Ia", "U dc"], ["", ""], rate)[1]


def test_channels_are_matched_and_converted():
    trip = TIME > 0.1
    recording = record(TIME - 0.05, status={"TRIP": trip}, to_primary=np.array([400.0, 1.0]))
    start, values = conform(recording, ["u_DC", "trip", "IA"], ["V", "", "kA"], 2000)
    assert (start, values.dtype) == (-0.05, np.float32)
    np.testing.assert_allclose(values.T, [1000 * NOISE[:, 1], trip, 0.4 * NOISE[:, 0]], rtol=1e-6)


@pytest.mark.parametrize(("rate", "digits"), [(2000, 15), (3000, 4), (30720, 6), (4800, 5)])
def test_a_matching_rate_is_bit_exact_even_with_rounded_times(rate, digits):
    time = np.round(7 + np.arange(400) / rate, digits)
    np.testing.assert_array_equal(run(record(time), rate), NOISE)
    assert time_axis.typical_rate(time) == rate


def test_it_uses_the_same_filter_as_resample():
    np.testing.assert_array_equal(run(record(), 750), resample(NOISE, 2000, 750))


@pytest.mark.parametrize(
    "steps",
    [
        [1e-4] * 1000 + [5e-4] * 300,
        np.diff(np.arange(300) + np.random.default_rng(0).uniform(-0.2, 0.2, 300)) / 1000,
        np.random.default_rng(0).uniform(1e-6, 2e-4, 3000),
        [1 / 990] * 300,
    ],
    ids=["two rates", "jitter", "variable step", "tracking"],
)
def test_uneven_axes(steps):
    time = np.r_[0, np.cumsum(steps)]
    values = run(record(time, wave(time)), 1000)
    assert 0 <= time[-1] + 1e-9 - (len(values) - 1) / 1000 < 1e-3
    np.testing.assert_allclose(values, wave(np.arange(len(values)) / 1000), atol=2e-3)


def test_a_fast_part_is_filtered_before_it_is_thinned_out():
    time = np.r_[np.arange(2000) / 20_000, 0.1 + np.arange(200) / 2000]
    ripple = np.sin(2 * np.pi * 2950 * time) * np.sin(np.pi * np.minimum(time, 0.1) / 0.1) ** 2
    values = run(record(time, wave(time) + ripple[:, None]), 1000)
    np.testing.assert_allclose(values, wave(np.arange(200) / 1000), atol=2e-3)


@pytest.mark.parametrize("lost", [1, 100])
def test_a_hole_in_time_is_a_gap(lost):
    kept = np.r_[:200, 200 + lost : 400]
    with pytest.raises(InputError, match=r"trip\.cfg: it has a gap.* from 0\.0995 s"):
        run(record(TIME[kept], NOISE[kept]), 2000)


@pytest.mark.parametrize(("own_rate", "digits"), [(6000, 15), (4800, 5), (4000, 15), (50_000, 15), (6400, 6)])
def test_lost_samples_are_bridged_and_gaps_are_nan_no_wider_than_they_are(own_rate, digits):
    time = np.arange(own_rate // 5) / own_rate
    values, kept = wave(time), (time < 0.12) | (time >= 0.13)
    values[100, 0], values[200:202, 1], kept[[300, 400, 401]] = np.nan, np.inf, False
    values[(time > 0.16) & (time < 0.17), 1] = np.nan
    lossy = record(time[kept].round(digits), values[kept])
    _, result = conform(lossy, ["Ia", "U dc"], ["", ""], 6000, gaps=True, least_rate=4000)
    new_time = np.arange(len(result)) / 6000
    hole = (new_time > time[time < 0.12][-1] + 1e-5) & (new_time < 0.13 - 1e-5)
    blank = (new_time > 0.16 + 1e-5) & (new_time < 0.17 - 1e-5)
    expected = np.where(np.column_stack([hole, hole | blank]), np.nan, wave(new_time))
    assert len(result) >= 1199
    np.testing.assert_allclose(result, expected, atol=0.015)


def test_a_slower_recording_is_interpolated_up_only_from_the_least_rate():
    _, values = conform(record(values=wave(TIME)), ["Ia", "U dc"], ["", ""], 3000, least_rate=2000)
    np.testing.assert_allclose(values, wave(np.arange(599) / 3000), atol=1e-4)
    with pytest.raises(TooSlow, match="2000 Hz, and 2500 Hz"):
        conform(record(), ["Ia"], [""], 3000, gaps=True, least_rate=2500)


def test_only_a_needed_channel_must_be_whole():
    values = NOISE.copy()
    values[100, 1] = np.nan
    np.testing.assert_array_equal(conform(record(values=values), ["Ia"], ["A"], 2000)[1], NOISE[:, :1])
    with pytest.raises(InputError, match=r"'U dc' has a gap.* at 0\.05 s"):
        run(record(values=values), 2000)


@pytest.mark.parametrize("needed", [2100, 50_000])
def test_too_slow_states_both_rates(needed):
    with pytest.raises(TooSlow, match=rf"trip\.cfg: it is sampled at 2000 Hz, and {needed} Hz") as caught:
        run(record(), needed)
    assert (caught.value.rate, caught.value.needed) == (2000, needed)


@pytest.mark.parametrize(
    ("present", "wanted", "unit", "message"),
    [
        (("Ia", "U"), ["Ib"], "", "no channel 'Ib'. It has Ia"),
        (("Ia", "U"), ["Ia", "ia"], "", "no channel 'ia'"),
        (("Ia", "ia"), ["IA"], "", "could be any of"),
        (("Ia", "U"), ["Ia"], "kV", "'A' cannot be converted to 'kV'"),
    ],
)
def test_a_channel_that_does_not_fit_is_named(present, wanted, unit, message):
    with pytest.raises(InputError, match=message):
        conform(record(channels=present), wanted, [unit] * len(wanted), 2000)


@pytest.mark.parametrize(
    ("given", "wanted", "factor"),
    [
        ("KV", "volt", 1e3),
        ("mV", "MV", 1e-9),
        ("ampere", "kA", 1e-3),
        ("µA", "mA", 1e-3),
        ("MVAR", "kvar", 1e3),
        ("kV/ms", "V/s", 1e6),
        ("кВ", "V", 1e3),
        ("Deg", "rad", np.pi / 180),
        ("In", "IN", 1),
        ("none", "kA", 1),
    ],
)
def test_units(given, wanted, factor):
    assert conversion_factor(given, wanted) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("rule", "unit", "factor"),
    [
        ({"reverse": True}, "A", -1),
        ({"unit": "kA"}, "kA", 1e-3),
        ({"unit": "kA", "scale": 0.001}, "kA", 1e-3),
        ({"scale": 2}, "kA", 2e-3),
        ({"unit": "kA", "scale": 1.5}, "kA", 1.5),
        ({"unit": "kV", "scale": 5}, "V", 5000),
    ],
)
def test_a_map_scales_and_converts_once(rule, unit, factor):
    _, values = conform(record(), ["I", "U dc"], [unit, ""], 2000, {"I": {"source": "ia", **rule}})
    np.testing.assert_allclose(values, NOISE * [factor, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("source", "weights"),
    [
        ("a - b", [0, 0, 0, 1, 0]),  # The file has a channel of that name.
        ("b - a", [-1, 1000, 0, 0, 0]),
        ("0.5*A + b/4 - 1e-1 * V+", [0.5, 250, -0.1, 0, 0]),
        ("V+ - V-", [0, 0, 1, 0, -1]),
        ("V- + a-b", [0, 0, 0, 1, 1]),
        ("-a - (b - V+) / 2", [-1, -500, 0.5, 0, 0]),
        ("2*(a + V-) - (V+ - a)", [3, 0, -1, 0, 2]),
    ],
)
def test_a_source_may_be_a_weighted_sum(source, weights):
    values, ratios = np.random.default_rng(0).normal(size=(400, 5)), np.array([3.0, 1, 1, 1, 1])
    recording = Recording(TIME, values, ("a", "b", "V+", "a-b", "V-"), ("A", "kA", "A", "A", "A"), to_primary=ratios)
    _, result = conform(recording, ["I"], ["A"], 2000, {"I": source})
    np.testing.assert_allclose(result[:, 0], values * ratios @ weights, rtol=1e-6)


@pytest.mark.parametrize(
    ("source", "message"), [("Ia - U dc", "cannot be added"), ("Ia - Ib", "no channel 'Ia - Ib'"), ("Ia/0", "of 0")]
)
def test_a_sum_that_cannot_be_formed_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        conform(record(), ["I"], [""], 2000, {"I": source})


def test_a_saved_map_reads_back_and_holds_no_formula(tmp_path):
    names = ["=cmd|' /C calc'!A0", "-Ia + Ib", "@x", "007", "1-2", "'=a", "'a", 'a, "b"; c', "Ток"]
    mapping = ChannelMap(tuple(Rule(name, names[k - 1], (-1.001) ** k, "kA" * (k % 2)) for k, name in enumerate(names)))
    mapping.save(tmp_path / "map.csv")
    assert ChannelMap.load(tmp_path / "map.csv") == mapping
    with (tmp_path / "map.csv").open(encoding="utf-8-sig") as file:
        assert not any(cell.startswith(("=", "+", "-", "@", "0")) for row in csv.reader(file) for cell in row)
    with pytest.raises(InputError, match="exists"):
        mapping.save(tmp_path / "map.csv")


def test_a_map_typed_in_a_spreadsheet_with_alternatives(tmp_path):
    path = tmp_path / "map.csv"
    path.write_text("Bay 2\nSource;Channel;Scale;Reverse;Unit;Note\nCH1;I;2,5;Yes;A;old\n\nIa;I\nU dc\n")
    rules = (Rule("I", "CH1", -2.5, "A"), Rule("I", "Ia"), Rule("U dc", "U dc"))
    assert ChannelMap.load(path) == ChannelMap(rules)
    np.testing.assert_array_equal(conform(record(), ["I", "U dc"], ["", ""], 2000, path)[1], NOISE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("channel,scael\nIa,2\n", "Name it 'scale'"),
        ("channel,scale\nIa,NaN\n", "row 2: the scale must be finite"),
        ("channel,offset\nIa,2.5\n", "'offset' would have no effect"),
        ("channel,reverse\nIa,maybe\n", "yes or no"),
        ("channel,scale,reverse\nIa,-2,yes\n", "reversed twice"),
        ("channel,scale\nIa,2\nIa,3\n", "row 3: 'Ia' is mapped twice"),
    ],
)
def test_mistakes_in_a_map_are_named(tmp_path, text, message):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        ChannelMap.load(tmp_path / "map.csv")
