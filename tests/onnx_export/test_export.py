import json
import re
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hvdc_jax as hj
from hvdc_jax.methods import table
from tests.commands import run
from tests.diagnosis.untrained import DATA, untrained
from tests.toys import three_phase, write_csv

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests" / "format_1" / "model"
X = np.random.default_rng(0).normal(size=(4, 6, 3)).astype(np.float32)
INDICES = np.array([[0, 5, -1], [9, 2, 2], [1, 1, 3], [4, 0, 2]], np.int32)


def session(content):
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def translated(function, inputs, outputs, **options):
    from hvdc_jax.onnx_export.graph import translate

    return session(translate(function, inputs, outputs, {}, **options))


class Mine(nn.Module):
    classes: int = 0

    @nn.compact
    def __call__(self, x, train=False):
        x = nn.max_pool(nn.gelu(nn.LayerNorm()(nn.Conv(8, 3, 2, kernel_dilation=2)(x))), (2,), (2,), "SAME")
        x = nn.avg_pool(nn.elu(nn.ConvTranspose(4, (3,), (2,))(x)), (3,), (2,))
        x = nn.Dropout(0.5, deterministic=not train)(nn.MultiHeadAttention(2)(x))
        return nn.Dense(self.classes)(nn.RNN(nn.GRUCell(4))(x)[:, -1])


@pytest.mark.parametrize("name", ["blend", "rocket", "softmax", "cnn", "ae_dnn", "fc", "rnn", "lstm", "drncnn", "mine"])
def test_the_file_gives_the_models_answers(name, tmp_path):
    model = untrained(table.METHODS.get(name) or hj.Method(name, Mine()))
    hj.export(model, tmp_path / "model.onnx")
    exported, expected = session((tmp_path / "model.onnx").read_bytes()), model.predict_proba(DATA.signals)
    assert np.ptp(expected, axis=0).max() > 1e-3
    for count in (1, 6):
        chances, labels = exported.run(None, {"signals": DATA.signals[:count]})
        np.testing.assert_allclose(chances, expected[:count], atol=1e-5)
        assert labels.tolist() == model.classes[expected[:count].argmax(1)].tolist()
    broken = DATA.signals[:2].copy()
    broken[1, -1, 0] = np.nan
    assert np.isnan(exported.run(None, {"signals": broken})[0]).tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize("labels", [("正常", "<b>", "a,b"), (7, -1, 2**40), (0.1, 2.0, 3.5), (True, False)])
def test_labels_come_back_exactly(labels, tmp_path):
    model = untrained(table.resolve("softmax"), three_phase(per_class=2, samples=61, labels=labels))
    hj.export(model, tmp_path / "é model.onnx")
    exported = session((tmp_path / "é model.onnx").read_bytes())
    assert repr(exported.run(["label"], {"signals": DATA.signals})[0].tolist()) == repr(
        model.predict(DATA.signals).tolist()
    )
    assert json.loads(exported.get_modelmeta().custom_metadata_map["classes"]) == sorted(labels)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: (x[:, np.array([[4, 0], [1, 1]])], x[..., np.array([2, 0])], x[i, :, i % 3], x[1:, i[0], :2]),
        lambda x, i: (jnp.take(x, i, axis=1), jnp.take_along_axis(x, i[:, None] // 2, axis=1), x[i[1, 1], ::-2]),
        lambda x, i: (jax.vmap(lambda row, at: lax.dynamic_slice_in_dim(row, at, 2))(x, i[:, 0]), x[:, 1::2], x[:0]),
        lambda x, i: (lax.pad(x, 2.0, [(1, -1, 0), (-2, 3, 2), (0, 0, 1)]), jnp.pad(x > 0, 1), jnp.roll(x, 2, 1)),
        lambda x, i: (jnp.einsum("abc,adc->cdb", x, x), jnp.einsum("abc,ab->", x, x[..., 0]), x.T @ x[:, 0], x.T),
        lambda x, i: ((x > 1).any(1), (x > -1).all((0, 2)), jnp.where(x > 0, x > 1, x < -1), ~(i != 2) | (i <= 0)),
        lambda x, i: (jax.nn.logsumexp(x, 1), jax.nn.softplus(x), nn.gelu(x, False), nn.sigmoid(x), x**-2, x**3),
        lambda x, i: (jnp.copysign(1.0, x * 0), x.cumsum(1), x.argmin(1), (x > 0).argmax(1), x.std(0), x.prod(2)),
        lambda x, i: (*jnp.split(x, [1, 4], 1), *x, jnp.tile(x, (1, 2, 1)), jnp.stack([x, -x], 2), i, jnp.eye(9)),
        lambda x, i: lax.scan(lambda state, row: (state / 2 + row, state * i[0]), x[0], x, reverse=True),
        lambda x, i: (lax.fori_loop(0, 3, lambda k, y: y * 0.5 + k, x), lax.select_n(i % 3, i, -i, 2 * i)),
    ],
)
def test_operations_equal_jaxs(function):
    expected = jax.jit(function)(X, INDICES)
    exported = translated(function, {"x": X, "i": INDICES}, [f"y{k}" for k in range(len(expected))])
    for ours, theirs in zip(exported.run(None, {"x": X, "i": INDICES}), expected, strict=True):
        np.testing.assert_allclose(ours, np.asarray(theirs), rtol=1e-5, atol=1e-5, strict=True)


def test_a_state_passes_along_an_axis_of_any_length():
    inputs = {"sum": X[0], "rows": X[0]}
    exported = translated(lambda total, row: (total + row, total), inputs, ["new", "before"], axis="step", carried=1)
    new, before = exported.run(None, {"sum": X[0], "rows": X[1:]})
    np.testing.assert_allclose([*before, new], X.cumsum(0), atol=1e-6)


def test_an_operation_without_a_rule_is_named_unless_it_is_constant_or_unused():
    with pytest.raises(hj.InputError, match="'sort'"):
        translated(lambda x: (jnp.sort(x),), {"x": X}, ["y"])
    exported = translated(lambda x: (jnp.sort(x), x + jnp.sort(X))[1:], {"x": X}, ["y"])
    np.testing.assert_allclose(exported.run(None, {"x": X})[0], X + np.sort(X))


def test_without_onnx_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "hvdc_jax.onnx_export.graph", raising=False)
    with pytest.raises(hj.InputError, match="pip install onnx"):
        hj.export(untrained(table.resolve("softmax")), tmp_path / "model.onnx")


def test_the_command_and_the_manuals_example_without_jax(tmp_path):
    command, example = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / "export.md").read_text("utf-8"), re.S)[:2]
    words = command.replace("--model=model", "--json").split()[1:]
    assert json.loads(run(*words, f"--model={STORED}", cwd=tmp_path).stdout)["channels"] == ["Ia", "Ib", "Ic"]
    with pytest.raises(hj.InputError, match="overwrite"):
        hj.export(untrained(table.resolve("softmax")), tmp_path / "model.onnx")
    write_csv(tmp_path / "trip.csv", three_phase(per_class=1, samples=40, seed=1).signals[1])
    script = f"import sys; sys.modules['jax'] = sys.modules['hvdc_jax'] = None\n{example}"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[1].startswith("a_sag {")
