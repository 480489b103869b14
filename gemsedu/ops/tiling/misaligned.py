"""Moves narrow elements as parts of 32-bit words.

A GPU cannot issue narrow loads as fast as its memory delivers them, and a wide load must be aligned. So the
elements are cut out of the aligned words that hold them.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from gemsedu.ops.tiling.indexing import unsigned, within

WORD = tl.constexpr(8)  # the bytes in one load: a double word


@triton.jit
def _shift(low, high, bits):
    """The word that starts `bits` into two others. The GPU does this in one instruction."""
    return (low >> bits) | (high << 1 << (31 - bits))  # in two steps, as a shift by 32 is undefined


@triton.jit
def _cut(low, high, bits):
    """The two words that start `bits` into two double words."""
    a, b, c, d = low.to(tl.uint32), (low >> 32).to(tl.uint32), high.to(tl.uint32), (high >> 32).to(tl.uint32)
    late, bits = bits >= 32, bits & 31
    a, b, c = tl.where(late, b, a), tl.where(late, c, b), tl.where(late, d, c)
    return _shift(a, b, bits), _shift(b, c, bits)


@triton.jit
def load_around(ptr, first, mask, span, COUNT: tl.constexpr):
    """For each offset `first`, the double words around the next `COUNT` elements, and their first bit.

    Only the `span` elements from `ptr` are touched, so a row within a load of either end is not read.
    """
    BITS: tl.constexpr = ptr.dtype.element_ty.primitive_bitwidth
    PER_LOAD: tl.constexpr = 8 * WORD // BITS
    extra = ((ptr.to(tl.int64) >> (BITS // 16)) + first).to(tl.int32) & (PER_LOAD - 1)
    mask &= within(first - extra, tl.maximum(span + 1 - COUNT - PER_LOAD, 0))
    start, doubles = (ptr + unsigned(first - extra)).to(tl.pointer_type(tl.uint64)), ()
    for i in tl.static_range(COUNT // PER_LOAD + 1):
        doubles += (tl.load(start + i, mask, other=0),)  # type: ignore[assignment]
    return doubles, unsigned(extra * BITS)


@triton.jit
def cut_words(doubles, bits):
    """The two or four words that the elements fill, from what `load_around` gives."""
    even, odd = _cut(doubles[0], doubles[1], bits)
    if len(doubles) > 2:
        more_even, more_odd = _cut(doubles[1], doubles[2], bits)
        even, odd = tl.interleave(even, more_even), tl.interleave(odd, more_odd)
    return tl.interleave(even, odd)


@triton.jit
def unpack(words, dtype: tl.constexpr):
    if dtype.primitive_bitwidth <= 16:
        words = tl.interleave(words.to(tl.uint16), (words >> 16).to(tl.uint16))
    if dtype.primitive_bitwidth == 8:
        words = tl.interleave(words.to(tl.uint8), (words >> 8).to(tl.uint8))
    return words.to(dtype, bitcast=True)


@triton.jit
def _trade(pairs, FIRST: tl.constexpr, SECOND: tl.constexpr):
    """Make two new words of each pair. A hex digit of `FIRST` or `SECOND` picks one of the pair's 8 bytes."""
    a, b = tl.split(pairs.to(tl.int32))
    return tl.join(libdevice.byte_perm(a, b, FIRST), libdevice.byte_perm(a, b, SECOND)).to(tl.uint32)


@triton.jit
def transpose_words(words, PACK: tl.constexpr):
    """Regroup blocks of `PACK` vectors, so that a word holds the same element of each vector.

    It takes `words[vector, block, word]` and gives `words[element, block]`, with the leading dims flattened.
    """
    if PACK == 1:
        return tl.ravel(tl.trans(words))
    else:
        words = tl.permute(tl.reshape(words, (2, PACK // 2, words.shape[0] // PACK, 4)), (3, 2, 1, 0))
        words = tl.permute(_trade(words, 0x5410, 0x7632), (0, 1, 3, 2))
        if PACK == 4:
            words = _trade(words, 0x6240, 0x7351)
        return tl.ravel(tl.permute(words, (0, 2, 3, 1)))


@triton.jit
def gather_words(words, places, bits):
    """For each pair of `places`, the word that starts `bits` into the two that lie there."""
    low, high = tl.split(tl.reshape(tl.gather(words, tl.ravel(places), 0), places.shape))
    return _shift(low, high, bits)
