"""eye: ones on the diagonal, zeros elsewhere. It reads nothing, so its speed is that of its stores.

In memory, a matrix with no gaps is one long row with a 1 at every so many elements, whatever its shape.
Only an `out` with gaps needs each element's row and column.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gemsedu.ops.arguments import check_tensors, integer
from gemsedu.ops.dispatch import Op, Result, Run
from gemsedu.ops.dtypes import in_parts, word
from gemsedu.ops.layout import COORDINATE, Operand, dims_of
from gemsedu.ops.tiling import Tiling, for_tile, tiles


@triton.jit
def _zeros_tile(tile, STYLE: tl.constexpr, out_ptr):
    tiles.store(out_ptr, tile, STYLE, tl.zeros((1, 1), tl.int8))


@triton.jit
def eye_kernel(out_ptr, walk, step, ones, STYLE: tl.constexpr, ONE: tl.constexpr):
    for_tile(_zeros_tile, (out_ptr,), walk, STYLE)
    tl.debug_barrier()  # another thread may have stored the 0 that this one is about to replace
    start = tl.program_id(0).to(STYLE.index) * STYLE.columns
    last = tl.minimum((start + STYLE.columns - 1) // step, ones - 1)
    for first in range(start // step + (start % step > 0), last + 1, 128):
        i = first + tl.arange(0, 128)
        tl.store(out_ptr + i * step, ONE, i <= last)


@triton.jit
def _eye_tile(tile, STYLE: tl.constexpr, out_ptr, ONE: tl.constexpr):
    row_minus_column = tiles.offsets(tile, STYLE, 1)
    one = tl.full((), ONE, out_ptr.dtype.element_ty)
    tiles.store(out_ptr, tile, STYLE, tl.where(row_minus_column == 0, one, 0))


@triton.jit
def strided_eye_kernel(out_ptr, walk, STYLE: tl.constexpr, ONE: tl.constexpr):
    for_tile(_eye_tile, (out_ptr, ONE), walk, STYLE)


class Eye(Op):
    name = "eye"

    def rule(self, inputs: Sequence[Tensor], params: None, out: Any) -> Result:
        return Result(out.shape, out.stride(), out.dtype)

    def prepare(
        self, out: Tensor, inputs: Sequence[Tensor], params: None, address: int, alignment: int
    ) -> Run:
        dtype = word(out.dtype)
        parts = out.element_size() // dtype.itemsize
        shape, strides, operand = (
            (*out.shape, parts),
            in_parts(out.stride(), parts),
            Operand(dtype.itemsize, address),
        )
        one = torch.ones(1, dtype=out.dtype, device="cpu").view(dtype).tolist()[0]  # its bits
        if address == 0 and (out.is_contiguous() or out.T.is_contiguous()):
            step = sum(strides[:2]) if min(out.shape) > 1 else 1
            return Tiling(dims_of(shape, strides), [operand]).launch(
                eye_kernel, [dtype], (step, min(out.shape)), (one,)
            )
        # Row minus column is linear in the coordinates, so it can be found like an offset.
        dims = dims_of(shape, strides, in_parts((1, -1), parts))
        return Tiling(dims, [operand, COORDINATE]).launch(strided_eye_kernel, [dtype], (), (one,))


_EYE = Eye()
_SQUARE: Any = object()


def eye(
    n: int,
    m: int = _SQUARE,
    *,
    out: Tensor | None = None,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: torch.device | str | int | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal, like `torch.eye`."""
    n = integer("eye", "n", n)
    m = n if m is _SQUARE else integer("eye", "m", m)
    if n < 0 or m < 0:
        name, size = ("n", n) if n < 0 else ("m", m)
        raise RuntimeError(f"{name} must be greater or equal to 0, got {size}")
    if out is None:
        out = torch.empty(n, m, dtype=dtype, layout=layout, device=device, pin_memory=pin_memory)
    else:
        _fit(out, n, m, dtype, device)
    _EYE((), None, out)
    return out.requires_grad_() if requires_grad else out


def _fit(out: Tensor, n: int, m: int, dtype: torch.dtype | None, device: Any) -> None:
    """Unlike the other ops, eye resizes `out` without a warning."""
    if not isinstance(out, Tensor):
        check_tensors("eye", [out])
    if dtype is not None and dtype != out.dtype:
        raise RuntimeError(f"dtype {dtype} does not match dtype of out parameter ({out.dtype})")
    if device is not None and torch.device(device).type != out.device.type:
        raise RuntimeError(f"device {device} does not match device of out parameter ({out.device})")
    if out.shape != (n, m):
        out.resize_(n, m)
