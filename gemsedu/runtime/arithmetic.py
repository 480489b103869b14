"""The IR operations that compute each lane from the same lane of their operands."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gemsedu.runtime import numbers
from gemsedu.runtime.errors import CannotSimulate
from gemsedu.runtime.ir import Op
from gemsedu.runtime.numbers import signed, unsigned
from gemsedu.runtime.values import SOURCE, UNDEFINED, Value, derive, gather

type Function = Callable[..., Any]


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Rounds toward zero, as C does and Python does not."""
    return (a - np.fmod(a, b)) // b


def _ordering_zeros(pick: Function, negative: Function) -> Function:
    """numpy leaves a tie between 0.0 and -0.0 open. On a GPU -0.0 is the smaller."""

    def ordered(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(a == b, negative(unsigned(a), unsigned(b)).view(a.dtype), pick(a, b))

    return ordered


def _high_half(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return ((a.astype(object) * b.astype(object)) >> (8 * a.itemsize)).astype(a.dtype)


def _widely(function: Function) -> Function:
    return lambda *operands: function(*(operand.astype(np.longdouble) for operand in operands))


def _permute_bytes(low: np.ndarray, high: np.ndarray, picks: np.ndarray) -> np.ndarray:
    both = unsigned(high).astype(np.int64) << 32 | unsigned(low)
    return np.sum([(both >> 8 * (picks >> 4 * i & 7) & 0xFF) << 8 * i for i in range(4)], 0)


def _round_away(x: np.ndarray) -> np.ndarray:
    return np.trunc(x.astype(np.longdouble) + np.copysign(0.5, x))


_PLAIN: dict[str, Function] = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "divsi": _divide, "remsi": np.fmod,
    "andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor, "shrsi": np.right_shift,
    "minsi": np.minimum, "maxsi": np.maximum, "absi": np.abs,
    "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod,
    "negf": np.negative, "absf": np.abs, "precise_divf": np.divide, "approx_divf": np.divide,
    "minnumf": _ordering_zeros(np.fmin, np.bitwise_or),
    "minimumf": _ordering_zeros(np.minimum, np.bitwise_or),
    "maxnumf": _ordering_zeros(np.fmax, np.bitwise_and),
    "maximumf": _ordering_zeros(np.maximum, np.bitwise_and),
    "exp": np.exp, "exp2": np.exp2, "log": np.log, "log2": np.log2, "sin": np.sin, "cos": np.cos,
    "sqrt": np.sqrt, "precise_sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x),
    "floor": np.floor, "ceil": np.ceil, "erf": np.vectorize(math.erf, otypes=[float]),
    "fma": _widely(lambda a, b, c: a * b + c),
    "extsi": np.asarray, "trunci": np.asarray, "sitofp": np.asarray, "extf": np.asarray, "truncf": np.asarray,
}  # fmt: skip
_UNSIGNED: dict[str, Function] = {
    "divui": np.floor_divide, "remui": np.remainder, "shli": np.left_shift, "shrui": np.right_shift,
    "minui": np.minimum, "maxui": np.maximum, "mulhiui": _high_half,
    "extui": np.asarray, "uitofp": np.asarray,
}  # fmt: skip
_LIBDEVICE: dict[str, Function] = {
    **{name: _PLAIN[name] for name in ("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "rsqrt")},
    **{name: _PLAIN[name] for name in ("floor", "ceil", "erf", "fma")},
    "fmin": _PLAIN["minnumf"], "fmax": _PLAIN["maxnumf"], "fabs": np.abs, "abs": np.abs, "fmod": np.fmod,
    "isnan": np.isnan, "isinf": np.isinf, "finite": np.isfinite, "isfinite": np.isfinite,
    "pow": np.power, "tan": np.tan, "tanh": np.tanh, "sinh": np.sinh, "cosh": np.cosh, "asin": np.arcsin,
    "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2, "log1p": np.log1p, "log10": np.log10,
    "signbit": np.signbit, "byte_perm": _permute_bytes,
    "expm1": np.expm1, "trunc": np.trunc, "rint": np.rint, "round": _round_away, "copysign": np.copysign,
}  # fmt: skip
_COMPARISONS: dict[str, Function] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "gt": np.greater, "ge": np.greater_equal,
}  # fmt: skip
# An operand with this value settles the result, even where the other operand is undefined.
_ABSORBING = {"andi": 0, "muli": 0, "ori": -1}


def _tabled(name: str, function: Function, read: Function) -> Callable[..., Value]:
    def apply(op: Op, *operands: Value) -> Value:
        data = numbers.convert(function(*(read(value.data) for value in operands)), op.types[-1].scalar)
        result = derive(data, operands)
        if name in _ABSORBING and UNDEFINED in result.tags:
            for value in operands:
                settles = (signed(value.data) == _ABSORBING[name]) & (value.tag(UNDEFINED) == 0)
                result.tags[UNDEFINED] = np.where(settles, 0, result.tags[UNDEFINED])
        if name[:3] in ("min", "max") and all(SOURCE in value.tags for value in operands):
            a, b = operands
            result.tags[SOURCE] = np.where(data == a.data, a.tags[SOURCE], b.tags[SOURCE])
        return result

    return apply


def _constant(op: Op) -> Value:
    literal = op.text.partition(" : ")[0].partition(" loc(")[0]
    literal = re.sub(r"\{.*\} |dense<|>", "", literal)
    type_ = op.types[-1] if op.types else None
    scalar = type_.scalar if type_ else "i1"
    data: np.ndarray
    if literal in ("true", "false"):
        data = np.array([literal == "true"])
    elif scalar.startswith("i"):
        data = np.array([int(literal)])
    elif literal.startswith("0x"):
        data = numbers.from_bits(np.array([int(literal, 16)], f"u{numbers.itemsize(scalar)}"), scalar)
    else:
        data = np.array([float(literal)])
    return Value(numbers.convert(data, scalar).reshape((1,) * (1 + len(type_.shape if type_ else ()))))


def _poison(op: Op) -> Value:
    type_ = op.types[-1]
    holder = np.int64 if type_.is_pointer else numbers.holder(type_.scalar)
    return Value(np.zeros((1,) * (1 + len(type_.shape)), holder))


def _compare_integers(op: Op, a: Value, b: Value) -> Value:
    read = unsigned if op.keyword.startswith("u") else signed
    return derive(_COMPARISONS[op.keyword[-2:]](read(a.data), read(b.data)), (a, b))


def _compare_floats(op: Op, a: Value, b: Value) -> Value:
    """With a NaN, an ordered comparison ("olt") is false and an unordered one ("ult") true."""
    has_nan = np.isnan(a.data) | np.isnan(b.data)
    compared = _COMPARISONS[op.keyword[1:]](a.data, b.data) if op.keyword[1:] in _COMPARISONS else ~has_nan
    if op.keyword == "uno":
        return derive(has_nan, (a, b))
    return derive(np.where(has_nan, op.keyword.startswith("u"), compared), (a, b))


def _select(op: Op, condition: Value, a: Value, b: Value) -> Value:
    condition = condition.map(lambda array: array.reshape(array.shape + (1,) * (a.data.ndim - array.ndim)))
    result = gather(lambda x, y: np.asarray(np.where(condition.data, x, y)), (a, b))
    if UNDEFINED in condition.tags:
        result.tags[UNDEFINED] = np.maximum(condition.tags[UNDEFINED], result.tag(UNDEFINED))
    if not result.inputs:  # a choice between constants, as in tl.where(x, 1, 0), is made of its condition
        return derive(result.data, (result, condition))
    return result


def _clamp(op: Op, x: Value, low: Value, high: Value) -> Value:
    keep_nan = op.attribute("propagateNan") == "all"
    larger: Function = np.maximum if keep_nan else np.fmax
    smaller: Function = np.minimum if keep_nan else np.fmin
    return derive(smaller(larger(x.data, low.data), high.data), (x, low, high))


def _bitcast(op: Op, x: Value) -> Value:
    source, target = op.types[0], op.types[-1]
    if target.is_pointer or source == target:
        return x
    return derive(numbers.from_bits(numbers.to_bits(x.data, source.scalar), target.scalar), (x,))


def _float_to_float(op: Op, x: Value) -> Value:
    convert = numbers.toward_zero if op.attribute("rounding") == "rtz" else numbers.convert
    return derive(convert(x.data, op.types[-1].scalar), (x,))


def _add_to_pointer(op: Op, pointer: Value, offset: Value) -> Value:
    step = signed(offset.data).astype(np.int64) * numbers.itemsize(op.types[0].scalar)
    undefined = {name: tag for name, tag in offset.tags.items() if name == UNDEFINED}
    return derive(pointer.data + step, (pointer, Value(step, undefined)))


def _libdevice(op: Op, *operands: Value) -> Value:
    name = op.strings[-1].removeprefix("__nv_")
    function = _LIBDEVICE.get(name) or _LIBDEVICE.get(name[:-1])  # "isnanf" and "isnand" are isnan
    if not function:
        raise CannotSimulate(f"The simulator has no libdevice function `{name}`.", op.line)
    return derive(numbers.convert(function(*(x.data for x in operands)), op.types[-1].scalar), operands)


# By the IR's names, less the dialect ("arith.", "math.", "tt.").
OPERATIONS: dict[str, Callable[..., Value]] = {
    **{name: _tabled(name, function, signed) for name, function in _PLAIN.items()},
    **{name: _tabled(name, function, unsigned) for name, function in _UNSIGNED.items()},
    "constant": _constant,
    "poison": _poison,
    "cmpi": _compare_integers,
    "cmpf": _compare_floats,
    "select": _select,
    "clampf": _clamp,
    "bitcast": _bitcast,
    "fp_to_fp": _float_to_float,
    "fptosi": lambda op, x: derive(numbers.saturate(x.data, "i", op.types[-1].scalar), (x,)),
    "fptoui": lambda op, x: derive(numbers.saturate(x.data, "u", op.types[-1].scalar), (x,)),
    "addptr": _add_to_pointer,
    "ptr_to_int": lambda op, x: x,
    "extern_elementwise": _libdevice,
}
