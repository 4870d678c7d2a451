"""Methods that users write."""

import dataclasses

import flax.linen as nn
import numpy as np
import onnxruntime
import pytest

import hvdc_jax as hj
from hvdc_jax.methods import table
from tests.commands import blocks
from tests.toys import three_phase, write_csv


@pytest.fixture(autouse=True)
def own_table(monkeypatch):
    monkeypatch.setattr(table, "METHODS", dict(table.METHODS))


class Namesakes(nn.Module):
    """Its fields are named like settings of the training and the preprocessing."""

    classes: int = 0
    window: int = 7
    l2: float = 3.0
    momentum: float = 2.0

    @nn.compact
    def __call__(self, x, train=False):
        return nn.Dense(self.classes)(self.l2 * x[:, : self.window].reshape(len(x), -1) + self.momentum)


def test_fields_named_like_other_settings_stay_apart_and_survive_saving(tmp_path):
    hj.register(hj.Method("namesakes", Namesakes(), hj.Minibatch(epochs=2)))
    data, settings = three_phase(per_class=4), {"module": {"window": 5}, "training": {"l2": 0.1}, "epochs": 3}
    model = hj.train(data, "namesakes", settings=settings, progress=False)
    model.save(tmp_path / "model")
    loaded = hj.Model.load(tmp_path / "model")
    assert (loaded.method.module.window, loaded.method.module.l2, loaded.method.module.momentum) == (5, 3, 2)
    assert (loaded.method.preprocessing.window, loaded.method.training.l2, loaded.method.training.epochs) == (0, 0.1, 3)
    np.testing.assert_array_equal(loaded.predict_proba(data.signals), model.predict_proba(data.signals))
    assert loaded.method.configured(loaded.method.settings) == loaded.method


def test_a_name_that_two_groups_have_is_refused_alone_and_means_the_common_one_under_all():
    method = hj.register(hj.Method("namesakes", Namesakes()))
    with pytest.raises(hj.InputError, match=r"settings\.namesakes\.module\.window"):
        method.configured({"window": 50})
    config = hj.load_config("own_data", {"settings.all.window": 50, "settings.namesakes.module.l2": 1})
    (chosen,) = table.resolve_all(["namesakes"], config.settings.to_dict())
    assert (chosen.preprocessing.window, chosen.module.window, chosen.module.l2, chosen.training.l2) == (50, 7, 1, 0)


def test_the_manuals_streaming_method_monitors_diagnoses_and_exports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    three_phase(aligned=False).save("mine.h5")
    long = three_phase(per_class=1, samples=3000, seed=1).signals
    stream = np.concatenate([long[0, :1000], long[2, 1000:1400], long[0, 1400:2000], long[1, 2000:]])
    write_csv(tmp_path / "recorder.csv", stream)
    names = {"__name__": "example", "hj": hj, "nn": nn}
    exec(blocks("docs/own-method.md", "python")[1], names)
    names["model"].save("model")
    model = hj.Model.load("model")
    alarms = list(hj.monitor(model, "recorder.csv"))
    assert [alarm.label for alarm in alarms] == ["b_sag", "a_sag"]
    assert 1 < alarms[0].time < 1.05 and 2 < alarms[1].time < 2.05
    assert [finding.label for finding in model.diagnose(stream).findings] == ["b_sag", "a_sag"]
    assert model.diagnose(long[0]).label == "normal" != model.diagnose(long[0] * [1, 1, 0.8]).label

    hj.export(model, "stream.onnx", streaming=True)
    hop, reach = model.network.stride, model.network.reach
    inputs = {"history": stream[: reach - hop], "samples": stream[reach - hop : 1200].reshape(-1, hop, 3)}
    raised = onnxruntime.InferenceSession("stream.onnx").run(["alarm"], inputs)[0]
    assert reach - 1 + hop * np.argmax(raised > 0) == round(alarms[0].time * 1000)


def test_further_targets_of_ones_own_reach_verdicts_and_the_sweeps_scores():
    @dataclasses.dataclass(frozen=True)
    class Peaks:
        declared = (hj.Target("peak", "s", is_time=True),)

        def facts(self, data):
            return {}

        def details(self, network, variables, inputs, labels):
            return {"peak": np.asarray(inputs[:, :20, 0].argmax(axis=1)) / 1000}

    data = three_phase(per_class=6)
    data.meta["peak"] = 0.007  # The truth is 0.005.
    method = dataclasses.replace(table.METHODS["softmax"], name="peaks", targets=Peaks())
    assert hj.sweep(data, method, 0.5, 1, progress=False).table["peak_error_s"][0] == pytest.approx(0.002)
    late = hj.Recording(3 + np.arange(200) / 1000, data.signals[2], data.channels, data.units)
    assert hj.train(data, method, progress=False).diagnose(late).details == {"peak": pytest.approx(3.005, abs=0.0011)}
