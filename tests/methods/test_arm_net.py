"""`arm_net` from training to verdicts, alarms and the streaming export."""

import dataclasses
import json
import pickle
import subprocess
import sys

import jax
import numpy as np
import onnxruntime
import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import CURRENTS, LABELS
from hvdc_jax.methods import table
from hvdc_jax.models.arm_net import ArmNet
from tests.commands import blocks, run
from tests.toys import arm_currents, recording, three_phase, write_csv

RATE, FAST = 2000.0, 10_000.0
QUICK = {"width": 16, "epochs": 8, "dilations": (1, 2, 4)}
NAMES = [f"{name} (kA)" for name in CURRENTS]
TEST = arm_currents(6, 161, seed=1, labels=LABELS, rate=RATE)
STREAM = arm_currents(1, 15_000, seed=2, labels=("c_lower",), rate=FAST, onset=1.0)


@pytest.fixture(scope="module")
def model():
    settings = QUICK | {"epochs": 16}  # The onset has a small weight in the loss, and is learned last.
    return hj.train(arm_currents(15, 161, labels=LABELS, rate=RATE), "arm_net", settings=settings, progress=False)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm_net")
    model.save(folder / "model")
    write_csv(folder / "stream.csv", STREAM.signals[0], FAST, NAMES)
    return folder


def watch(model, samples, rate=FAST, cuts=()):
    watcher = hj.Monitor(model, rate)
    state, raised = watcher.start(), []
    for chunk in np.split(samples, cuts):
        state, alarms = watcher.step(state, chunk)
        raised += alarms
    return raised


def random_frames(currents):
    network = ArmNet(7, stride=2)
    params = jax.jit(network.init)(jax.random.key(0), currents)["params"]
    params["head"]["kernel"] = jax.random.normal(jax.random.key(1), params["head"]["kernel"].shape)
    return np.asarray(
        jax.jit(network.apply, static_argnames="method")({"params": params}, currents, method="frames").evidence
    )


def test_rotating_the_phases_or_swapping_the_sides_moves_the_evidence_along():
    x = TEST.signals[:2]
    rotated = x.reshape(2, -1, 3, 3)[..., [2, 0, 1]].reshape(x.shape)
    swapped = np.concatenate([-x[..., :3], x[..., 6:], x[..., 3:6]], axis=2)
    plain = random_frames(x)
    mirrored = x.reshape(2, -1, 3, 3)[..., [0, 2, 1]].reshape(x.shape)
    assert np.ptp(plain, axis=2).min() > 0.1
    np.testing.assert_allclose(random_frames(mirrored), plain[:, :, [0, 2, 1, 3, 5, 4]], atol=1e-3)
    np.testing.assert_allclose(random_frames(rotated), plain[:, :, [2, 0, 1, 5, 3, 4]], atol=1e-3)
    np.testing.assert_allclose(random_frames(swapped), plain[:, :, [3, 4, 5, 0, 1, 2]], atol=1e-3)


def test_a_frame_depends_on_its_reach_and_the_cycle_before_alone():
    changed, reach = TEST.signals[:1].copy(), ArmNet(stride=2).reach
    changed[0, 70, 3] += 1
    ends = (
        reach - 1 + 2 * np.flatnonzero((random_frames(changed) != random_frames(TEST.signals[:1])).any(axis=(0, 2, 3)))
    )
    assert ends.min() in (70, 71) and 70 + 40 + reach - 10 < ends.max() < 70 + 40 + reach  # A cycle is 40 samples.


def test_it_names_the_arm_the_switch_and_the_onset(model):
    verdicts = [model.diagnose(recording(TEST, row)) for row in range(len(TEST))]
    told, faulty = model.details(TEST.signals), np.flatnonzero(TEST.labels != "normal")
    assert [verdict.label for verdict in verdicts] == told["label"].tolist() == TEST.labels.tolist()
    assert [verdict.details.get("switch", "none") for verdict in verdicts] == TEST.meta["switch"].tolist()
    assert not any("submodule" in verdict.details for verdict in verdicts)  # Currents cannot name it.
    onsets = np.array([verdicts[row].details["onset"] for row in faulty])
    np.testing.assert_allclose(told["onset"][faulty], onsets, atol=1e-5)
    assert np.median(np.abs(onsets - TEST.meta["onset"][faulty])) < 0.004


def test_it_learns_from_labels_alone_under_other_spellings_and_tells_no_more():
    data = arm_currents(12, 161, rate=RATE)
    order = np.arange(9)[::-1]
    names = [CURRENTS[k].upper() for k in order]
    own = hj.Dataset.from_arrays(1e3 * data.signals[..., order], np.char.title(data.labels), RATE, names, "A")
    trained, test = hj.train(own, "arm_net", settings=QUICK, progress=False), arm_currents(4, 161, seed=3, rate=RATE)
    verdicts = [trained.diagnose(recording(test, row)) for row in range(len(test))]
    assert [verdict.label.lower() for verdict in verdicts] == test.labels.tolist()
    assert not any(verdict.details for verdict in verdicts)


def test_empty_columns_of_meta_teach_no_more_than_none():
    data, method = arm_currents(2, 161, rate=RATE), table.resolve("arm_net")
    blank = dataclasses.replace(data, meta=data.meta.assign(onset=np.nan, first_exposure=np.nan, switch=""))
    bare = dataclasses.replace(data, meta=data.meta[[]])
    assert method.adapted(blank).module == method.adapted(bare).module != method.adapted(data).module
    np.testing.assert_equal(method.targets.facts(blank), method.targets.facts(bare))


def test_settings_that_are_given_hold_and_the_others_follow_the_data():
    fast = arm_currents(2, 1001, rate=FAST)
    sixty = dataclasses.replace(fast, sample_rate=1.2 * FAST, meta=fast.meta[[]])
    own, given = (table.resolve("arm_net", one).adapted(sixty) for one in ({}, {"stride": 5, "decimation": 1}))
    assert (own.preprocessing.decimation, own.module.stride, own.module.frequency) == (2, 6, 60)
    assert (given.preprocessing.decimation, given.module.stride, given.module.cycle) == (1, 5, 200)
    with pytest.raises(hj.InputError, match="takes frame_time from the data"):
        table.resolve("arm_net", {"frame_time": 0.5}).adapted(fast)


def test_on_its_own_simulator_a_sweep_scores_the_arm_the_switch_and_the_onset():
    """A small network, from 10 records a class. Its onsets are 4 to 7.5 ms off by split, and a fixed guess 9.6 ms."""
    data = hj.simulate("mmc_field", records_per_class=18, settling_time=0.1, sample_interval=1e-4, step=20e-6)
    settings = {"arm_net": {"width": 24, "dilations": (1, 2, 4), "epochs": 10}}
    scores = hj.sweep(data, "arm_net", 0.45, 1, settings=settings, progress=False).table.iloc[0]
    assert min(scores["accuracy"], scores["switch_accuracy"]) > 0.85 and scores["onset_error_s"] < 0.008


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (three_phase(), "lack iap"),
        (arm_currents(labels=("normal", "a_top")), "not 'a_top'"),
        (arm_currents(samples=20, onset=0), "a record needs"),
        (dataclasses.replace(TEST, meta=TEST.meta.assign(onset=40)), "onset must be in seconds"),
        (dataclasses.replace(TEST, meta=TEST.meta.assign(switch="S3")), "T1 or T2"),
        (dataclasses.replace(TEST, signals=TEST.signals * np.float32([1] * 6 + [-1] * 3)), "Kirchhoff"),
    ],
)
def test_other_data_are_refused_with_the_cause(data, message):
    with pytest.raises(hj.InputError, match=message):
        hj.train(data, "arm_net", progress=False)


@pytest.mark.parametrize("row", [0, 2], ids=["healthy", "faulty"])
@pytest.mark.parametrize(
    ("gains", "reason"),
    [
        (np.arange(9) != 4, "ibp"),
        (np.where(np.arange(9) == 1, -1, 1), "Ib"),
        (1e3, "units"),
        (1e-3, "units"),
        (0, "flat"),
    ],
)
def test_broken_measurements_are_named_or_unknown_and_raise_no_alarm(model, row, gains, reason):
    verdict = model.diagnose(recording(TEST, row, values=TEST.signals[row] * gains))
    if np.ndim(gains):  # One sensor, which is named.
        assert (verdict.label, verdict.details["channel"]) == ("sensor", reason)
    else:
        assert verdict.label == "unknown" and reason in verdict.reason
    alarms = watch(model, TEST.signals[row] * gains, RATE)
    survives = row and reason == "ibp"  # The other eight stand in for a flat sensor.
    assert [alarm.label for alarm in alarms] == ["unknown"] + [TEST.labels[row]] * bool(survives)


@pytest.mark.parametrize("damage", ["spike", "death"])
def test_a_sensor_that_fails_while_running_raises_no_alarm(model, damage):
    for channel in range(9):
        samples = STREAM.signals[0, :5000:5].copy()
        samples[500 + 3 * channel : 501 + 3 * channel if damage == "spike" else None, channel] = 2 * (damage == "spike")
        assert {alarm.label for alarm in watch(model, samples, RATE)} <= {"unknown"}


def test_a_fault_stands_though_the_converter_then_blocks_and_a_long_record_needs_no_windows(model, tmp_path):
    values = STREAM.signals[0] * (np.arange(15_000) < 10_400)[:, None]
    values = values + np.random.default_rng(0).normal(0, 0.003, values.shape)
    verdict = model.diagnose(recording(STREAM, 0, values=values, time=5 + np.arange(15_000) / FAST))
    assert verdict.label == "c_lower" and abs(verdict.details["onset"] - 5 - STREAM.meta["onset"][0]) < 0.015
    hj.plot_verdict(model, verdict, tmp_path / "verdict.png")
    assert model.diagnose(recording(STREAM, 0, values=values[:9000])).label == "normal"
    assert "near zero" in model.diagnose(recording(STREAM, 0, values=values[11_000:])).reason


@pytest.mark.parametrize("rate", [FAST, 6400.0, RATE])
def test_a_lasting_fault_gives_one_prompt_alarm_however_the_stream_is_cut(model, rate):
    data = arm_currents(1, round(1.5 * rate), seed=2, labels=("c_lower",), rate=rate, onset=0.6)
    (alarm,) = whole = watch(model, data.signals[0], rate)
    assert (alarm.label, alarm.switch) == ("c_lower", data.meta["switch"][0])
    assert 0 <= alarm.time - data.meta["first_exposure"][0] < 0.01
    rng, last = np.random.default_rng(0), round(alarm.time * rate)
    for cuts in np.sort(rng.integers(0, len(data.signals[0]), 60)), np.arange(last - 50, last + 50):
        assert watch(model, data.signals[0], rate, cuts) == whole
    assert watch(model, data.signals[0, : last + 1], rate) == whole and not watch(model, data.signals[0, :last], rate)


def test_a_second_arms_fault_raises_its_own_alarm_while_the_first_lasts(model):
    """The toy's faults stay within their legs, so two records of one seed add up."""
    healthy, first, second = (
        arm_currents(1, 3000, seed=2, labels=(label,), rate=RATE, onset=onset).signals[0]
        for label, onset in (("c_lower", 9), ("c_lower", 0.4), ("a_upper", 0.9))
    )
    alarms = watch(model, first + second - healthy, RATE)
    assert [alarm.label for alarm in alarms] == ["c_lower", "a_upper"] and 0.9 < alarms[1].time < 0.93
    verdict = model.diagnose(first + second - healthy)
    assert verdict.label == "c_lower" and [(one.kind, one.arm) for one in verdict.findings] == [
        ("open_switch", "c_lower"),
        ("open_switch", "a_upper"),
    ]


def test_predict_diagnose_and_the_monitor_decide_alike(model):
    told = model.details(TEST.signals)
    for record, (_, row) in zip(TEST.signals, told.iterrows(), strict=True):
        verdict = model.diagnose(record)
        assert (verdict.label, verdict.confidence) == (row["label"], pytest.approx(row["confidence"], abs=1e-4))
        assert [alarm.label for alarm in watch(model, record, RATE)] == [one.label for one in verdict.findings]


def test_step_is_pure_and_its_state_does_not_grow(model):
    watcher = hj.Monitor(model, FAST)
    state = watcher.step(watcher.start(), STREAM.signals[0, :9000])[0]
    before = pickle.dumps(state)
    assert watcher.step(state, STREAM.signals[0, 9000:])[1] == watcher.step(state, STREAM.signals[0, 9000:])[1] != []
    assert pickle.dumps(state) == before
    assert len(pickle.dumps(watcher.step(state, np.tile(STREAM.signals[0, :9000], (20, 1)))[0])) < 20_000


def test_the_command_reads_a_file_as_the_function_reads_arrays(model, folder):
    (expected,) = watch(model, STREAM.signals[0])
    (line,) = run("monitor", "--model=model", "stream.csv", "--json", cwd=folder).stdout.splitlines()
    assert json.loads(line) == pytest.approx(dataclasses.asdict(expected), abs=1e-3)


def test_an_alarm_comes_while_standard_input_is_still_open(folder):
    command = [sys.executable, "-m", "hvdc_jax.experiments.monitor", "--model=model", "-"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.writelines((folder / "stream.csv").read_text().splitlines(keepends=True)[:10_400])
        process.stdin.flush()
        assert "c_lower" in process.stdout.readline()
    assert process.returncode == 0


def test_monitoring_refuses_a_slow_stream_and_other_methods(model):
    with pytest.raises(hj.InputError, match="sample_rate=1000"):
        hj.Monitor(model, 1000)
    with pytest.raises(hj.InputError, match="needs a model that follows streams"):
        hj.Monitor(dataclasses.replace(model, rule=hj.WindowRule()))


def test_the_streaming_export_gives_the_monitors_probabilities_and_first_alarm(model, tmp_path):
    hj.export(model, tmp_path / "stream.onnx", streaming=True)
    session = onnxruntime.InferenceSession(tmp_path / "stream.onnx")
    about = {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}
    signals = TEST.signals[3, :160]
    history, outputs = np.zeros((about["history"], 9), np.float32), []
    for chunk in np.split(signals.reshape(-1, about["samples"], 9), [1, 30]):
        history, *answers = session.run(None, {"history": history, "samples": chunk})
        outputs.append(answers)
    chances, alarms, doubts = map(np.concatenate, zip(*outputs, strict=True))
    evidence = model.rule.scan(model, signals).evidence.reshape(-1, 12)
    np.testing.assert_allclose(chances[-len(evidence) :], jax.nn.softmax(np.pad(evidence, [(0, 0), (1, 0)])), atol=1e-4)
    (alarm,), first = watch(model, signals, RATE), np.argmax(alarms > 0)
    assert about["classes"][alarms[first]] == f"{alarm.label} {alarm.switch}"
    assert (first + 1) * about["samples"] - 1 == round(alarm.time * RATE)
    assert doubts[0] > 0 == doubts[-1]


def test_the_manuals_streaming_examples(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    hj.export(model, "stream.onnx", streaming=True)
    names = {"json": json, "np": np, "onnxruntime": onnxruntime, "currents": TEST.signals[3, :160]}
    exec(blocks("docs/export.md", "python")[1], names)
    assert capsys.readouterr().out.startswith(TEST.labels[3])
    fast = arm_currents(1, 5000, seed=2, labels=("c_lower",), rate=50_000, onset=0.05)
    exec(blocks("docs/mmc-field.md", "python")[0], {"chunks": np.split(fast.signals[0], 10)})
    assert "c_lower" in capsys.readouterr().out
