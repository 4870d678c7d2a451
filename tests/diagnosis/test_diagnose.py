import dataclasses
import pickle
import re

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.model_selection import GridSearchCV, cross_val_score

import hvdc_jax as hj
from hvdc_jax.decision.calibration import calibration_error, fit_temperature
from hvdc_jax.diagnosis.attribution import attribution
from tests.toys import recording, three_phase

TRAIN = three_phase(aligned=False)
NEW = three_phase(aligned=False, seed=1)
SMALL = {"kernels": 32, "dilations": 6}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "my model é"
    hj.train(TRAIN, settings=SMALL, progress=False).save(path)
    return hj.Model.load(path)


@pytest.fixture(scope="module")
def aligned_model():
    return hj.train(three_phase(), "softmax", progress=False)


def test_new_records_that_start_anywhere_on_the_wave(model):
    verdicts = [model.diagnose(recording(NEW, row)) for row in range(len(NEW))]
    assert [verdict.label for verdict in verdicts] == NEW.labels.tolist()
    assert all(0.9 < verdict.confidence < 1 and len(verdict.runners_up) == 2 for verdict in verdicts)
    assert hj.evaluate(model, NEW)["accuracy"] == 1


def test_a_method_that_knows_settled_faults_decides_on_the_last_windows(model):
    def cycles(label):
        return np.tile(NEW.signals[NEW.labels.tolist().index(label)], (3, 1))

    changing = recording(NEW, 0, values=np.concatenate([cycles("a_sag"), cycles("b_sag")]))
    settled = dataclasses.replace(model, rule=dataclasses.replace(model.rule, settled=True))
    assert (model.diagnose(changing).label, settled.diagnose(changing).label) == ("a_sag", "b_sag")


def test_order_case_units_ratios_and_rate_are_converted(model):
    fast = three_phase(aligned=False, seed=1, samples=1000, rate=5000.0)
    secondary = fast.signals[1][:, ::-1] / 1000 / 400
    changed = recording(
        fast,
        1,
        values=secondary,
        channels=("IC", "ib", "IA"),
        units=("kA",) * 3,
        to_primary=np.full(3, 400.0),
    )
    assert model.diagnose(changed).label == "a_sag"
    renamed = recording(NEW, 2, channels=("x", "y", "z"))
    assert model.diagnose(renamed, {"Ia": "x", "Ib": "y", "Ic": "z"}).label == "b_sag"


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda x, noise: x * [1, 0, 1], "'Ib'.*dead"),
        (lambda x, noise: x * [1, 1, 0] + noise * 0.01, "'Ic'.*dead"),
        (lambda x, noise: x * [1, 1, -1], "'Ic'.*reversed"),
        (lambda x, noise: x * 1000, "1000 times larger"),
        (lambda x, noise: x * [0.001, 1, 1], "'Ia'.*1000 times smaller"),
        (lambda x, noise: noise * 0.01, "de-energised"),
        (lambda x, noise: x * 0, "de-energised"),
        (lambda x, noise: noise * 0.7, "noisier"),
        (lambda x, noise: x * np.where(np.arange(200) < 120, 1, 0)[:, None] ** [1, 0, 0], "drops out"),
    ],
)
def test_broken_records_are_unknown_with_the_reason(model, damage, reason):
    noise = np.random.default_rng(0).normal(size=(200, 3))
    for row in range(3):
        verdict = model.diagnose(recording(NEW, row, values=damage(NEW.signals[row].astype(float), noise)))
        assert (verdict.label, verdict.confidence, verdict.known) == ("unknown", 0, False)
        assert re.search(reason, verdict.reason), verdict.reason


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channels": ("Ia", "Ib", "Ua")}, "no channel 'Ic'"),
        ({"values": NEW.signals[0, :100]}, "too short.*0.1 s.*0.2 s"),
        ({"values": np.where(np.arange(200)[:, None] == 50, np.nan, NEW.signals[0])}, "gap"),
        ({"time": np.arange(200) / 400}, "400 Hz.*1000 Hz is needed.*train --sample_rate=400"),
        ({"units": ("A", "A", "kV")}, "wrong unit"),
    ],
)
def test_unusable_records_are_errors_that_name_the_cause(model, changes, message):
    with pytest.raises(hj.InputError, match=message):
        model.diagnose(recording(NEW, 0, **changes))


def test_a_model_for_a_slower_recorder():
    slow = three_phase(aligned=False, seed=2, samples=80, rate=400.0)
    model = hj.train(TRAIN, settings=SMALL, sample_rate=400, progress=False)
    assert [model.diagnose(recording(slow, row)).label for row in range(6)] == slow.labels[:6].tolist()


@pytest.mark.parametrize("which", ["model", "aligned_model"])
def test_a_long_record_is_scanned(request, which):
    model, long = request.getfixturevalue(which), three_phase(per_class=1, samples=2007, seed=3)
    healthy, faulty = long.signals[0, 7:], np.concatenate([long.signals[0, 7:1200], long.signals[2, 1200:]])
    assert model.diagnose(recording(long, 0, values=healthy)).label == "normal"
    verdict = model.diagnose(recording(long, 0, values=faulty))
    assert verdict.label == "b_sag" and 1.0 <= verdict.start <= 1.35
    tripped = np.concatenate([faulty[:1800], 0 * faulty[:600]])
    assert model.diagnose(recording(long, 0, values=tripped)).label == "b_sag"
    for lost in ([1, 0, 1], [0, 0, 0]):
        values = np.concatenate([healthy[:1000], healthy[1000:] * lost])
        assert model.diagnose(recording(long, 0, values=values)).label == "unknown"


def test_a_method_that_needs_aligned_records_says_unknown_for_others(aligned_model):
    verdicts = [aligned_model.diagnose(recording(NEW, row)) for row in range(len(NEW))]
    assert all(verdict.label in ("unknown", label) for verdict, label in zip(verdicts, NEW.labels, strict=True))


@pytest.mark.parametrize("method", ["softmax", "rocket"])
def test_the_evidence_lies_where_the_classes_differ(method):
    data = three_phase(per_class=24, labels=("normal",))
    signals = data.signals.copy()
    signals[::2, 120:140, 1] += np.sin(np.arange(20) * 2.0)
    data = hj.Dataset.from_arrays(signals, ["burst", "normal"] * 12, 1000)
    model = hj.train(data, method, settings=SMALL if method == "rocket" else None, progress=False)
    shares = attribution(model, signals[0], 0)
    time, channel = np.unravel_index(shares.argmax(), shares.shape)
    assert channel == 1 and 115 <= time <= 145


def test_few_records_of_one_class_are_not_outvoted():
    rows = [row for row, label in enumerate(TRAIN.labels) if label != "b_sag" or row < 6]
    model = hj.train(TRAIN.select(rows), settings=SMALL, progress=False)
    assert model.predict(NEW.signals).tolist() == NEW.labels.tolist()


def test_calibration_recovers_the_true_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (6000, 4))
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    right = logits.argmax(axis=1) == targets
    temperature = fit_temperature(5 * logits, logits.argmax(axis=1), targets)
    assert 4.5 < temperature < 5.5
    errors = [calibration_error(softmax(5 * logits / value, axis=1).max(axis=1), right) for value in (temperature, 1)]
    assert errors[0] < 0.03 < 0.15 < errors[1]


@pytest.mark.parametrize("labels", [(7, 2**40, -1), ("正常", "é" * 300, "1")])
def test_labels_come_back_exactly(labels, tmp_path):
    data = three_phase(labels=labels)
    hj.train(data, "softmax", progress=False).save(tmp_path / "model")
    model = hj.Model.load(tmp_path / "model")
    assert model.predict(data.signals[:3]).tolist() == list(labels)
    assert type(model.diagnose(recording(data, 1)).label) is type(labels[1])


def test_saving_replaces_only_a_model_and_loading_names_damage(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("mine")
    with pytest.raises(hj.InputError, match="not a model"):
        model.save("notes", overwrite=True)
    model.save("model")
    with pytest.raises(hj.InputError, match="overwrite"):
        model.save("model")
    dataclasses.replace(model, healthy=None).save("model", overwrite=True)
    assert hj.Model.load("model").healthy is None
    largest = max((path for path in (tmp_path / "model").rglob("*") if path.is_file()), key=lambda p: p.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    with pytest.raises(hj.InputError, match="damaged"):
        hj.Model.load("model")


@pytest.mark.parametrize("which", ["model", "aligned_model"])
def test_a_lone_record_scores_as_in_a_batch(request, which):
    model = request.getfixturevalue(which)
    together, record = model.predict_proba(NEW.signals)[1], NEW.signals[1]
    for form in (record, record.astype(float), np.asfortranarray(record)):
        np.testing.assert_allclose(model.predict_proba(form), together, atol=1e-6, strict=True)


def test_predict_refuses_other_shapes_and_nan(model):
    assert pickle.loads(pickle.dumps(model)).predict(NEW.signals[2].astype(float)) == "b_sag"
    assert model.predict(NEW.signals[1]) == "a_sag"
    with pytest.raises(hj.InputError, match="200 samples x 3 channels, not 3 x 200"):
        model.predict(NEW.signals.swapaxes(1, 2))
    with pytest.raises(hj.InputError, match="NaN"):
        model.predict(NEW.signals * np.nan)


def test_scikit_learn_can_score_and_search_any_method():
    data = three_phase()
    assert cross_val_score(hj.Classifier("softmax"), data.signals, data.labels, cv=2).min() == 1
    grid = {"settings__learning_rate": [1e-9, 0.01]}
    search = GridSearchCV(hj.Classifier("cnn", calibrate=False), grid, cv=2).fit(data.signals, data.labels)
    assert search.best_params_ == {"settings__learning_rate": 0.01} and search.best_score_ == 1


@pytest.mark.parametrize("noise", [0.005, 0.02, 0.1])
def test_a_noisier_recorder_gets_the_right_label_or_unknown(noise):
    """In training the noise floor happens to differ by class, which a model must not lean on."""
    rng, time = np.random.default_rng(0), np.arange(400)[:, None] / 10_000

    def records(levels):
        waves = np.sin(2 * np.pi * 50 * time + rng.uniform(0, 6, (20, 1, 1)))
        waves[1::2] = waves[1::2].clip(-0.7, 1)
        return hj.Dataset.from_arrays(waves + rng.normal(0, levels, waves.shape), ["normal", "clipped"] * 10, 10_000)

    model = hj.train(records(np.resize([0.001, 0.0015], (20, 1, 1))), settings=SMALL, progress=False)
    new = records(noise)
    labels = [model.diagnose(recording(new, row)).label for row in range(20)]
    assert labels == (["unknown"] * 20 if noise > 0.05 else new.labels.tolist())


def test_thousands_of_records_train_on_a_share_of_the_features(monkeypatch):
    monkeypatch.setattr("hvdc_jax.methods.rocket._LARGEST_GRAM", 20)
    model = hj.train(TRAIN, "rocket", settings={"kernels": 24, "dilations": 3}, progress=False)
    assert np.count_nonzero(model.variables["network"]["constants"]["gain"]) <= 20
    assert hj.evaluate(model, NEW)["accuracy"] > 0.9


def test_no_accuracy_is_given_where_a_class_was_never_held_out(caplog):
    """Each fault's windows come from one file, and both are the same signal."""
    rows = [*range(0, 24, 3), *[1, 4, 7] * 2]
    labels, groups = ["normal"] * 8 + ["x"] * 3 + ["y"] * 3, [0] * 4 + [1] * 4 + [2] * 3 + [3] * 3
    data = hj.Dataset.from_arrays(TRAIN.signals[rows], labels, 1000, groups=groups)
    facts = hj.describe(hj.train(data, settings=SMALL, progress=False))
    assert (facts["cross_validated_accuracy"], facts["never_held_out"]) == (None, ["x", "y"])
    assert "'x', 'y': never held out" in caplog.text


def test_advice_on_a_diverged_fit_names_its_cause():
    signals = TRAIN.signals.copy()
    signals[4, 20, 1] = 9.9e37
    with pytest.raises(hj.InputError, match=r"Record 4 reaches 9\.9e\+37 in channel 'Ib'") as error:
        hj.train(dataclasses.replace(TRAIN, signals=signals), settings=SMALL, progress=False)
    assert "learning_rate" not in str(error.value)
    with pytest.raises(hj.InputError, match="Lower its learning_rate"):
        hj.train(TRAIN, "cnn", settings={"learning_rate": 1e6, "epochs": 3}, progress=False)


def test_paths_and_arrays_are_taken_where_they_make_sense(model, tmp_path):
    NEW.save(tmp_path / "new.h5")
    model.save(tmp_path / "model")
    assert hj.evaluate(tmp_path / "model", str(tmp_path / "new.h5"))["accuracy"] == 1
    assert hj.train(tmp_path / "new.h5", settings=SMALL, progress=False).diagnose(TRAIN.signals[1]).label == "a_sag"


@pytest.mark.parametrize(
    "call",
    [
        lambda model: hj.train(NEW.signals, NEW.labels),
        lambda model: hj.train(NEW, NEW.labels),
        lambda model: hj.train(NEW, ["cnn", "softmax"]),
        lambda model: hj.train(NEW, settings=3),
        lambda model: hj.train(NEW, sample_rate="fast"),
        lambda model: hj.train(None),
        lambda model: hj.evaluate(NEW, model),
        lambda model: hj.evaluate(model, NEW.signals),
        lambda model: hj.export(NEW, "model.onnx"),
        lambda model: hj.Monitor(NEW),
        lambda model: hj.describe(NEW.signals),
        lambda model: hj.register("cnn"),
        lambda model: hj.plot_verdict(model, NEW.signals[0], "plot.png"),
        lambda model: model.diagnose(NEW),
        lambda model: model.diagnose(NEW.signals),
        lambda model: model.diagnose(NEW.signals[0].T),
        lambda model: model.diagnose(["a.csv", "b.csv"]),
        lambda model: model.predict(NEW),
        lambda model: model.predict("trip.csv"),
        lambda model: model.details(recording(NEW, 0)),
        lambda model: model.apply(model.variables, NEW.signals[..., :2]),
    ],
)
def test_an_argument_of_the_wrong_kind_is_an_input_error(model, call):
    with pytest.raises(hj.InputError):
        call(model)
