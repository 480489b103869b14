"""stack: join tensors of one shape along a new dim.

One kernel walks the output. An element's place along the new dim is its slot, and the slot says which address
to read from. A few addresses travel as arguments. Many are first put in a table.

Inputs with the same dtype and strides are of one kind. Each kind is an operand with a load of its own, and
the top bits of an address say which kind it is.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from gemsedu.ops.address_table import address_table
from gemsedu.ops.arguments import integer, sequence, wrap_dim
from gemsedu.ops.dispatch import Op, Result, Run
from gemsedu.ops.dtypes import TRITON_TYPES, in_parts, number, word
from gemsedu.ops.layout import COORDINATE, Operand, dense_strides, dims_of
from gemsedu.ops.tiling import Tiling, cuts, for_tile, tile_id, tiles
from gemsedu.ops.tiling.indexing import offset
from gemsedu.ops.tiling.problem import MIXED_SLOTS, UNMIXED_SLOTS

MAX_KINDS = 4  # in one launch
KIND_SHIFT = tl.constexpr(60)


class Kind(NamedTuple):
    dtype: torch.dtype
    strides: tuple[int, ...]


@triton.jit
def _address_of(slot, addresses, count, STYLE: tl.constexpr):
    if not isinstance(addresses, tl.tuple):
        slot = tl.minimum(tl.maximum(slot, 0), count - 1)  # masked-off lanes may have any slot
        address = tl.load(tiles.pointers(addresses, slot, 1, STYLE.across[2]))
    else:
        address = tl.full(slot.shape, addresses[0], tl.int64)
        for i in tl.static_range(1, len(addresses)):  # a tuple cannot be indexed at run time
            address = tl.where(slot == i, addresses[i], address)
    return address


@triton.jit
def _only_address(slot, addresses):
    """The same for a program that has one slot, and so can jump to the right 8."""
    address = addresses[0]
    for group in tl.static_range(len(addresses) // 8):
        if len(addresses) == 8 or slot // 8 == group:
            for i in tl.static_range(8 * group, 8 * group + 8):
                address = tl.where(slot == i, addresses[i], address)
    return address


@triton.jit
def _stack_tile(
    tile, STYLE: tl.constexpr, out_ptr, addresses, count, DTYPES: tl.constexpr, REAL: tl.constexpr
):
    address = _address_of(tiles.offsets(tile, STYLE, 1), addresses, count, STYLE)
    if len(DTYPES) == 1 and not REAL[0]:
        tiles.copy(out_ptr, address.to(tl.pointer_type(DTYPES[0])), tile, STYLE, 2)
    else:
        masks, loads = (), ()
        for kind in tl.static_range(len(DTYPES)):
            mine = (address >> KIND_SHIFT) == kind
            if REAL[kind]:  # a real input leaves the imaginary parts of a complex output at 0
                mine = mine & (tiles.offsets(tile, STYLE, 2 + len(DTYPES)) == 0)
            ptrs = (address - (kind << KIND_SHIFT)).to(tl.pointer_type(DTYPES[kind]))
            masks += (mine,)  # type: ignore[assignment]
            loads += (tiles.request(ptrs, tile, STYLE, 2 + kind, mine),)  # type: ignore[assignment]
        if tiles.fence(STYLE.fenced and tile.in_vectors):
            values = tl.zeros((1, 1), out_ptr.dtype.element_ty)
            for i in tl.static_range(len(DTYPES)):
                own = tiles.cast(tiles.receive(loads[i], DTYPES[i]), values.dtype)
                values = tl.where(masks[i], own, values)
            tiles.store(out_ptr, tile, STYLE, tiles.turn(values, tile, STYLE, 2))


@triton.jit
def stack_kernel(
    out_ptr,
    addresses,
    walk,
    first,
    count,
    STYLE: tl.constexpr,
    DTYPES: tl.constexpr,
    REAL: tl.constexpr,
    ONE_SLOT: tl.constexpr,
):
    if ONE_SLOT:
        addresses = (_only_address(offset(tile_id(walk, STYLE), walk.grid, 1), addresses),)
    for_tile(_stack_tile, (out_ptr + first, addresses, count, DTYPES, REAL), walk, STYLE)


class Piece:
    """The launches that fill some consecutive slots of the output. Most calls need only one piece."""

    def __init__(
        self, out: Tensor, dim: int, start: int, kinds: list[Kind], address: int, alignment: int
    ) -> None:
        distinct = list(dict.fromkeys(kinds))
        seen_as = word if all(kind.dtype == out.dtype for kind in distinct) else number
        out_dtype, dtypes = seen_as(out.dtype), [seen_as(kind.dtype) for kind in distinct]
        parts = out.element_size() // out_dtype.itemsize  # 2 where a complex number is seen as a pair
        first = start * out.stride(dim) * parts

        # The operands: the output, the slot, each kind, and if need be which part of a complex number.
        shape = (*out.shape[:dim], len(kinds), *out.shape[dim + 1 :], parts)
        strides = [in_parts(out.stride(), parts), tuple(int(d == dim) for d in range(len(shape)))]
        operands = [Operand(out_dtype.itemsize, address + first * out_dtype.itemsize), COORDINATE]
        for kind, dtype in zip(distinct, dtypes, strict=True):
            own = (*kind.strides[:dim], 0, *kind.strides[dim:])
            strides.append(in_parts(own, kind.dtype.itemsize // dtype.itemsize))
            operands.append(Operand(dtype.itemsize, alignment, slot=1))
        real = tuple(parts == 2 and not kind.dtype.is_complex for kind in distinct)
        if any(real):
            strides.append(in_parts((0,) * out.ndim, parts))
            operands.append(COORDINATE)
        copies = dtypes == [out_dtype] and not any(real)
        tiling = Tiling(dims_of(shape, *strides), operands, first >= 2**31, copies)

        one_slot = len(kinds) > 1 and not any(dim.strides[1] for dim in (*tiling.cut.x, *tiling.cut.y))
        batches = _batches(tiling, one_slot, len(distinct))
        self.batch = next((batch for batch in batches if batch >= len(kinds)), 0)  # 0 stands for a table
        self.inputs, self.padding = slice(1 + start, 1 + start + len(kinds)), (0,) * (self.batch - len(kinds))
        self.tags = [distinct.index(kind) << KIND_SHIFT.value for kind in kinds] if distinct[1:] else []
        pointers = [out_dtype] if self.batch else [out_dtype, torch.int64]
        constants = (tuple(TRITON_TYPES[dtype] for dtype in dtypes), real, one_slot and self.batch > 0)
        self.launch = tiling.launch(stack_kernel, pointers, (first, len(kinds)), constants)

    def __call__(self, tensors: Sequence[Tensor], addresses: Sequence[int]) -> None:
        sources = addresses[self.inputs]
        entries = (*(map(add, sources, self.tags) if self.tags else sources), *self.padding)
        if self.batch:
            return self.launch(tensors, (addresses[0], entries))
        table = address_table(entries, tensors[0].device)
        self.launch((tensors[0], table, *tensors[1:]), (addresses[0], table.data_ptr()))


def _batches(tiling: Tiling, one_slot: bool, kinds: int) -> tuple[int, ...]:
    """How many addresses the kernel may take as arguments. A lane takes a step for each to pick its own."""
    if one_slot:
        return (8, UNMIXED_SLOTS)
    if tiling.size < cuts.LARGE:
        return (8, 64)
    return (MIXED_SLOTS if kinds == 1 else MIXED_SLOTS // 2,)  # each kind's load needs the steps again


def _stretches(kinds: list[Kind], most: int) -> Iterator[slice]:
    """Cut the list of inputs wherever one launch would get too many kinds."""
    start, seen = 0, set()
    for i, kind in enumerate(kinds):
        seen.add(kind)
        if len(seen) > most:
            yield slice(start, i)
            start, seen = i, {kind}
    yield slice(start, len(kinds))


class Stack(Op):
    name = "stack"

    def rule(self, inputs: Sequence[Tensor], dim: int, out: Tensor | None) -> Result:
        sizes = inputs[0].shape
        dim = wrap_dim(dim, len(sizes) + 1)
        for i, tensor in enumerate(inputs):
            if tensor.shape != sizes:
                raise RuntimeError(
                    f"stack expects each tensor to be equal size, but got {list(sizes)} at entry 0 "
                    f"and {list(tensor.shape)} at entry {i}"
                )
        dtype = reduce(torch.promote_types, dict.fromkeys(tensor.dtype for tensor in inputs))
        if out is not None and not torch.can_cast(dtype, out.dtype):
            raise TypeError(f"stack(): input types can't be cast to the desired output type {out.dtype}")
        shape = (*sizes[:dim], len(inputs), *sizes[dim:])
        return Result(shape, dense_strides(shape), dtype)

    def prepare(self, out: Tensor, inputs: Sequence[Tensor], dim: int, address: int, alignment: int) -> Run:
        kinds = [Kind(tensor.dtype, tensor.stride()) for tensor in inputs]
        # Large inputs with different strides get tiles and launches of their own, unless they interleave.
        apart = (
            len({kind.strides for kind in kinds}) > 1
            and inputs[0].numel() >= 4 * cuts.LARGE
            and out.stride(dim) >= 1024
        )
        stretches = _stretches(kinds, 1 if apart else MAX_KINDS)
        pieces = [Piece(out, dim % out.ndim, s.start, kinds[s], address, alignment) for s in stretches]

        def run(tensors: Sequence[Tensor], addresses: Sequence[int]) -> None:
            for piece in pieces:
                piece(tensors, addresses)

        return run if pieces[1:] else pieces[0]

    def gradients(self, grad: Tensor, saved: tuple, shapes: list, dim: int) -> Sequence[Tensor]:
        return grad.unbind(dim)

    def tangent(self, tangents: Sequence[Tensor], saved: tuple, dim: int) -> Tensor:
        return stack(tangents, dim)


_STACK = Stack()


def stack(
    tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None, axis: int | None = None
) -> Tensor:
    """`tensors` joined along a new dim, like `torch.stack`. As there, `axis` is another name for `dim`."""
    tensors = sequence("stack", "tensors", tensors)
    dim = integer("stack", "dim", dim if axis is None else axis)
    if not tensors:
        raise RuntimeError("stack expects a non-empty TensorList")
    return _STACK(tensors, dim, out)
