"""The questions that are asked of an op's layout before it is cut into tiles."""

from collections.abc import Sequence
from math import gcd
from typing import Any

import triton.language as tl

from gemsedu.ops import layout
from gemsedu.ops.layout import MARK, VECTOR, Axis, Dim, Operand, is_dense, length
from gemsedu.runtime.hardware import SECTOR

INT32_LIMIT = 2**31 - 2**17  # leaves room for the lanes by which the last tile overhangs
# The most slots whose addresses a large kernel takes as arguments, if its tiles mix slots and if they do not.
MIXED_SLOTS, UNMIXED_SLOTS = 8, 128


class Problem:
    """An op's dims, fastest first, and its operands. Operand 0 is the output."""

    def __init__(self, dims: Sequence[Dim], operands: Sequence[Operand], wide: bool, copies: bool) -> None:
        self.dims, self.operands, self.copies = layout.simplify(dims, len(operands)), operands, copies
        self.size, self.every = length(self.dims), range(len(operands))
        self.inputs = [k for k in self.every if k and operands[k].itemsize]
        # The inputs that are not broadcast, and so come from memory and not from the cache.
        self.streams = [k for k in self.inputs if all(self.varies(k, [dim]) for dim in self.dims)]
        self.itemsize = max(operand.itemsize for operand in operands)
        self.has_slots = any(operand.slot for operand in operands)
        self.vector, self.sector = VECTOR // self.itemsize, SECTOR // operands[0].itemsize  # in elements
        self.spans = tuple(layout.reach(self.dims, k) + 1 for k in self.every)
        self.wide = wide or max(self.size, *self.spans) >= INT32_LIMIT  # whether offsets need 64 bits
        self.index = tl.int64 if self.wide else tl.int32

    def others(self, dims: Sequence[Dim]) -> list[Dim]:
        return [dim for dim in self.dims if dim not in dims]

    def order(self, k: int) -> list[Dim]:
        """The dims in which input `k` advances, fastest first."""
        return sorted((dim for dim in self.dims if dim.strides[k]), key=lambda dim: dim.strides[k])

    def varies(self, k: int, dims: Sequence[Dim]) -> bool:
        """Whether an operand's address changes along some dims. If not, it is still along them."""
        slot = self.operands[k].slot
        return any(dim.strides[k] or (slot and dim.strides[slot]) for dim in dims)

    def turned(self) -> tuple[int, ...]:
        """The inputs whose fastest dim is not the output's."""
        first = self.dims[:1]
        return tuple(k for k in self.inputs if self.varies(k, first) and self.order(k)[:1] not in ([], first))

    def aligned(self, k: int, along: Sequence[Dim]) -> int:
        """How many elements of operand `k` can move at once along some dims."""
        return layout.widest_vector(along, self.others(along), k, self.operands[k])

    def width(self, k: int, along: Sequence[Dim], vector: int) -> int:
        """`vector` or 1. An operand has vectors if aligned, and a coordinate if they stay in one dim."""
        whole = self.aligned(k, along) >= vector if self.operands[k].itemsize else along[0].size % vector == 0
        return vector if whole else 1

    def whole(self, operands: Sequence[int], along: Sequence[Dim]) -> int:
        """The longest vector of which these operands' rows are made entirely, unless they are still."""
        each = (self.aligned(k, along) for k in operands if self.varies(k, along))
        return gcd(self.vector, length(along), *each)

    def overhang(self, x: Sequence[Dim]) -> int:
        """How far the sector in which a row of the output ends may reach beyond it."""
        return self.sector - gcd(self.aligned(0, x), length(x))

    def axis(self, dims: Sequence[Dim], ranks: Sequence[int], known: Sequence[int] = ()) -> Axis:
        """`dims` as one axis. The compiler is told which operands among `known` are dense or still."""
        axis = layout.axis(dims, len(self.operands), self.wide, ranks)

        def strides(k: int) -> Any:
            if k in known and not any(dim.strides[k] for dim in dims):
                return (MARK,)
            return (MARK, tl.constexpr(1)) if k in known and is_dense(dims, k) else axis.strides[k]

        return axis._replace(strides=tuple(map(strides, self.every)))

    def grid(
        self,
        tiles: Sequence[tuple[int, ...]],
        inside: Sequence[Dim],
        ranks: Sequence[int],
        early: Sequence[Dim] = (),
    ) -> Axis:
        """The axis from a tile's id to its offset in each operand, and then to where it starts on its axes.

        Each of `tiles` is a count and the steps between starts. Any dim not `inside` them adds programs.
        Those dims come last, unless they are `early`, which puts them straight after the first of `tiles`.
        """
        none, still = (0,) * len(self.operands), (0,) * (len(tiles[0]) - 1)
        dims = [Dim(count, (*none, *steps)) for count, *steps in tiles]
        dims[1:1] = [Dim(size, strides + still) for size, strides in early]
        dims += [Dim(size, strides + still) for size, strides in self.others([*inside, *early])]
        return layout.axis(layout.merge(dims), len(none + still), self.wide, ranks)
