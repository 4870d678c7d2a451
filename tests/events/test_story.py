"""Each kind of event in closed form, at any point on the wave."""

import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import CURRENTS
from hvdc_jax.events.story import Story
from hvdc_jax.events.terminal import Terminal
from tests.events.waves import blocked, changed, during, earth_fault, phase_fault, pole_short
from tests.station.sinusoids import RATE, STATION, healthy, recording

SEEDS = pytest.mark.parametrize("seed", range(4))


def told(signals, channels=None):
    made = recording(signals, channels)
    return Story.of(Terminal.of(made, hj.ChannelMap(), STATION.frequency, STATION.rated_arm_current, "A"))


def running(seed, **changes):
    rng = np.random.default_rng(seed)
    power, frequency = rng.uniform(0.3, 1) * (-1) ** seed, rng.uniform(49.8, 50.2)
    return healthy(seed, power, frequency=frequency, acb=seed == 3, **changes), rng.uniform(0.05, 0.1)


def near(time):
    return pytest.approx(time, abs=0.003)


@SEEDS
def test_healthy_running_has_no_event_even_across_a_gap(seed):
    signals, start = running(seed)
    with_gap = changed(signals, start, start + 0.033, **dict.fromkeys(signals, np.nan))
    assert [told(one, names).findings for one in (signals, with_gap) for names in (None, CURRENTS[3:])] == [()] * 4
    assert not told(signals).not_checked and len(told(signals, CURRENTS).not_checked) == 2


@SEEDS
@pytest.mark.parametrize("phases", ["a", "c", "bc", "ac", "abc"])
@pytest.mark.parametrize("retained", [0, 0.5, 0.85])
def test_an_earth_fault_has_its_phases_depth_start_and_end(seed, phases, retained):
    signals, start = running(seed)
    (fault,) = told(earth_fault(signals, phases, retained, start, start + 0.07)).findings
    assert (fault.kind, fault.phases, fault.time) == ("ac_fault", phases, near(start))
    assert (fault.details["end"], fault.details["retained"]) == (near(start + 0.07), pytest.approx(retained, abs=0.01))


@SEEDS
def test_the_sound_phase_is_left_out_between_phases_behind_a_transformer_and_without_earthing(seed):
    signals, start = running(seed)
    (fault,) = told(phase_fault(signals, "ab", 0.2, start, 0.2)).findings
    assert (fault.phases, fault.details["retained"]) == ("ab", pytest.approx(np.sqrt(1 + 3 * 0.2**2) / 2, abs=0.01))
    # Without its zero sequence, a fault of one phase takes the others to 0.88. Unearthed, it takes them to 1.73.
    shifted = earth_fault(signals, "b", 0, start, 0.2)
    shifted |= {f"V{phase}": shifted[f"V{phase}"] + signals["Vb"] * during(signals, start, 0.2) / 3 for phase in "abc"}
    floating = changed(signals, start, **{f"V{phase}": signals[f"V{phase}"] - signals["Vb"] for phase in "abc"})
    assert [[one.phases for one in told(case).findings] for case in (shifted, floating)] == [["b"], ["b"]]


@SEEDS
def test_currents_alone_show_an_unbalanced_fault_and_do_not_take_an_open_switch_for_one(seed):
    signals, start = running(seed)
    dc = {name: signals[name].mean() for name in ("iap", "ian")}
    (fault,) = told(changed(signals, start, **{name: signals[name] - dc[name] for name in dc}), CURRENTS).findings
    assert (fault.kind, fault.phases, fault.time) == ("ac_fault", None, near(start))
    held = np.maximum(signals["iap"], 0)
    assert not told(changed(signals, start, iap=held, ian=signals["ian"] + held - signals["iap"]), CURRENTS).findings


@SEEDS
def test_a_trip_is_told_in_order(seed):
    signals, start = running(seed)
    trip = earth_fault(blocked(pole_short(signals, start), start + 0.03), "abc", 0, start + 0.08)
    found = told(trip).findings
    assert [(one.kind, *one.details.values(), one.time) for one in found] == [
        ("dc_fault", "pole_to_pole", near(start)),
        ("blocking", "blocked", near(start + 0.03)),
        ("blocking", "de_energised", near(start + 0.08)),
    ]
    assert [one.kind for one in told(trip, CURRENTS[3:]).findings] == ["dc_fault", "blocking"]


@SEEDS
def test_an_earthed_pole_shows_as_a_shift_of_the_ac_side(seed):
    signals, start = running(seed)
    shifted = {f"V{phase}": signals[f"V{phase}"] - STATION.dc_voltage / 2 for phase in "abc"}
    (fault,) = told(changed(signals, start, **shifted)).findings
    assert (fault.kind, fault.details["poles"], fault.time) == ("dc_fault", "pole_to_earth", near(start))


def test_a_ramp_to_no_load_is_no_blocking_and_a_dead_station_has_no_event():
    signals, _ = running(0)
    ramp = np.clip(1.5 - np.arange(len(signals["iap"])) / RATE / 0.1, 0, 1)
    assert not told(signals | {name: signals[name] * ramp for name in CURRENTS}).findings
    noise = np.random.default_rng(1).standard_normal((len(signals), len(ramp)))
    assert not told(dict(zip(signals, noise, strict=True))).findings


@SEEDS
@pytest.mark.parametrize(
    ("gain", "failure"), [(0, "stuck"), (0.6, "wrong_gain"), (1.5, "wrong_gain"), (-1, "reversed")]
)
@pytest.mark.parametrize(("channel", "first"), [("ibp", 0), ("icn", 0), ("Ia", 0), ("Vb", 0), ("iap", 3), ("ibn", 3)])
def test_a_failed_sensor_is_named_and_taken_for_no_event(seed, gain, failure, channel, first):
    signals, start = running(seed)
    start *= seed != 2 or not gain  # Wrong from the beginning.
    read = gain * signals[channel] if gain else signals[channel][round(start * RATE)]
    (found,) = told(changed(signals, start, **{channel: read}), list(signals)[first:]).findings
    assert (found.kind, found.details["channel"], found.details["failure"]) == ("sensor", channel, failure)
    assert (found.time, found.details.get("gain", 0)) == (
        pytest.approx(start, abs=0.005),
        pytest.approx(gain, rel=0.05),
    )


def test_a_dead_dc_voltage_sensor_is_no_dc_fault_and_exchanged_sensors_are_not_one_failed_one():
    signals, start = running(1)
    assert [one.details["channel"] for one in told(changed(signals, start, Vdc=0)).findings] == ["Vdc"]
    assert "sensor" not in [one.kind for one in told(signals | {"Ia": signals["Ib"], "Ib": signals["Ia"]}).findings]


def test_blocking_shows_through_noisy_sensors():
    signals, start = running(2)
    noise = 0.04 * STATION.rated_arm_current * np.random.default_rng(2).standard_normal((9, len(signals["iap"])))
    noisy = {name: blocked(signals, start)[name] + own for name, own in zip(CURRENTS, noise, strict=True)}
    assert [(one.kind, one.time) for one in told(noisy).findings] == [("blocking", near(start))]


def test_any_wreck_of_a_recording_gives_findings_within_it_and_no_error():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        signals = healthy(seed, seconds=rng.choice([0.012, 0.03, 0.05, 0.15]))
        length = len(signals["iap"]) / RATE
        for _ in range(rng.integers(1, 5)):
            names = list(signals)[rng.choice([0, 3, 9, 12]) :][: rng.choice([1, 3, 9, 13])]
            factor, first = rng.choice([0, 0, 0.05, 0.5, -1, 8, np.nan]), rng.uniform(-0.2, 1) * length
            last = first + rng.choice([0.001, 0.02, 1, length - first - 1 / RATE])
            signals = changed(signals, first, last, **{name: factor * signals[name] for name in names})
        for channels in None, CURRENTS[3:]:
            assert all(
                0 <= one.time <= length and 0.5 <= one.confidence <= 1 for one in told(signals, channels).findings
            )
