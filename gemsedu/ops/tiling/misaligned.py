"""Reads narrow elements from any address, a word at a time.

A GPU cannot issue narrow loads as fast as its memory delivers them, and a wide load must be aligned. So the
elements are cut out of the aligned words that hold them.
"""

import triton
import triton.language as tl

from gemsedu.ops.tiling.indexing import unsigned, within

WORD = tl.constexpr(8)  # bytes


@triton.jit
def _cut(low, high, bits):
    """The 8 bytes that start `bits` into two words, as two halves. The GPU shifts pairs of halves at once."""
    a, b, c, d = low.to(tl.uint32), (low >> 32).to(tl.uint32), high.to(tl.uint32), (high >> 32).to(tl.uint32)
    late, bits = bits >= 32, bits & 31
    a, b, c = tl.where(late, b, a), tl.where(late, c, b), tl.where(late, d, c)
    # The high part moves in two steps, as a shift by 32 is undefined.
    return (a >> bits) | (b << 1 << (31 - bits)), (b >> bits) | (c << 1 << (31 - bits))


@triton.jit
def load_in_words(ptr, first, mask, span, COUNT: tl.constexpr):
    """For each offset `first`, a row of `COUNT` elements that fill one word or two.

    Only the `span` elements from `ptr` are touched, so a row within a word of either end is not read.
    """
    dtype: tl.constexpr = ptr.dtype.element_ty
    BITS: tl.constexpr = dtype.primitive_bitwidth
    PER_WORD: tl.constexpr = 8 * WORD // BITS
    extra = ((ptr.to(tl.int64) >> (BITS // 16)) + first).to(tl.int32) & (PER_WORD - 1)
    mask &= within(first - extra, tl.maximum(span + 1 - COUNT - PER_WORD, 0))
    words, bits = (ptr + unsigned(first - extra)).to(tl.pointer_type(tl.uint64)), unsigned(extra * BITS)
    middle = tl.load(words + 1, mask)
    even, odd = _cut(tl.load(words, mask), middle, bits)
    if COUNT > PER_WORD:
        more_even, more_odd = _cut(middle, tl.load(words + 2, mask), bits)
        even, odd = tl.interleave(even, more_even), tl.interleave(odd, more_odd)
    values = tl.interleave(even, odd)
    if BITS <= 16:
        values = tl.interleave(values.to(tl.uint16), (values >> 16).to(tl.uint16))
    if BITS == 8:
        values = tl.interleave(values.to(tl.uint8), (values >> 8).to(tl.uint8))
    return values.to(dtype, bitcast=True)
