"""Simulated trips: the plant against formulas, and the model that ships against the plant's own account."""

import numpy as np
import pandas as pd
import pytest

import hvdc_jax as hj
from benchmarks import trips
from tests.toys import recording, write_csv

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


@pytest.fixture(scope="module")
def model():
    return STATION.model()


def marks(model, data, channels):
    verdicts = (model.diagnose(trips.recording(data, values, channels)) for values in data.signals)
    has_voltages = "Va" in data.channels[channels]
    rows = (trips.marks(data.meta.iloc[k], data.labels[k], one, has_voltages) for k, one in enumerate(verdicts))
    return pd.DataFrame(rows).set_index("case").astype(float)


def test_each_event_gets_its_kind_phases_and_start_and_a_trip_its_order(model, data):
    table = marks(model, data, slice(None))
    assert table[["kind", "phases", "start", "end", "poles"]].mean().min() > 0.94 and table["order"].mean() >= 0.9
    assert table["arm blamed"].count() == 60 and not table["arm blamed"].any()


def test_six_arm_currents_tell_blocking_and_say_what_they_cannot(model, data):
    some = data.select((data.meta["event"] == "blocking") | (data.labels != "normal"))
    table = marks(model, some, slice(3, 9))
    assert table.loc["blocking", "start"].all() and table["order"].mean() >= 0.9
    verdict = model.diagnose(trips.recording(data, data.signals[0], slice(3, 9)))
    assert verdict.cause == "inside" and all(name in str(verdict.not_checked) for name in ("Va, Vb", "Vdc"))


def test_a_page_shows_the_evidence_under_the_files_own_names(model, data, tmp_path):
    verdict, names = model.diagnose(recording(data, 0)), [f"通道<{name}>" for name in data.channels]
    rise, cell = np.arange(data.signals.shape[1]) > 1500, np.full(data.signals.shape[1], 44.0)
    headings = [*names, "vap1", "vap2", "Блок"]
    write_csv(tmp_path / "trip.csv", np.c_[data.signals[0], cell, cell, rise], data.sample_rate, headings)
    hj.write_pages(model, tmp_path, tmp_path / "out", channel_map=dict(zip(data.channels, names, strict=True)))
    page = (tmp_path / "out" / "1_trip.html").read_text("utf-8")
    assert verdict.station == STATION.name and [one.kind for one in verdict.findings][:2] == ["open_switch", "blocking"]
    expected = ["paper&#39;s link", "Open switch T", "inside the converter", "Блок went to 1", "Not checked"]
    expected += ["last healthy cycle", "通道&lt;iap&gt;", "The converter blocked</h2>", "The valve</h2>"]
    assert [text for text in expected if text not in page] == []
