"""take: the elements at the given positions, counting through the input as if it were flat.

A strided input is read where it lies: each position is split into coordinates, like any other index.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from gemsedu.ops.dispatch import Op, Result, Run
from gemsedu.ops.dtypes import in_parts, word
from gemsedu.ops.layout import COORDINATE, Operand, axis, dense_strides, dims_of, merge, reach
from gemsedu.ops.tiling import Tiling, for_tile, tiles
from gemsedu.ops.tiling.indexing import offset
from gemsedu.runtime.errors import DeviceAssertion


@triton.jit
def _take_tile(tile, STYLE: tl.constexpr, out_ptr, x_ptr, index_ptr, source):
    index = tiles.turn(tiles.load(index_ptr, tile, STYLE, 1), tile, STYLE, 1)
    index = tl.where(tile.mask, index, 0)
    index = tl.where(index < 0, index + source.length, index)
    valid = (index >= 0) & (index < source.length)
    tl.device_assert(valid, "take(): index out of range")
    offsets = offset(index.to(STYLE.index), source, 0)
    if len(STYLE.widths) > 2:
        offsets += tiles.offsets(tile, STYLE, 2)  # which half of a complex128
    tiles.store(out_ptr, tile, STYLE, tl.load(tiles.pointers(x_ptr, offsets, 1), tile.mask & valid, other=0))


@triton.jit
def take_kernel(out_ptr, x_ptr, index_ptr, walk, source, STYLE: tl.constexpr):
    for_tile(_take_tile, (out_ptr, x_ptr, index_ptr, source), walk, STYLE)


class Take(Op):
    name = "take"
    saved = slice(1, 2)

    def rule(self, inputs: Sequence[Tensor], params: None, out: Tensor | None) -> Result:
        x, index = inputs
        if index.dtype != torch.int64:
            raise RuntimeError(f"take(): Expected a long tensor for index, but got {index.dtype}")
        if out is not None and out.dtype != x.dtype:
            raise RuntimeError(
                f"take(): self and out expected to have the same dtype, but got {x.dtype} and {out.dtype}"
            )
        if index.numel() and not x.numel():
            raise IndexError("take(): tried to take from an empty tensor")
        return Result(index.shape, dense_strides(index.shape), x.dtype)

    def prepare(
        self, out: Tensor, inputs: Sequence[Tensor], params: None, address: int, alignment: int
    ) -> Run:
        x, index = inputs
        dtype, count = word(x.dtype), x.numel()
        parts = x.element_size() // dtype.itemsize
        strides = [in_parts(out.stride(), parts), (*index.stride(), 0), in_parts((0,) * out.ndim, parts)]
        operands = [Operand(dtype.itemsize, address), Operand(8, alignment), COORDINATE]
        source = merge(dims_of(x.shape, [stride * parts for stride in x.stride()]))
        dims = dims_of((*out.shape, parts), *strides[: parts + 1])
        tiling = Tiling(dims, operands[: parts + 1], wide=max(count, reach(source, 0) + 1) >= 2**31)
        numbers = (axis(source, 1, tiling.wide, ranks=(1, 2, 6)),)
        # Only a debug build keeps its asserts.
        launch = tiling.launch(take_kernel, [dtype, dtype, torch.int64], numbers, debug=True)

        def run(tensors: Sequence[Tensor], addresses: Sequence[int]) -> None:
            try:
                launch(tensors, addresses)
            except DeviceAssertion:
                raise IndexError(
                    f"take(): an index is out of range for a tensor of {count} elements"
                ) from None

        return run

    def gradients(self, grad: Tensor, saved: Sequence[Tensor], shapes: list, params: None) -> tuple:
        return grad.new_zeros(shapes[0]).put(saved[0], grad, accumulate=True), None

    def tangent(self, tangents: Sequence[Tensor], saved: Sequence[Tensor], params: None) -> Tensor:
        return take(tangents[0], saved[0])


_TAKE = Take()


def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements of `input` at the flat positions `index`, like `torch.take`."""
    return _TAKE((input, index), None, out)
