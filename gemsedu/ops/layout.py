"""Shapes and strides as the kernels want them: few dims, the output's fastest first, no real division."""

from collections.abc import Iterable, Sequence
from math import gcd, prod
from typing import NamedTuple

import triton.language as tl

from gemsedu.runtime.hardware import SECTOR

VECTOR = 16  # bytes in the widest load or store


class Operand(NamedTuple):
    """A tensor that a kernel walks. Operand 0 is the output."""

    itemsize: int
    address: int = 0  # only its low bits count
    slot: int | None = None  # the coordinate that picks its base address, if it has several

    @property
    def start(self) -> int:
        """The address in elements. Rounded up, as narrower inputs may lower the shared alignment."""
        return cdiv(self.address, self.itemsize)


COORDINATE = Operand(0)  # has strides like a tensor, but is only ever worked out and never loaded


class Dim(NamedTuple):
    size: int
    strides: tuple[int, ...]  # one for each operand


class Axis(NamedTuple):
    """Several dims counted as one, in the form that `tiling.indexing.offset` reads."""

    length: int
    divisors: tuple[tuple[int, int, int], ...]  # minus the size, magic and shift, for each dim but the last
    strides: tuple[tuple, ...]  # for each operand `MARK`, and then a stride for each dim that it needs


# Triton 3.6 tells the versions of a helper apart by their flattened arguments alone. Without a mark between
# the operands, it would confuse two axes whose strides are only grouped differently.
MARK = tl.constexpr(True)


def dims_of(shape: Sequence[int], *strides: Sequence[int]) -> list[Dim]:
    """A shape's dims, the last one first."""
    return [Dim(size, tuple(steps)) for size, *steps in zip(shape, *strides, strict=True)][::-1]


def merge(dims: Iterable[Dim]) -> list[Dim]:
    """Drop dims of size 1, and join each dim to the one before if it carries on from it in every operand."""
    merged: list[Dim] = []
    for dim in dims:
        if merged and dim.strides == tuple(merged[-1].size * stride for stride in merged[-1].strides):
            merged[-1] = Dim(merged[-1].size * dim.size, merged[-1].strides)
        elif dim.size != 1:
            merged.append(dim)
    return merged


def simplify(dims: Sequence[Dim], operands: int) -> list[Dim]:
    """The same elements in as few dims as possible, but at least one, in the order of the output's memory."""
    return merge(sorted(dims, key=lambda dim: dim.strides[0])) or [Dim(1, (0,) * operands)]


def length(dims: Iterable[Dim]) -> int:
    return prod(dim.size for dim in dims)


def cdiv(count: int, step: int) -> int:
    """`triton.cdiv` without its wrapper, which would take a quarter of the time that planning does."""
    return -(-count // step)


def round_up(count: int, step: int) -> int:
    return cdiv(count, step) * step


def reach(dims: Iterable[Dim], operand: int) -> int:
    """How far an operand's furthest element lies from its first."""
    return sum((dim.size - 1) * abs(dim.strides[operand]) for dim in dims)


def divisor(size: int, bits: int) -> tuple[int, int, int]:
    """Constants with which `i // size == (i * magic >> bits) >> shift`, for `0 <= i < 2 ** (bits - 1)`.

    `magic` is the reciprocal of `size` in fixed point, rounded up. It has its top bit set, so it travels as
    the negative number with the same bits.
    """
    shift = (size - 1).bit_length() - 1
    magic = cdiv(1 << bits + shift, size)
    return -size, magic - (1 << bits), shift


def axis(dims: Sequence[Dim], operands: int, wide: bool, ranks: Sequence[int] = ()) -> Axis:
    """`dims` as one axis, padded to the first of `ranks` that holds them so that few kernels are compiled."""
    rank = next((rank for rank in ranks if rank >= len(dims)), max(len(dims), 1))
    divisors = [divisor(dim.size, 64 if wide else 32) for dim in dims[:-1]]
    divisors += [(0, 0, 0)] * (rank - 1 - len(divisors))  # a quotient of 0 leaves nothing for later dims
    strides = [dim.strides for dim in dims] + [(0,) * operands] * (rank - len(dims))
    return Axis(length(dims), tuple(divisors), tuple((MARK, *own) for own in zip(*strides, strict=True)))


def dense_strides(shape: Sequence[int], *like: Sequence[int]) -> tuple[int, ...]:
    """Strides that leave no gaps, with dims in the order of the strides `like`, or else the last fastest.

    As in torch, the first of `like` that tells two dims apart decides, and a stride of 0 tells nothing.
    """

    def slower(a: int, b: int) -> bool | None:
        for strides in like:
            if strides[a] and strides[b] and (strides[a] != strides[b] or shape[a] > shape[b]):
                return strides[a] >= strides[b]
        return None

    order = list(reversed(range(len(shape))))
    for moving in range(1, len(order)):
        for earlier in reversed(range(moving)):
            verdict = slower(order[earlier], order[moving])
            if verdict:
                order[earlier], order[moving], moving = order[moving], order[earlier], earlier
            elif verdict is not None:
                break
    strides, step = [0] * len(shape), 1
    for dim in order:
        strides[dim], step = step, step * max(shape[dim], 1)
    return tuple(strides)


def widest_vector(along: Sequence[Dim], others: Iterable[Dim], k: int, operand: Operand) -> int:
    """How many neighbours `along` some dims are always contiguous and aligned in operand `k`.

    This looks only at where vectors start. The last one of a row may still be cut short.
    """
    run, dense = 1, 0
    while dense < len(along) and along[dense].strides[k] == run:
        run, dense = run * along[dense].size, dense + 1
    jumps = [dim.strides[k] for dim in (*along[dense:], *others)]
    return gcd(SECTOR // operand.itemsize, operand.start, run if along[dense:] else 0, *jumps)


def is_dense(dims: Sequence[Dim], k: int) -> bool:
    """Whether operand `k` is contiguous along all of `dims`."""
    return all(dim.strides[k] == length(dims[:i]) for i, dim in enumerate(dims))
