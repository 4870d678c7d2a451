"""Simulated trips: the plant against formulas, and the model that ships against the plant's own account."""

import numpy as np
import pytest

import hvdc_jax as hj

STATION = hj.Station.load("paper_link")
QUICK = {"sample_interval": 1e-4, "sample_rate": 1e4, "step": 25e-6, "control": {"period": 5e-5}, "settling_time": 0.1}
EXACT = dict.fromkeys(("gain_error", "voltage_noise", "frequency_drift", "disturbed_share"), 0.0)
CYCLE = 200


@pytest.fixture(scope="module")
def data():
    events = {"outside_share": 3.0, "trip_share": 1.0, "unearthed_share": 0.5, "terminal_voltages": True}
    faults = {"labels": ("a_upper", "b_lower"), "records_per_class": 10, "least_power": 0.4}
    return STATION.simulate(seed=3, duration=0.25, earliest_onset=0.05, **events, **faults, **QUICK, **EXACT)


def test_the_plants_faults_between_phases_have_the_sequence_components_of_the_textbook(data):
    """Without earth there is no zero sequence, and the positive and negative sequences add up to the sound phase."""
    seen = set()
    for row, facts in data.meta[data.meta["sag_phases"].str.len() == 2].iterrows():
        first = round(facts["event_time"] * data.sample_rate) + 10
        phasors = np.fft.rfft(data.signals[row, first : first + CYCLE, 9:12], axis=0)[1] / (CYCLE / 2)
        phasors *= 1e3 / (STATION.ac_voltage * np.sqrt(2 / 3))
        zero, negative, positive = np.abs(np.fft.fft(phasors)) / 3
        assert np.abs(phasors).min() == pytest.approx(facts["sag_retained"], abs=1e-3)
        assert zero < 1e-3 or zero == pytest.approx(negative, abs=1e-3)
        assert positive + negative + zero == pytest.approx(1, abs=1e-3)
        seen.add(zero < 1e-3)
    assert seen == {True, False}


def test_a_tripped_terminal_has_no_ac_voltage_and_comes_to_rest(data):
    for row, facts in data.meta.dropna(subset="opening_time").iterrows():
        assert facts["onset"] < facts["block_time"] < facts["opening_time"]
        assert not data.signals[row, round(facts["opening_time"] * data.sample_rate) + 1 :, 9:12].any()
    assert np.median(np.abs(data.signals[:20, -CYCLE:, :9]).max(axis=(1, 2))) < 0.06 * STATION.rated_arm_current / 1e3
