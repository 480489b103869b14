"""Index arithmetic for kernels, in as few instructions as will do."""

import triton
import triton.language as tl


@triton.jit
def unsigned(index):
    return index.to(tl.uint64 if index.dtype == tl.int64 else tl.uint32)


@triton.jit
def within(index, size):
    """`0 <= index < size`, in one comparison: seen as unsigned, a negative number is huge."""
    return unsigned(index) < unsigned(size + index * 0)


@triton.jit
def offset(index, axis, OPERAND: tl.constexpr):
    """Where element number `index` of an axis lies in an operand: its coordinates times their strides."""
    total = 0
    if axis is not None and len(axis.strides[OPERAND]) > 1:
        strides = axis.strides[OPERAND][1:]
        for d in tl.static_range(len(strides) - 1):
            # A GPU has no divide instruction. With the host's constants, a multiply and a shift are exact.
            minus_size, magic, shift = axis.divisors[d]
            bits = unsigned(index)
            quotient = (tl.umulhi(bits, tl.cast(magic, bits.dtype)) >> tl.cast(shift, bits.dtype)).to(
                index.dtype
            )
            total += (index + quotient * minus_size) * strides[d]
            index = quotient
        total += index * strides[len(strides) - 1]
    return total
