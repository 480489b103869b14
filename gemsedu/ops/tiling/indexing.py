"""Index arithmetic for kernels, in as few instructions as will do."""

import triton
import triton.language as tl

from gemsedu.ops.layout import MARK, cdiv


@triton.jit
def unsigned(index):
    return index.to(tl.uint64 if index.dtype == tl.int64 else tl.uint32)


@triton.jit
def within(index, size):
    """`0 <= index < size`, in one comparison: seen as unsigned, a negative number is huge."""
    return unsigned(index) < unsigned(size + index * 0)


def inverse(size: int) -> int:
    """`2**32 / size`, rounded up, as an int32."""
    return (cdiv(2**32, size) + 2**31) % 2**32 - 2**31


@triton.jit
def divide(small, inverse):
    """`small // size`, given `inverse(size)`. It is exact while both numbers are under `2**16`."""
    return tl.umulhi(small.to(tl.uint32), tl.cast(inverse, tl.uint32)).to(tl.int32)


@triton.jit
def offset(index, axis, OPERAND: tl.constexpr):
    """Where element number `index` of an axis lies in an operand: its coordinates times their strides."""
    total = 0
    if axis is not None and len(axis.strides[OPERAND]) > 1:
        total = _offset(index, axis.divisors, axis.strides[OPERAND])  # compiled once for many operands
    return total


@triton.jit
def coordinate(index, axis):
    """Where element number `index` of an axis lies along its first dim."""
    return _offset(index, axis.divisors, (MARK, 1, 0)) if len(axis.divisors) > 0 else index


@triton.jit
def _offset(index, divisors, strides):
    total = 0
    for d in tl.static_range(1, len(strides) - 1):  # the strides start with a mark
        # A GPU has no divide instruction. With the host's constants, a multiply and a shift are exact.
        minus_size, magic, shift = divisors[d - 1]
        bits = unsigned(index)
        quotient = (tl.umulhi(bits, magic.to(bits.dtype)) >> shift.to(bits.dtype)).to(index.dtype)
        total += (index + quotient * minus_size) * strides[d]
        index = quotient
    return total + index * strides[len(strides) - 1]
