"""permute_copy: a fresh contiguous tensor with the input's dims in another order.

Permuting the strides is free, and what is left is a copy between two layouts. Its speed is all in the choice
of tiles, which must be long in the input's fastest dim and in the output's: see `tiling`.
"""

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

from gemsedu.ops.arguments import integer, sequence, wrap_dim
from gemsedu.ops.dispatch import Op, Result, Run
from gemsedu.ops.dtypes import in_parts, word
from gemsedu.ops.layout import Operand, dense_strides, dims_of
from gemsedu.ops.tiling import Tiling, for_tile, tiles


@triton.jit
def _copy_tile(tile, STYLE: tl.constexpr, out_ptr, x_ptr):
    tiles.copy(out_ptr, x_ptr, tile, STYLE, 1)


@triton.jit
def permute_copy_kernel(out_ptr, x_ptr, walk, STYLE: tl.constexpr):
    for_tile(_copy_tile, (out_ptr, x_ptr), walk, STYLE)


class PermuteCopy(Op):
    name = "permute_copy"
    buffered = True

    def rule(self, inputs: Sequence[Tensor], dims: tuple[int, ...], out: Tensor | None) -> Result:
        (x,) = inputs
        if len(dims) != x.ndim:
            raise RuntimeError(f"permute_copy(): the input has {x.ndim} dims, but {len(dims)} were given")
        seen = set()
        for dim in dims:
            if wrap_dim(dim, x.ndim) in seen:
                raise RuntimeError("permute_copy(): duplicate dims are not allowed.")
            seen.add(dim % x.ndim)
        if out is not None and out.dtype != x.dtype:
            raise RuntimeError(f"Expected out tensor to have dtype {x.dtype}, but got {out.dtype} instead")
        shape = tuple(x.shape[dim] for dim in dims)
        return Result(shape, dense_strides(shape), x.dtype)

    def prepare(
        self, out: Tensor, inputs: Sequence[Tensor], dims: tuple[int, ...], address: int, alignment: int
    ) -> Run:
        dtype = word(out.dtype)
        parts = out.element_size() // dtype.itemsize
        permuted = [inputs[0].stride(dim) for dim in dims]
        layout = dims_of((*out.shape, parts), in_parts(out.stride(), parts), in_parts(permuted, parts))
        operands = [Operand(dtype.itemsize, address), Operand(dtype.itemsize, alignment)]
        return Tiling(layout, operands, copies=True).launch(permute_copy_kernel, [dtype, dtype])

    def gradients(self, grad: Tensor, saved: tuple, shapes: list, dims: tuple[int, ...]) -> tuple[Tensor]:
        return (grad.movedim(tuple(range(len(dims))), dims),)

    def tangent(self, tangents: Sequence[Tensor], saved: tuple, dims: tuple[int, ...]) -> Tensor:
        return permute_copy(tangents[0], dims)


_PERMUTE_COPY = PermuteCopy()


def permute_copy(input: Tensor, dims: Sequence[int], *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of `input.permute(dims)`, like `torch.permute_copy`."""
    dims = tuple([integer("permute_copy", "dims", dim) for dim in sequence("permute_copy", "dims", dims)])
    return _PERMUTE_COPY((input,), dims, out)
