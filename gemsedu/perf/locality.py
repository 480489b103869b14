"""How much memory a tensor covers, and how soon a kernel comes back to the same part of it."""

import math

import numpy as np

from gemsedu.runtime.recording import Access, Launch, View

BURST = 64  # bytes that main memory moves at a time


def footprint(view: View, unit: int = BURST) -> float:
    """The bytes that a tensor covers, if memory comes in pieces of `unit` bytes."""
    run, runs = view.dtype.itemsize, 1
    for stride, size in _dims(view):
        gap = stride * view.dtype.itemsize - run
        run, runs = (run + (size - 1) * (run + gap), runs) if gap < unit and runs == 1 else (run, runs * size)
    return runs * (run + unit - view.dtype.itemsize if runs > 1 and unit > 1 else run) if view.numel else 0


def _dims(view: View) -> list[tuple[int, int]]:
    """Strides and sizes, the fastest first."""
    return sorted(
        (stride, size) for stride, size in zip(view.strides, view.shape, strict=True) if stride and size > 1
    )


def programs_apart(launch: Launch, accesses: list[Access]) -> float:
    """How many programs run between two that touch neighbouring elements. Infinite if there is no pattern.

    In a permutation the program is a linear function of the element's coordinates, and this is its slope.
    """
    buffer = max(accesses, key=lambda access: len(access.lane)).buffer[0]
    view = launch.buffers[buffer].view
    accesses = [access for access in accesses if buffer in access.buffer[:1]]
    step = sum(len(access.lane) for access in accesses) // 8192 | 1
    address = np.concatenate([access.address[::step] for access in accesses])
    program = np.concatenate([access.program[::step] for access in accesses]).astype(float)
    rest, coordinates = (address - view.address) // view.dtype.itemsize, []
    for stride, _ in reversed(_dims(view)):
        coordinate, rest = np.divmod(rest, stride)
        coordinates.append(coordinate)
    table = np.stack([program, *coordinates], axis=1)
    # In a grid-stride loop the pattern holds only within a round.
    rounds = np.split(table, np.cumsum([len(access.lane[::step]) for access in accesses])[:-1])
    if launch.sampled and program.any():  # the first program is always sampled, and may have a job of its own
        table, rounds = table[program > 0], [part[part[:, 0] > 0] for part in rounds]
    within_rounds = np.concatenate([part - part.mean(axis=0) for part in rounds if len(part)])
    return min(_last_slope(table - table.mean(axis=0)), _last_slope(within_rounds))


def _last_slope(table: np.ndarray) -> float:
    """Of the first column against the last, if a plane through all the columns fits well."""
    target, inputs = table[:, 0], table[:, 1:]
    if not inputs.size:
        return math.inf
    slopes = np.linalg.lstsq(inputs, target)[0]
    return abs(slopes[-1]) if np.std(inputs @ slopes - target) < 0.1 * np.std(target) else math.inf
