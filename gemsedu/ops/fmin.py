"""fmin: the smaller of two numbers, and NaN only if both are.

Broadcasting is a stride of 0 and promotion is a cast in registers, so neither costs a pass over memory.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from gemsedu.ops.dispatch import Op, Result, Run
from gemsedu.ops.dtypes import TRITON_TYPES, number
from gemsedu.ops.layout import Operand, dense_strides, dims_of
from gemsedu.ops.tiling import Tiling, for_tile, tiles

# torch changed these two rules, and fmin follows the torch that is installed.
SPLITS_TIES = torch.__version__ >= "2.14"  # equal inputs share the gradient
COMPLEX_ERROR = TypeError if torch.__version__ >= "2.15" else RuntimeError


@triton.jit
def _fmin_tile(tile, STYLE: tl.constexpr, out_ptr, a_ptr, b_ptr, DTYPE: tl.constexpr):
    # Triton computes in the thread layout of the later load, which should be the one that suits the store.
    if STYLE.across[2]:
        b, a = tiles.load(b_ptr, tile, STYLE, 2), tiles.load(a_ptr, tile, STYLE, 1)
    else:
        a, b = tiles.load(a_ptr, tile, STYLE, 1), tiles.load(b_ptr, tile, STYLE, 2)
    a, b = tiles.turn(a, tile, STYLE, 1), tiles.turn(b, tile, STYLE, 2)
    a, b = tiles.cast(a, DTYPE), tiles.cast(b, DTYPE)
    if DTYPE.primitive_bitwidth == 8:
        # Bytes are compared fastest as int32. Adding a 0 that the compiler cannot see keeps them that wide.
        a = a.to(tl.int32) + tl.program_id(1)
    # By default tl.minimum ignores a NaN, which is just fmin's rule.
    tiles.store(out_ptr, tile, STYLE, tl.minimum(a, b))


@triton.jit
def fmin_kernel(out_ptr, a_ptr, b_ptr, walk, STYLE: tl.constexpr, DTYPE: tl.constexpr):
    for_tile(_fmin_tile, (out_ptr, a_ptr, b_ptr, DTYPE), walk, STYLE)


def _broadcast_shape(a: Tensor, b: Tensor) -> tuple[int, ...]:
    rank = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (rank - t.ndim) + tuple(t.shape) for t in (a, b)), strict=True))
    for dim, (i, j) in reversed(list(enumerate(pairs))):
        if i != j and 1 not in (i, j):
            raise RuntimeError(
                f"The size of tensor a ({i}) must match the size of tensor b ({j}) "
                f"at non-singleton dimension {dim}"
            )
    return tuple(j if i == 1 else i for i, j in pairs)


def _broadcast_strides(tensor: Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    lead = len(shape) - tensor.ndim
    own = zip(tensor.shape, tensor.stride(), shape[lead:], strict=True)
    return (0,) * lead + tuple(stride if size == full else 0 for size, stride, full in own)


def _winners(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Where the result is `a`, and where it counts as `b` too."""
    return (a <= b) | b.isnan(), (a == b) & SPLITS_TIES


class Fmin(Op):
    name = "fmin"
    saved = slice(2)
    in_place = True

    def rule(self, inputs: Sequence[Tensor], params: None, out: Tensor | None) -> Result:
        a, b = inputs
        if a.is_complex() or b.is_complex():
            raise COMPLEX_ERROR("fmin not implemented for complex tensors.")
        shape, dtype = _broadcast_shape(a, b), torch.result_type(a, b)
        number(dtype)
        if out is not None and not torch.can_cast(dtype, out.dtype):
            raise RuntimeError(f"result type {dtype} can't be cast to the desired output type {out.dtype}")
        return Result(shape, dense_strides(shape, *(_broadcast_strides(t, shape) for t in inputs)), dtype)

    def device(self, inputs: Sequence[Tensor], out: Tensor | None) -> torch.device:
        """A 0-d CPU tensor may meet a tensor on any device."""
        return super().device([t for t in inputs if t.ndim or not t.is_cpu] or inputs, out)

    def writes(self, dtype: torch.dtype) -> bool:
        return dtype in TRITON_TYPES

    def prepare(
        self, out: Tensor, inputs: Sequence[Tensor], params: None, address: int, alignment: int
    ) -> Run:
        dims = dims_of(out.shape, out.stride(), *(_broadcast_strides(t, out.shape) for t in inputs))
        operands = [
            Operand(out.element_size(), address),
            *(Operand(t.element_size(), alignment) for t in inputs),
        ]
        dtypes = [number(t.dtype) for t in (out, *inputs)]
        return Tiling(dims, operands).launch(
            fmin_kernel, dtypes, (), (TRITON_TYPES[torch.result_type(*inputs)],)
        )

    def gradients(
        self, grad: Tensor, saved: Sequence[Tensor], shapes: list, params: None
    ) -> Sequence[Tensor]:
        first, both = _winners(*saved)
        grad = torch.where(both, grad / 2, grad)
        return grad.masked_fill(~first, 0), grad.masked_fill(first & ~both, 0)

    def tangent(self, tangents: Sequence[Tensor], saved: Sequence[Tensor], params: None) -> Tensor:
        (first, both), (a, b) = _winners(*saved), tangents
        return torch.where(both, (a + b) / 2, torch.where(first, a, b))


_FMIN = Fmin()


def fmin(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elementwise minimum that ignores NaN, like `torch.fmin`."""
    return _FMIN((input, other), None, out)
