"""Reads from a compiled kernel how the GPU will carry out its loads, stores and arithmetic."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemsedu.runtime.compiler import Specialisation
from gemsedu.runtime.hardware import WARP
from gemsedu.runtime.recording import Access

_KINDS = {
    "tt.load": "load", "ttg.async_copy_global_to_local": "load", "tt.store": "store",
    "tt.atomic_rmw": "atomic", "tt.atomic_cas": "atomic",
    "ld": "load", "cp": "load", "st": "store", "atom": "atomic", "red": "atomic",
}  # fmt: skip
_FREE = ("mov.", "ld.param", "cvta.", "ret")  # the assembler makes nearly all of these vanish


@dataclass(frozen=True)
class Layout:
    """How Triton deals out a block's lanes to threads. Each tuple has an entry per axis of the block."""

    per_thread: tuple[int, ...]
    threads: tuple[int, ...]  # of one warp
    fastest: int  # the axis along which a thread's lanes may make a vector

    @property
    def run(self) -> int:
        """The neighbouring lanes that one thread holds: the longest vector that it could have."""
        return self.per_thread[self.fastest] if self.per_thread else 1

    def requests(self, shape: tuple[int, ...], vector: int) -> np.ndarray:
        """For each lane, the request that carries it. A request is one instruction run by one warp."""
        ids = np.zeros((), np.int64)
        for axis, (size, own, threads) in enumerate(zip(shape, self.per_thread, self.threads, strict=True)):
            index = np.arange(size)
            along = index // (own * threads) * own + index % own // (vector if axis == self.fastest else 1)
            ids = ids[..., None] * size + along
        return np.unique(ids.ravel(), return_inverse=True)[1]

    def vectors(self, shape: tuple[int, ...], vector: int) -> np.ndarray:
        """For each lane, the first lane of its vector."""
        lanes, step = np.arange(math.prod(shape)), math.prod(shape[self.fastest + 1 :])
        return lanes - lanes // step % vector * step


class MachineCode:
    def __init__(self, kernel: Specialisation) -> None:
        self.kernel = kernel
        self.instructions = 0  # that one thread has in its code, whether it runs them or not
        self.transfers = 0  # those of them that load or store
        # By line and bits. A `//` and its `%` make one, and a constant divisor makes none.
        self.divisions: Counter[tuple[int, int]] = Counter()
        self._widths: dict[tuple[int, str], set[tuple[int, bool]]] = defaultdict(set)
        for line, instruction in _instructions(kernel.ptx):
            self._note(line, instruction)
        # Each 64-bit division comes with a 32-bit one, as a short cut for small numbers.
        self.divisions -= Counter({(line, 32): n for (line, bits), n in self.divisions.items() if bits == 64})

    def _note(self, line: int, instruction: str) -> None:
        masked = instruction.startswith("@")
        name = instruction.split()[masked]
        self.instructions += not name.startswith(_FREE)
        if division := re.match(r"(?:div|rem)\.[su](\d+)", name):
            self.divisions[line, int(division[1])] += 1
        if ".global" in name and (kind := _KINDS.get(name.partition(".")[0])):
            self.transfers += 1
            self._widths[line, kind].add((_width(name, instruction), masked))

    def choices(self, access: Access) -> list[tuple[Layout, int]]:
        """Each layout and vector length that this access may have. None if the compiler dropped it.

        A line has several when it holds several loads, or lies in a helper that is called several times.
        """
        line, shape = access.line.number if access.line else 0, access.shape
        widths = self._widths[line, access.kind]
        if not widths and access.kind == "load" and any(line for line, _ in self._widths):
            return []
        alike = {width for width, masked in widths if masked == access.has_mask} or {w for w, _ in widths}
        vectors = sorted({max(width // access.itemsize, 1) for width in alike}, reverse=True)
        layouts = self._layouts[line, access.kind, shape] or [_plain(shape, max(vectors, default=1))]
        return [
            (layout, vector)
            for layout in layouts
            for vector in [v for v in vectors if v <= layout.run] or [1]
        ]

    @cached_property
    def _layouts(self) -> dict[tuple[int, str, tuple[int, ...]], list[Layout]]:
        text = self.kernel.compiled.asm["ttgir"]
        aliases = dict(re.findall(r"^(#\w+) = (.*)$", text, re.MULTILINE))
        pattern = r"(ttg?\.\w+) [^\n]*?tensor<((?:\d+x)+)!tt\.ptr<[^>]*>, ([^\n]*) loc\((#\w+)\)$"
        layouts: dict[tuple[int, str, tuple[int, ...]], list[Layout]] = defaultdict(list)
        for name, dims, encoding, location in re.findall(pattern, text, re.MULTILINE):
            if name in _KINDS and (layout := _layout(encoding, aliases)):
                shape = tuple(map(int, dims.split("x")[:-1]))
                found = layouts[_line(location, aliases), _KINDS[name], shape]
                found += [layout] * (layout not in found)
        return layouts


def _instructions(ptx: str) -> Iterator[tuple[int, str]]:
    """Each with its line in the kernel's source."""
    line, inline = 0, False
    for text in map(str.strip, ptx.splitlines()):
        if text.endswith("inline asm"):
            inline = "begin" in text
        elif text.startswith(".loc"):
            line = line if inline else int(text.split()[2])  # inside inline assembly, LLVM counts on
        elif re.match(r"[@a-z].*;", text):
            yield line, text


def _width(name: str, instruction: str) -> int:
    """Bytes for each thread, from a name such as ld.global.v4.b32."""
    if name.startswith("cp."):
        return int(size[1], 0) if (size := re.search(r"\], (0x\w+|\d+)", instruction)) else 16
    vector, bits = re.search(r"\.v(\d)", name), re.search(r"\.b?[busf](\d+)(?:x(\d))?$", name)
    return (int(vector[1]) if vector else 1) * (int(bits[1]) * int(bits[2] or 1) // 8 if bits else 1)


def _line(location: str, aliases: dict[str, str]) -> int:
    """The innermost."""
    while inner := re.search(r"#loc\d*", location):
        location = aliases[inner[0]]
    number = re.search(r":(\d+):\d+", location)
    return int(number[1]) if number else 0


def _layout(encoding: str, aliases: dict[str, str]) -> Layout | None:
    """A blocked layout, or a slice of one."""
    if sliced := re.match(r"#ttg\.slice<\{dim = (\d+), parent = (.*)", encoding):
        axis, parent = int(sliced[1]), _layout(sliced[2], aliases)
        if not parent:
            return None
        own, threads = (sizes[:axis] + sizes[axis + 1 :] for sizes in (parent.per_thread, parent.threads))
        return Layout(own, threads, min(parent.fastest - (parent.fastest > axis), len(own) - 1))
    definition = aliases.get(re.split(r"[>,}]", encoding)[0], encoding)
    lists = {
        name: tuple(map(int, numbers.split(",")))
        for name, numbers in re.findall(r"(\w+) = \[([\d, ]+)\]", definition)
    }
    if not definition.startswith("#ttg.blocked"):
        return None
    return Layout(lists["sizePerThread"], lists["threadsPerWarp"], lists["order"][0])


def _plain(shape: tuple[int, ...], vector: int) -> Layout:
    """Threads in row-major order: the guess where the compiler's own layout is of another kind."""
    own = [1] * (len(shape) - 1) + [min(vector, size) for size in shape[-1:]]
    threads: list[int] = []
    for size, each in zip(reversed(shape), reversed(own), strict=True):
        threads.insert(0, min(size // each, WARP // math.prod(threads)))
    return Layout(tuple(own), tuple(threads), len(shape) - 1)
