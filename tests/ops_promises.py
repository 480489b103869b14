"""Makes the simulator check what the ops promise the compiler about alignment and about shared memory.

A GPU faults, or moves the wrong elements, when such a promise is false. The simulator would not notice.
"""

import triton
import triton.language as tl

from gemsedu.ops import tiling
from gemsedu.ops.tiling import tiles
from gemsedu.ops.tiling.tiles import copy, request, store, turn
from gemsedu.runtime.launch import Launch


@triton.jit
def assert_vectors(ptr, tile, STYLE: tl.constexpr, OPERAND: tl.constexpr, only):
    WIDTH: tl.constexpr = STYLE.widths[OPERAND]
    if WIDTH > 1 and tile.in_vectors:
        size: tl.constexpr = ptr.dtype.element_ty.primitive_bitwidth // 8
        mask = tile.source.in_rows if STYLE.staged[OPERAND] else tile.mask
        ptrs, mask = tl.broadcast(ptr + tiles.offsets(tile, STYLE, OPERAND), mask & only)
        address = tl.where(mask, ptrs.to(tl.int64), -1)
        if STYLE.across[OPERAND]:
            address = tl.trans(address)
        vectors = tl.reshape(address, (address.numel // WIDTH, WIDTH))
        first = tl.min(vectors, 1)[:, None]
        whole = (first % (WIDTH * size) == 0) & (vectors == first + size * tl.arange(0, WIDTH)[None, :])
        tl.device_assert(whole | (vectors == -1), "not an aligned vector")


@triton.jit
def checked_request(ptr, tile, STYLE: tl.constexpr, OPERAND: tl.constexpr, only=True):
    assert_vectors(ptr, tile, STYLE, OPERAND, only)
    return request(ptr, tile, STYLE, OPERAND, only)


@triton.jit
def checked_turn(values, tile, STYLE: tl.constexpr, OPERAND: tl.constexpr):
    if STYLE.staged[OPERAND] and tile.in_vectors:
        tl.device_assert((tile.places >= 0) & (tile.places < tile.places.numel), "not in the source tile")
    return turn(values, tile, STYLE, OPERAND)


@triton.jit
def checked_store(ptr, tile, STYLE: tl.constexpr, values):
    assert_vectors(ptr, tile, STYLE, 0, True)
    store(ptr, tile, STYLE, values)


@triton.jit
def checked_copy(out_ptr, ptr, tile, STYLE: tl.constexpr, OPERAND: tl.constexpr):
    if STYLE.kind == "word box" and tile.in_vectors:
        assert_vectors(out_ptr, tile, STYLE, 0, True)
        tl.device_assert((tile.places[0] >= 0) & (tile.places[0] < 4 * STYLE.rows), "not in the source tile")
    copy(out_ptr, ptr, tile, STYLE, OPERAND)


def check_promises(monkeypatch):
    def with_asserts(*args, **options):
        # num_stages changes nothing here, but keeps these kernels apart from the real ones in the cache.
        return Launch(*args, **options | {"debug": True, "num_stages": 1})

    monkeypatch.setattr(tiles, "copy", checked_copy)
    monkeypatch.setattr(tiles, "request", checked_request)
    monkeypatch.setattr(tiles, "turn", checked_turn)
    monkeypatch.setattr(tiles, "store", checked_store)
    monkeypatch.setattr(tiling, "Launch", with_asserts)
