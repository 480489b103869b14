"""Works out how a box's threads meet in shared memory, and picks the pitch at which they do so least.

Shared memory has 32 banks, each of which gives one word a turn. A warp waits for its busiest bank.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gemsedu.ops.layout import Dim, length
from gemsedu.ops.tiling.box_plans import Box
from gemsedu.ops.tiling.word_box_plans import WordBox
from gemsedu.ops.tiling.word_boxes import STEPS
from gemsedu.runtime.hardware import WARP

BANKS = 32
TRIED = 8  # pitches
LANES = np.arange(6 * WARP).reshape(-1, WARP)  # a few warps stand for all


def spread(box: Box) -> tuple[Box, float]:
    """`box` at its best pitch, and how many turns a warp then takes for one gather, in the mean."""
    if not box.source_x:
        return box, 0
    if isinstance(box, WordBox):
        return box, float(_turns(_words(box)))
    rows = box.source_size()[1]
    most = (box.effort.capacity - (box.effort.unit - 1) * bool(box.lead)) // rows
    pitches = range(box.pitch, max(most, box.pitch) + 1, box.pitches().step)[: TRIED if box.source_y else 1]
    along, down = _places(box)
    turns = _turns((along + down * np.reshape(pitches, (-1, 1, 1))) * box.p.itemsize // 4)
    return replace(box, pitch=pitches[turns.argmin()]), turns.min()


def _turns(words: np.ndarray) -> np.ndarray:
    """From `words[..., warp, lane]`. Lanes that want the same word get it in one turn."""
    words = np.sort(words)
    banks = np.where(np.diff(words, prepend=words[..., :1] - 1) != 0, words % BANKS, -1)
    return (banks[..., None] == np.arange(BANKS)).sum(-2).max(-1).mean(-1)


def _offsets(index: np.ndarray, dims: Sequence[Dim], strides: Sequence[int]) -> np.ndarray:
    total = 0 * index
    for dim, stride in zip(dims, strides, strict=True):
        index, coordinate = divmod(index, dim.size)
        total += coordinate * stride
    return total


def _column(box: Box, row: np.ndarray) -> np.ndarray:
    """Where each lane's vector starts, once its row has slid back."""
    skew = _offsets(row, box.y, [dim.strides[0] for dim in box.y]) & box.slide
    return LANES % box.vectors * box.effort.vector - skew + box.back


def _words(box: WordBox) -> np.ndarray:
    """The word of the source tile from which each lane gathers, as in `word_boxes`."""
    part, block = divmod(LANES // box.vectors, box.pitch)
    element, blocks = part * STEPS.value, box.effort.capacity // box.p.vector // box.pack
    column = _column(box, block * box.p.vector + element)
    return element * blocks + block + column // box.pack * box.pitch


def _places(box: Box) -> list[np.ndarray]:
    """The column and the row of the source tile from which each lane gathers."""
    row = LANES // box.vectors % box.rows
    column, places = _column(box, row), []
    for axis in (box.source_x, box.source_y):
        strides = {dim: length(axis[:i]) for i, dim in enumerate(axis)}
        x, y = ([strides.get(dim, 0) for dim in dims] for dims in (box.x, box.y))
        places.append(_offsets(column, box.x, x) + _offsets(row, box.y, y))
    return places
