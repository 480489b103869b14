"""The IR operations that make blocks, or move values between their lanes."""

from collections.abc import Callable

import numpy as np

from gemsedu.runtime import numbers
from gemsedu.runtime.ir import Op
from gemsedu.runtime.values import UNDEFINED, Value, derive, gather

type Combine = Callable[[list[Value], list[Value]], list[Value]]


def _make_range(op: Op) -> Value:
    return Value(np.arange(op.integers("start")[0], op.integers("end")[0], dtype=np.int32)[None])


def _splat(op: Op, x: Value) -> Value:
    return x.map(lambda array: array.reshape(-1, *[1] * len(op.types[-1].shape)))


def _reshape(op: Op, x: Value) -> Value:
    return x.spread(op.types[0].shape).map(lambda array: array.reshape(len(array), *op.types[-1].shape))


def _transpose(op: Op, x: Value) -> Value:
    return x.map(lambda array: array.transpose(0, *(axis + 1 for axis in op.integers("order"))))


def _join(op: Op, a: Value, b: Value) -> Value:
    return gather(lambda x, y: np.stack(np.broadcast_arrays(x, y), axis=-1), (a, b))


def _concatenate(op: Op, a: Value, b: Value) -> Value:
    def side_by_side(*halves: np.ndarray) -> np.ndarray:
        shape = (max(map(len, halves)), *op.types[0].shape)
        return np.concatenate([np.broadcast_to(half, shape) for half in halves], axis=1)

    return gather(side_by_side, (a, b))


def _gather(op: Op, x: Value, index: Value) -> Value:
    axis = op.integers("axis")[0]
    lanes = index.data % op.types[0].shape[axis]
    picked = x.spread(op.types[0].shape).map(lambda array: np.take_along_axis(array, lanes, axis + 1))
    if UNDEFINED in index.tags:
        picked.tags[UNDEFINED] = np.maximum(index.tags[UNDEFINED], picked.tag(UNDEFINED))
    return picked


def _dot(op: Op, a: Value, b: Value, total: Value) -> Value:
    a, b = a.spread(op.types[0].shape), b.spread(op.types[1].shape)
    wide = np.int64 if op.types[-1].scalar.startswith("i") else np.float64
    data = numbers.convert(a.data.astype(wide) @ b.data.astype(wide) + total.data, op.types[-1].scalar)
    rows = Value(a.data, {n: tag.max(-1, keepdims=True) for n, tag in a.tags.items()}, a.inputs)
    columns = Value(b.data, {n: tag.max(-2, keepdims=True) for n, tag in b.tags.items()}, b.inputs)
    return derive(data, (rows, columns, total))


def _histogram(op: Op, x: Value, mask: Value | None = None) -> Value:
    counted = x.spread(op.types[0].shape).data[..., None] == np.arange(op.types[-1].shape[0])
    counts = (counted & mask.data[..., None] if mask else counted).sum(axis=1, dtype=np.int32)
    return Value(counts, inputs=x.inputs)


OPERATIONS: dict[str, Callable[..., Value | list[Value]]] = {
    "make_range": _make_range,
    "splat": _splat,
    "unsplat": lambda op, x: x.map(lambda array: array.reshape(-1)),
    "broadcast": lambda op, x: x,
    "expand_dims": lambda op, x: x.map(lambda array: np.expand_dims(array, op.integers("axis")[0] + 1)),
    "reshape": _reshape,
    "trans": _transpose,
    "join": _join,
    "split": lambda op, x: [x.map(lambda array: array[..., 0]), x.map(lambda array: array[..., -1])],
    "cat": _concatenate,
    "gather": _gather,
    "dot": _dot,
    "histogram": _histogram,
}


def reduce(op: Op, operands: list[Value], combine: Combine) -> list[Value]:
    """Combines neighbours, then neighbouring pairs, and so on."""
    values = _axis_last(op, operands)
    while values[0].data.shape[-1] > 1:
        values = combine(_slice(values, slice(0, None, 2)), _slice(values, slice(1, None, 2)))
    return [value.map(lambda array: array[..., 0]) for value in values]


def scan(op: Op, operands: list[Value], combine: Combine) -> list[Value]:
    direction = slice(None, None, -1 if op.attribute("reverse") == "true" else 1)
    values = _slice(_axis_last(op, operands), direction)
    reach = 1
    while reach < values[0].data.shape[-1]:
        tails = combine(_slice(values, slice(None, -reach)), _slice(values, slice(reach, None)))
        parts = zip(_slice(values, slice(reach)), tails, strict=True)
        values = [gather(lambda *arrays: np.concatenate(arrays, -1), _dense(pair)) for pair in parts]
        reach *= 2
    axis = op.integers("axis")[0] + 1
    return [value.map(lambda array: np.moveaxis(array, -1, axis)) for value in _slice(values, direction)]


def _dense(values: tuple[Value, ...]) -> list[Value]:
    """With every tag that any of them has, at the data's own shape."""
    names = {name for value in values for name in value.tags}
    return [
        Value(v.data, {n: np.broadcast_to(v.tag(n), v.data.shape) for n in names}, v.inputs) for v in values
    ]


def _axis_last(op: Op, operands: list[Value]) -> list[Value]:
    rows = max(len(array) for value in operands for array in (value.data, *value.tags.values()))
    shape, axis = (rows, *op.types[0].shape), op.integers("axis")[0] + 1
    return [
        value.map(lambda array: np.moveaxis(np.broadcast_to(array, shape), axis, -1)) for value in operands
    ]


def _slice(values: list[Value], lanes: slice) -> list[Value]:
    return [value.map(lambda array: array[..., lanes]) for value in values]
