"""Translating a JAX function to ONNX by walking its jaxpr. `rules` has the operators for each primitive."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var, jaxpr_as_fun
from numpy.typing import DTypeLike

from hvdc_jax.errors import InputError, require
from hvdc_jax.onnx_export.rules import RULES, Value, untranslatable

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError:
    raise InputError("Export needs the package onnx. Install it with: pip install onnx") from None

_OPSET, _IR_VERSION = 18, 8  # What onnxruntime reads since 1.14.
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")


def translate(
    function: Callable[..., Sequence[jax.Array]],
    inputs: Mapping[str, jax.ShapeDtypeStruct],
    outputs: Sequence[str],
    metadata: Mapping[str, object],
    *,
    axis: str | None = None,
    carried: int = 0,
    lookups: Mapping[str, np.ndarray] | None = None,
) -> bytes:
    """The content of an ONNX file that computes `function`. The arrays that it closes over are stored inside.

    Args:
        function: Takes an array per input, and returns a tuple with an array per output.
        inputs: By name, something with the `shape` and `dtype` of each argument.
        outputs: The names of the results.
        metadata: Stored by name, each value as JSON.
        axis: If given, inputs and outputs get a first axis of this name and of any length, and the file applies
            `function` to each entry.
        carried: With `axis`, this many leading inputs and outputs are a state that passes from each entry to the
            next, as in `lax.scan`. They get no further axis.
        lookups: By output name, a table that the output indexes. The file gives its entries, which may be text.
    """
    traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs.values()))
    graph, names, lookups = Graph(), list(inputs), lookups or {}
    results = graph.call(traced, names) if axis is None else graph.scan(traced, [], names[:carried], names[carried:])

    def declared(place: int, name: str, array: Any) -> onnx.ValueInfoProto:
        shape = (axis, *array.shape) if axis and place >= carried else array.shape
        return _declared(name, lookups.get(name, array).dtype, shape)

    for name, result in zip(outputs, results, strict=True):
        result = graph.op("Gather", lookups[name], result) if name in lookups else result
        graph.nodes.append(helper.make_node("Identity", [graph.name(result)], [name]))
    size = sum(len(tensor.raw_data) for tensor in graph.constants)
    require(size < 2e9, f"The weights take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB. Use a smaller network.")
    whole = helper.make_graph(
        graph.nodes,
        "hvdc_jax",
        list(map(declared, itertools.count(), names, traced.in_avals)),
        list(map(declared, itertools.count(), outputs, traced.out_avals)),
        graph.constants,
    )
    model = helper.make_model(
        whole, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION, producer_name="hvdc_jax"
    )
    helper.set_model_props(model, {name: json.dumps(value, ensure_ascii=False) for name, value in metadata.items()})
    return model.SerializeToString()


@dataclasses.dataclass(frozen=True)
class Graph:
    """The nodes of a graph as they are added. A loop's body shares its constants and its supply of names."""

    nodes: list[onnx.NodeProto] = dataclasses.field(default_factory=list)
    constants: list[onnx.TensorProto] = dataclasses.field(default_factory=list)
    fresh: Iterator[str] = dataclasses.field(default_factory=lambda: (f"_{k}" for k in itertools.count()))

    def op(self, operator: str, *operands: Value, **attributes: Any) -> str:
        """Adds a node with one result."""
        result = next(self.fresh)
        self.nodes.append(helper.make_node(operator, list(map(self.name, operands)), [result], **attributes))
        return result

    def cast(self, value: Value, dtype: DTypeLike) -> str:
        """Adds a conversion to a NumPy type."""
        return self.op("Cast", value, to=_element(dtype))

    def name(self, value: Value) -> str:
        """Stores a constant, without the repeats of a broadcast."""
        if isinstance(value, str):
            return value
        whole = array = np.asarray(value, np.int64 if isinstance(value, list | tuple) else None)
        for axis in range(array.ndim if array.size > 64 else 0):
            first = array.take([0], axis)
            array = first if (array == first).all() else array
        name = next(self.fresh)
        self.constants.append(numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name))
        return name if array.shape == whole.shape else self.op("Expand", name, whole.shape)

    def call(self, traced: Any, arguments: Sequence[Value]) -> list[Value]:
        """Adds the nodes of a jaxpr, closed or not."""
        jaxpr = getattr(traced, "jaxpr", traced)
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*getattr(traced, "consts", ()), *arguments], strict=True))

        def read(atom: Literal | Var) -> Value:
            value = atom.val if isinstance(atom, Literal) else values[atom]
            return value if isinstance(value, str | jax.Array) else np.asarray(value, _dtype(atom))

        for equation in _needed(jaxpr):
            results = self._apply(equation, list(map(read, equation.invars)))
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def scan(
        self, body: Any, fixed: Sequence[Value], state: Sequence[Value], series: Sequence[Value], reverse: bool = False
    ) -> list[Value]:
        """Adds a loop over the first axis of each of `series`. `body` takes (*fixed, *state, *entries)."""
        inner = dataclasses.replace(self, nodes=[])
        names = [next(self.fresh) for _ in [*state, *series]]
        results = [inner.op("Identity", result) for result in inner.call(body, [*fixed, *names])]
        takes, gives = (
            [_declared(name, array.dtype, array.shape) for name, array in zip(*side, strict=True)]
            for side in ((names, body.in_avals[len(fixed) :]), (results, body.out_avals))
        )
        counts = {"scan_input_directions": len(series), "scan_output_directions": len(results) - len(state)}
        outputs = [next(self.fresh) for _ in results]
        node = helper.make_node(
            "Scan",
            list(map(self.name, [*state, *series])),
            outputs,
            body=helper.make_graph(inner.nodes, next(self.fresh), takes, gives),
            num_scan_inputs=len(series),
            **{name: [int(reverse)] * count for name, count in counts.items() if count},  # type: ignore[arg-type]
        )
        self.nodes.append(node)
        return list(outputs)

    def _apply(self, equation: JaxprEqn, operands: list[Value]) -> Sequence[Value]:
        primitive, params = equation.primitive, equation.params
        kind = primitive.name
        if kind in _CALLS:
            kind = params.get("name", "")  # A few of JAX's functions have a rule of their own.
            if kind != "signbit":
                return self.call(params.get("jaxpr") or params["call_jaxpr"], operands)
        elif not any(isinstance(operand, str) for operand in operands):
            constant = primitive.bind(*operands, **params)
            return constant if primitive.multiple_results else [constant]
        if kind == "scan":
            return self._loop(equation, operands)
        if kind not in RULES or any(_dtype(atom).kind == "c" for atom in equation.outvars):
            raise untranslatable(kind)
        result = RULES[kind](self, equation, *operands)
        return result if isinstance(result, list) else [result]

    def _loop(self, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
        """Ranks tell the state from the series, since JAX's versions record that split in different ways."""
        body = equation.params["jaxpr"]
        whole, carried = (
            sum(atom.aval.ndim == array.ndim for atom, array in zip(*side, strict=True))
            for side in ((equation.invars, body.in_avals), (equation.outvars, body.out_avals))
        )
        fixed, state, series = operands[: whole - carried], operands[whole - carried : whole], operands[whole:]
        if not series:  # ONNX takes a loop's length from what it scans.
            step = jaxpr_as_fun(body)
            body = jax.make_jaxpr(lambda *values: step(*values[:-1]))(*body.in_avals, 0)
            series = [np.zeros(equation.params["length"], np.int32)]
        return self.scan(body, fixed, state, series, equation.params["reverse"])


def _needed(jaxpr: Jaxpr) -> list[JaxprEqn]:
    """The equations that the results depend on."""
    live, kept = {atom for atom in jaxpr.outvars if isinstance(atom, Var)}, []
    for equation in reversed(jaxpr.eqns):
        if not live.isdisjoint(equation.outvars):
            live.update(atom for atom in equation.invars if isinstance(atom, Var))
            kept.append(equation)
    return kept[::-1]


def _dtype(atom: Literal | Var) -> np.dtype:
    return cast(jax.core.ShapedArray, atom.aval).dtype


def _declared(name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element(dtype), shape)


def _element(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object if np.dtype(dtype).kind == "U" else dtype))
