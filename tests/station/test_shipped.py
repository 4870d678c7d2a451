"""The model that ships, on fresh records of a converter whose count of sub-modules it was not trained on."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import CURRENTS
from hvdc_jax.data.resampling import resample
from hvdc_jax.methods.arm_net.coverage import Coverage
from hvdc_jax.station import shipped
from tests.commands import run
from tests.toys import arm_currents, recording, write_csv

STATION = dataclasses.replace(hj.Station.load("medium_voltage_60hz"), submodules=9, capacitance="40 kJ/MVA")
EXCHANGED = [0, 2, 1, 3, 5, 4, 6, 8, 7]


@pytest.fixture(scope="module")
def model():
    return STATION.model()


@pytest.fixture(scope="module")
def data():
    quick = {"sample_interval": 1e-4, "sample_rate": 1e4, "step": 25e-6, "control": {"period": 50e-6}}
    shares = {"older_fault_share": 0.2, "multiple_fault_share": 0.2}
    return STATION.simulate(seed=7, records_per_class=18, least_power=0.4, settling_time=0.1, **shares, **quick)


def rows(data, kind):
    is_exposed, is_single = data.meta["first_exposure"].notna(), data.meta["arm_2"] == "none"
    kinds = {
        "healthy": data.labels == "normal",
        "single": is_exposed & is_single,
        "older": is_exposed & is_single & (data.meta["onset"] < 0),
        "double": is_exposed & data.meta["first_exposure_2"].notna(),
    }
    return np.flatnonzero(kinds[kind])


def clear_fault(data):
    """The row of the fresh single fault that was exposed for longest."""
    return data.meta["exposed_time"][np.setdiff1d(rows(data, "single"), rows(data, "older"))].idxmax()


def test_it_is_under_a_megabyte():
    assert sum(file.stat().st_size for file in shipped.FOLDER.rglob("*") if file.is_file()) < 1e6


@pytest.mark.parametrize(("first", "rate"), [(0, 10_000), (3, 10_000), (0, 4800), (3, 4000)])
def test_it_names_arm_and_switch_from_nine_currents_or_six_on_any_recorder(model, data, first, rate):
    def verdict(row):
        values = resample(data.signals[row, :, first:], data.sample_rate, rate)
        return model.diagnose(
            hj.Recording(np.arange(len(values)) / rate, values, CURRENTS[first:], ("kA",) * (9 - first))
        )

    told = {row: verdict(row) for row in rows(data, "single")}
    right = [
        (one.label, one.details.get("switch")) == (data.labels[k], data.meta["switch"][k]) for k, one in told.items()
    ]
    assert np.mean(right) >= 0.95
    healthy = [verdict(row) for row in rows(data, "healthy")]
    assert np.mean([one.label == "normal" for one in healthy]) > 0.85
    assert any("AC currents" in text for text in healthy[0].not_checked) == bool(first)


def test_each_arm_is_judged_by_itself(model, data):
    def exact(row):
        return {one.arm for one in model.diagnose(recording(data, row)).findings} == {
            data.labels[row],
            data.meta["arm_2"][row],
        } - {"none"}

    assert np.mean([exact(row) for row in rows(data, "double")]) > 0.7
    assert np.mean([exact(row) for row in rows(data, "single")]) > 0.95


def test_a_stream_of_six_currents_shows_faults_from_before_it_began_and_no_others(model, data):
    def alarms(row):
        watcher = hj.Monitor(model, data.sample_rate)
        return [one.label for one in watcher.step(watcher.start(), data.signals[row, :, 3:])[1]]

    assert np.mean([alarms(row) == [data.labels[row]] for row in rows(data, "older")]) >= 0.8
    assert not any(map(alarms, rows(data, "healthy")))


def test_the_lasting_score_is_the_mean_of_the_frames_and_changes_none_of_them(model, data):
    plain = dataclasses.replace(model, rule=dataclasses.replace(model.rule, lasting_frames=1))
    signals = resample(data.signals[clear_fault(data)], data.sample_rate, model.sample_rate)[:, EXCHANGED]
    frames, expected = (one.rule.scan(one, signals) for one in (model, plain))
    np.testing.assert_allclose(frames.score, expected.score, atol=1e-3)
    means = pd.DataFrame(expected.score).rolling(model.rule.lasting_frames).mean().fillna(-np.inf)
    np.testing.assert_allclose(frames.lasting, means, atol=1e-3)


def test_phase_order_a_c_b_is_allowed_for_and_told(model, data):
    for row in range(7):
        plain, exchanged = (
            model.diagnose(recording(data, row, values=data.signals[row][:, order]))
            for order in (slice(None), EXCHANGED)
        )
        assert exchanged.label == plain.label.translate(str.maketrans("bc", "cb"))
        assert exchanged.confidence == pytest.approx(plain.confidence, abs=1e-3)
    watcher = hj.Monitor(model, data.sample_rate)
    (notice,) = watcher.step(watcher.start(), data.signals[0][:, EXCHANGED])[1]
    assert (
        "A-C-B" in notice.reason
        and "A-C-B" in model.diagnose(recording(data, 0, values=data.signals[0][:, EXCHANGED])).notes[0]
    )


@pytest.mark.parametrize(
    ("told", "gain", "reason"),
    [
        ({"frequency": 50}, 1, "at 60 Hz, and the model is for 50 Hz"),
        (
            {"submodules": 400, "capacitance": "40 kJ/MVA", "dc_voltage": STATION.dc_voltage},
            1,
            "400 sub-modules.*capacitor voltages",
        ),
        ({}, 4, "ratios|far above any load"),
        ({}, 0.05, "higher load|near zero|too smooth"),
    ],
)
def test_nothing_is_normal_where_the_converter_is_not_what_the_model_was_told(data, told, gain, reason):
    model = dataclasses.replace(STATION, **told).model()
    verdicts = [model.diagnose(recording(data, row, values=gain * data.signals[row])) for row in range(35)]
    assert "normal" not in [verdict.label for verdict in verdicts]
    assert pd.Series([verdict.reason for verdict in verdicts[::7]]).str.contains(reason).mean() > 0.5


def test_a_stream_at_another_frequency_gets_a_notice_and_no_alarm(data):
    watcher = hj.Monitor(dataclasses.replace(STATION, frequency=50).model(), data.sample_rate)
    raised = [
        one
        for row in rows(data, "healthy")
        for one in watcher.step(watcher.start(), np.r_[data.signals[row], data.signals[row, 1:50]])[1]
    ]
    assert {one.label for one in raised} == {"unknown"} and "60 Hz" in raised[0].reason


def test_a_larger_converter_gives_itself_away_by_its_smooth_currents_or_its_channels(model, data):
    smooth = arm_currents(1, 1200, labels=("normal",), rate=5000).signals[0] * STATION.rated_arm_current / 1e3
    assert "too smooth" in model.diagnose(smooth).reason
    values = np.c_[data.signals[0], np.ones(data.signals.shape[1])]
    verdict = model.diagnose(
        recording(data, 0, values=values, channels=(*CURRENTS, "Vap300"), units=("kA",) * 9 + ("kV",))
    )
    assert verdict.label == "unknown" and "300 sub-modules" in verdict.reason and "the station 9" in verdict.notes[0]


def test_a_short_healthy_record_is_unknown_with_the_length_to_record(model, data):
    assert "Record 0.25 s or more" in model.diagnose(recording(data, 0, values=data.signals[0, :500])).reason


def test_gaps_far_from_the_fault_and_amperes_without_a_unit_do_no_harm(model, data):
    row = clear_fault(data)
    values = data.signals[row].astype(float)
    values[20, 4] = values[60:90] = np.nan
    assert model.diagnose(recording(data, row, values=values)).label == data.labels[row]
    verdict = model.diagnose(recording(data, row, values=1e3 * data.signals[row], units=("",) * 9))
    assert verdict.label == data.labels[row] and "amperes" in verdict.notes[0]


def test_coverage_is_interpolated_between_sizes_and_never_extended():
    coverage = Coverage((4, 16), (0.0, 0.5), (5.0,), (0.1, 0.2, 0.9, 1.0, 0.0, 0.0, 0.7, 0.8))
    assert coverage.rate(8, 0.6, 6, has_ac=True) == pytest.approx(0.9) and coverage.rate(3, 0.1, 5, False) == 0.1
    assert coverage.rate(17, 0.6, 6, True) == coverage.rate(4, 0.6, 4.9, True) == 0


def test_a_model_of_release_0_2_checks_frequency_phase_order_level_and_size():
    old, new = hj.Model.load(Path(__file__).parents[1] / "format_1" / "arm_net"), arm_currents(1, 200, seed=1)
    assert old.diagnose(new.signals[0]).label == "normal"
    assert old.diagnose(new.signals[2][:, EXCHANGED]).reason == "it looks like c_lower, which is not among the classes"
    assert "60 Hz" in old.diagnose(recording(new, 0, time=np.arange(200) / 1200)).reason
    assert "lower than in training" in old.diagnose(new.signals[0] / 6).reason
    assert "400 sub-modules" in hj.Station.load("inelfe_like").model(old).diagnose(new.signals[0]).reason
    with pytest.raises(hj.InputError, match="model is for 50 Hz, and the station has 60 Hz"):
        STATION.model(old)


def test_the_commands_take_a_station(data, tmp_path):
    row, keys = clear_fault(data), ("rated_power", "dc_voltage", "ac_voltage", "frequency", "submodules")
    (tmp_path / "north.toml").write_text("".join(f"{key} = {getattr(STATION, key)}\n" for key in keys))
    write_csv(
        tmp_path / "trip.csv",
        1e3 * data.signals[row, :, 3:],
        data.sample_rate,
        [f"{name} (A)" for name in CURRENTS[3:]],
    )
    verdict, alarm = (
        json.loads(run(name, "--station=north.toml", "trip.csv", "--json", cwd=tmp_path).stdout)
        for name in ("diagnose", "monitor")
    )
    assert verdict["label"] == verdict["findings"][0]["arm"] == alarm["label"] == data.labels[row]
    assert abs(verdict["findings"][0]["time"] - data.meta["onset"][row]) < 0.012


def test_an_export_takes_the_stations_kiloamperes(model, data, tmp_path):
    hj.export(model, tmp_path / "north.onnx")
    signals = resample(data.signals[:7], data.sample_rate, model.sample_rate)[:, : model.samples]
    chances = onnxruntime.InferenceSession(tmp_path / "north.onnx").run(["probabilities"], {"signals": signals})[0]
    np.testing.assert_allclose(chances, model.predict_proba(signals), atol=1e-3)


def test_a_streaming_export_alarms_for_a_lasting_fault_when_the_monitor_does(model, data, tmp_path):
    hj.export(model, tmp_path / "north.onnx", streaming=True)
    stream, watcher = onnxruntime.InferenceSession(tmp_path / "north.onnx"), hj.Monitor(model)
    records = resample(data.signals[rows(data, "older")], data.sample_rate, model.sample_rate).astype(np.float32)
    raised = ((signals, alarm) for signals in records for alarm in watcher.step(watcher.start(), signals)[1][:1])
    signals, alarm = next(pair for pair in raised if pair[1].score < model.rule.threshold)
    framing, times = model.rule.framing(model), []
    history = np.zeros((framing.lead + framing.reach - framing.hop, 9), np.float32)
    history[-(framing.reach - framing.hop) :] = signals[: framing.reach - framing.hop]
    for stop in range(framing.reach, len(signals), framing.hop):
        frame = signals[None, stop - framing.hop : stop]
        history, _, fault, _ = stream.run(None, {"history": history, "samples": frame})
        times += [(stop - 1) / model.sample_rate] * bool(fault.any())
    assert times[0] == pytest.approx(alarm.time)
