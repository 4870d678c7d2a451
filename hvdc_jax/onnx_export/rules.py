"""The ONNX operators for each JAX primitive. A rule takes the graph, the equation and its operands."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, cast

import jax
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn
from numpy.typing import DTypeLike

from hvdc_jax.errors import InputError

# The name of a tensor in the graph, or a constant. Lists and tuples are ONNX's 64-bit indices.
Value = str | np.ndarray | np.generic | jax.Array | Sequence[int]
Rule = Callable[..., str | list[str]]


class Builder(Protocol):
    """The graph that a rule adds its nodes to."""

    def op(self, operator: str, *operands: Value, **attributes: object) -> str: ...
    def cast(self, value: Value, dtype: DTypeLike) -> str: ...
    def name(self, value: Value) -> str: ...


def untranslatable(what: str) -> InputError:
    """The error for an operation that has no rule."""
    return InputError(f"The network uses the JAX operation {what!r}, which cannot be exported. Write it without.")


def _operand(equation: JaxprEqn, place: int = 0) -> jax.core.ShapedArray:
    return cast(jax.core.ShapedArray, equation.invars[place].aval)


def _result(equation: JaxprEqn, place: int = 0) -> jax.core.ShapedArray:
    return cast(jax.core.ShapedArray, equation.outvars[place].aval)


def _shape(equation: JaxprEqn, operand: int = 0) -> tuple[int, ...]:
    return _operand(equation, operand).shape


def _number(equation: JaxprEqn, value: float) -> np.ndarray:
    return np.array(value, _operand(equation).dtype)


def _reshape(graph: Builder, x: Value, shape: Sequence[int]) -> str:
    return graph.op("Reshape", x, tuple(shape), allowzero=1)


def _as_result(graph: Builder, equation: JaxprEqn, x: Value) -> str:
    return _reshape(graph, x, _result(equation).shape)


def _transpose(graph: Builder, x: Value, order: Sequence[int] | None) -> str:
    order = [int(axis) for axis in order or ()]
    return graph.name(x) if order == sorted(order) else graph.op("Transpose", x, perm=order)


def _slice(
    graph: Builder, x: Value, starts: Sequence[int], ends: Sequence[int], steps: Sequence[int] | None = None
) -> str:
    return graph.op("Slice", x, tuple(starts), tuple(ends), [*range(len(starts))], tuple(steps or [1] * len(starts)))


def _direct(operator: str) -> Rule:
    return lambda graph, _, *operands: graph.op(operator, *operands)


def _logical(operator: str) -> Rule:
    return lambda graph, equation, *operands: graph.op(
        operator if _result(equation).dtype.kind == "b" else f"Bitwise{operator}", *operands
    )


def _reduce(operator: str) -> Rule:
    def rule(graph: Builder, equation: JaxprEqn, x: Value) -> str:
        dtype = _result(equation).dtype
        x = graph.cast(x, np.int32) if dtype.kind == "b" else x
        return graph.cast(graph.op(operator, x, equation.params["axes"], keepdims=0, noop_with_empty_axes=1), dtype)

    return rule


def _place_of(operator: str) -> Rule:
    def rule(graph: Builder, equation: JaxprEqn, x: Value) -> str:
        x = graph.cast(x, np.int32) if _operand(equation).dtype.kind == "b" else x
        place = graph.op(operator, x, axis=equation.params["axes"][0], keepdims=0)
        return graph.cast(place, equation.params["index_dtype"])

    return rule


def _broadcast(graph: Builder, equation: JaxprEqn, x: Value) -> str:
    shape = equation.params["shape"]
    sizes = dict(zip(equation.params["broadcast_dimensions"], _shape(equation), strict=True))
    return graph.op("Expand", _reshape(graph, x, [sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _select(graph: Builder, equation: JaxprEqn, which: Value, *cases: Value) -> str:
    dtype = _result(equation).dtype
    result, *others = (graph.cast(case, np.int32) if dtype.kind == "b" else case for case in cases)
    for index, case in enumerate(others, 1):
        chosen = which if _operand(equation).dtype.kind == "b" else graph.op("Equal", which, np.int32(index))
        result = graph.op("Where", chosen, case, result)
    return graph.cast(result, dtype)


def _product(graph: Builder, equation: JaxprEqn, *operands: Value) -> str:
    summed, batched = equation.params["dimension_numbers"]
    matrices = []
    for side, x in enumerate(operands):
        shape = _shape(equation, side)
        free = [axis for axis in range(len(shape)) if axis not in (*summed[side], *batched[side])]
        groups = [batched[side]] * bool(batched[side]) + ([summed[side], free] if side else [free, summed[side]])
        x = _transpose(graph, graph.cast(x, _result(equation).dtype), [a for group in groups for a in group])
        matrices.append(_reshape(graph, x, [math.prod(shape[axis] for axis in group) for group in groups]))
    return _as_result(graph, equation, graph.op("MatMul", *matrices))


def _padded(graph: Builder, x: Value, shape: Sequence[int], fill: Value, widths: Sequence[Sequence[int]]) -> str:
    """As `lax.pad`: each axis has a width before, after and between its entries, and a negative one crops."""
    low, high, gaps = np.array(widths, int).reshape(-1, 3).T
    sizes = np.array(shape)
    if gaps.any():
        x = _reshape(graph, x, np.ravel([sizes, np.ones_like(sizes)], "F").tolist())
        x = graph.op("Pad", x, [0] * 2 * len(sizes) + [*np.ravel([0 * gaps, gaps], "F")], fill)
        sizes, high = sizes * (gaps + 1), high - gaps
        x = _reshape(graph, x, sizes.tolist())
    x = graph.op("Pad", x, [*low.clip(0), *high.clip(0)], fill)
    return _slice(graph, x, (-low).clip(0), sizes + low.clip(0) + high)


def _convolution(graph: Builder, equation: JaxprEqn, x: Value, kernel: Value) -> str:
    params, (of_input, of_kernel, of_output) = equation.params, equation.params["dimension_numbers"]
    if params["batch_group_count"] != 1:
        raise untranslatable("convolution with batch groups")
    widths = [(*ends, step - 1) for ends, step in zip(params["padding"], params["lhs_dilation"], strict=True)]
    shape = [_shape(equation)[axis] for axis in of_input]
    y = graph.op(
        "Conv",
        _padded(graph, _transpose(graph, x, of_input), shape, _number(equation, 0), [(0, 0, 0)] * 2 + widths),
        _transpose(graph, kernel, of_kernel),
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return _transpose(graph, y, np.argsort(of_output).tolist())


def _pooling(operator: str, fill: float) -> Rule:
    """Combines a strided slice for each place in the window."""

    def rule(graph: Builder, equation: JaxprEqn, x: Value) -> str:
        params, steps = equation.params, equation.params["window_strides"]
        widths = [(*ends, step - 1) for ends, step in zip(params["padding"], params["base_dilation"], strict=True)]
        x = _padded(graph, x, _shape(equation), _number(equation, fill), widths)
        span = (np.array(_result(equation).shape) - 1) * steps + 1
        starts = (np.multiply(place, params["window_dilation"]) for place in np.ndindex(params["window_dimensions"]))
        return graph.op(operator, *(_slice(graph, x, start, start + span, steps) for start in starts))

    return rule


def _gather(graph: Builder, equation: JaxprEqn, x: Value, indices: Value) -> str:
    """Works out each result's place in the flattened operand, which covers every form of indexing."""
    params, numbers = equation.params, equation.params["dimension_numbers"]
    shape, sizes, indexed = np.array(_shape(equation)), np.array(params["slice_sizes"]), list(numbers.start_index_map)
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
    batch = _shape(equation, 1)[:-1]
    asked = _reshape(graph, graph.cast(indices, np.int64), (-1, len(indexed)))
    starts = graph.op("Min", graph.op("Max", asked, np.int64(0)), [*(shape - sizes)[indexed]])
    places = graph.op("ReduceSum", graph.op("Mul", starts, strides[indexed]), [1])
    for axis, along in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True):
        places = graph.op("Add", places, np.indices(batch)[along].reshape(-1, 1) * strides[axis])
    within = strides @ np.indices(sizes.tolist()).reshape(len(sizes), -1)
    y = graph.op("Gather", _reshape(graph, x, [-1]), graph.op("Add", places, within))
    if params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        moved = graph.op("ReduceMax", graph.op("Abs", graph.op("Sub", starts, asked)), [1])
        y = graph.op("Where", graph.cast(moved, bool), _number(equation, params["fill_value"]), y)
    result = _result(equation).shape
    order = [axis for axis in range(len(result)) if axis not in numbers.offset_dims] + list(numbers.offset_dims)
    return _transpose(graph, _reshape(graph, y, [result[axis] for axis in order]), np.argsort(order).tolist())


def _dynamic_slice(graph: Builder, equation: JaxprEqn, x: Value, *starts: Value) -> str:
    sizes = equation.params["slice_sizes"]
    first = graph.op("Concat", *(_reshape(graph, graph.cast(start, np.int64), [1]) for start in starts), axis=0)
    first = graph.op("Min", graph.op("Max", first, np.int64(0)), [*np.subtract(_shape(equation), sizes)])
    return _as_result(graph, equation, graph.op("Slice", x, first, graph.op("Add", first, sizes)))


def _split(graph: Builder, equation: JaxprEqn, x: Value) -> list[str]:
    axis = equation.params["axis"]
    edges = np.cumsum([0, *equation.params.get("sizes", [1] * len(equation.outvars))])
    return [
        _reshape(graph, graph.op("Slice", x, [edges[k]], [edges[k + 1]], [axis]), _result(equation, k).shape)
        for k in range(len(equation.outvars))
    ]


def _reverse(graph: Builder, equation: JaxprEqn, x: Value) -> str:
    axes = equation.params["dimensions"]
    return graph.op("Slice", x, [-1] * len(axes), [-(2**62)] * len(axes), axes, [-1] * len(axes))


def _power(graph: Builder, equation: JaxprEqn, x: Value) -> str:
    exponent = equation.params.get("y", 2)
    power = graph.name(_number(equation, 1))
    for _ in range(abs(exponent)):
        power = graph.op("Mul", power, x)
    return graph.op("Reciprocal", power) if exponent < 0 else graph.op("Expand", power, _shape(equation))


_SAME_NAME = "abs add ceil cos div erf exp floor log max min mul neg pow sign sin sqrt sub tanh"
RULES: dict[str, Rule] = {
    **{name: _direct(name.title()) for name in _SAME_NAME.split()},
    **{name: _logical(name.title()) for name in ("and", "not", "or", "xor")},
    **dict.fromkeys(("copy", "device_put", "name", "stop_gradient"), _direct("Identity")),
    "add_any": _direct("Add"),
    "argmax": _place_of("ArgMax"),
    "argmin": _place_of("ArgMin"),
    "broadcast_in_dim": _broadcast,
    "clamp": lambda graph, _, low, x, high: graph.op("Min", graph.op("Max", x, low), high),
    "concatenate": lambda graph, equation, *parts: graph.op("Concat", *parts, axis=equation.params["dimension"]),
    "conv_general_dilated": _convolution,
    "convert_element_type": lambda graph, equation, x: graph.cast(x, equation.params["new_dtype"]),
    "cumsum": lambda graph, equation, x: graph.op(
        "CumSum", x, np.int64(equation.params["axis"]), reverse=int(equation.params["reverse"])
    ),
    "dot_general": _product,
    "dynamic_slice": _dynamic_slice,
    "eq": _direct("Equal"),
    "erfc": lambda graph, equation, x: graph.op("Sub", _number(equation, 1), graph.op("Erf", x)),
    "expm1": lambda graph, equation, x: graph.op("Sub", graph.op("Exp", x), _number(equation, 1)),
    "gather": _gather,
    "ge": _direct("GreaterOrEqual"),
    "gt": _direct("Greater"),
    "integer_pow": _power,
    "is_finite": lambda graph, equation, x: graph.op("Less", graph.op("Abs", x), _number(equation, np.inf)),
    "le": _direct("LessOrEqual"),
    "log1p": lambda graph, equation, x: graph.op("Log", graph.op("Add", x, _number(equation, 1))),
    "logistic": _direct("Sigmoid"),
    "lt": _direct("Less"),
    "ne": lambda graph, _, x, y: graph.op("Not", graph.op("Equal", x, y)),
    "optimization_barrier": lambda graph, _, *operands: [graph.op("Identity", x) for x in operands],
    "pad": lambda graph, equation, x, fill: _padded(
        graph, x, _shape(equation), fill, equation.params["padding_config"]
    ),
    "reduce_and": _reduce("ReduceMin"),
    "reduce_max": _reduce("ReduceMax"),
    "reduce_min": _reduce("ReduceMin"),
    "reduce_or": _reduce("ReduceMax"),
    "reduce_prod": _reduce("ReduceProd"),
    "reduce_sum": _reduce("ReduceSum"),
    "reduce_window_max": _pooling("Max", -np.inf),
    "reduce_window_min": _pooling("Min", np.inf),
    "reduce_window_sum": _pooling("Sum", 0),
    "rem": lambda graph, _, x, y: graph.op("Mod", x, y, fmod=1),
    "reshape": lambda graph, equation, x: _as_result(
        graph, equation, _transpose(graph, x, equation.params["dimensions"])
    ),
    "rev": _reverse,
    "rsqrt": lambda graph, _, x: graph.op("Reciprocal", graph.op("Sqrt", x)),
    "select_n": _select,
    # JAX reads the sign from a number's bits, which ONNX cannot. The reciprocal tells -0 from 0.
    "signbit": lambda graph, equation, x: graph.op(
        "Less", graph.op("Add", x, graph.op("Reciprocal", x)), _number(equation, 0)
    ),
    "slice": lambda graph, equation, x: _slice(
        graph, x, *(equation.params[name] for name in ("start_indices", "limit_indices", "strides"))
    ),
    "split": _split,
    "square": _power,
    "squeeze": _as_result,
    "stack": lambda graph, equation, *parts: graph.op(
        "Concat", *(graph.op("Unsqueeze", x, [equation.params["axis"]]) for x in parts), axis=equation.params["axis"]
    ),
    "tile": lambda graph, equation, x: graph.op("Tile", x, equation.params["reps"]),
    "transpose": lambda graph, equation, x: _transpose(graph, x, equation.params["permutation"]),
    "unstack": _split,
}
