"""What a watched call did: its launches, their loads and stores, and the torch ops between them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import torch

from gemsedu.runtime.compiler import Specialisation
from gemsedu.runtime.errors import KernelError, Line, OverBudget
from gemsedu.runtime.ir import Op

BIG_BYTES = 2**22  # in a sampled call, stores to a tensor of this size are recorded but not carried out
NO_OTHER = "This load has no `other=`, so its masked-off lanes are undefined."
FALSE_HINT = "A `tl.multiple_of` or `tl.max_contiguous` on this value is false, so its lanes are undefined."


@dataclass(frozen=True, eq=False)
class View:
    """A tensor's place in memory at one moment. It keeps the memory, so no address is ever reused."""

    storage: torch.UntypedStorage
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: torch.Tensor) -> "View":
        return View(
            tensor.untyped_storage(), tensor.data_ptr(), tuple(tensor.shape), tensor.stride(), tensor.dtype
        )

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """Elements from the first to the last, gaps included."""
        reach = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return reach + 1 if self.numel else 0

    @property
    def end(self) -> int:
        return self.address + self.span * self.dtype.itemsize

    @property
    def contiguous(self) -> bool:
        steps = [(stride, math.prod(self.shape[dim + 1 :])) for dim, stride in enumerate(self.strides)]
        return all(have == want or size < 2 for size, (have, want) in zip(self.shape, steps, strict=True))

    @property
    def owner(self) -> int:
        """Equal for views of the same memory."""
        return int(self.storage._cdata)

    @property
    def freed(self) -> bool:
        """Whether only the recording keeps this memory alive."""
        return bool(torch._C._storage_Use_Count(self.owner) == 1)

    def whole_storage(self) -> "View":
        return View(
            self.storage,
            self.storage.data_ptr(),
            (self.storage.nbytes() // self.dtype.itemsize,),
            (1,),
            self.dtype,
        )

    def holds(self, addresses: np.ndarray) -> np.ndarray:
        """Which of these addresses lie between the tensor's first element and its last."""
        return (addresses >= self.address) & (addresses < self.end)

    def addresses(self) -> np.ndarray:
        """The address of every element, in the tensor's own shape."""
        steps = [np.arange(size) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        offsets = sum(np.ix_(*steps), np.zeros(self.shape, np.int64))
        return np.asarray(self.address + offsets * self.dtype.itemsize)


@dataclass(frozen=True, eq=False)
class Buffer:
    """A tensor as a kernel sees it. `name` is the kernel's parameter, or None behind a pointer table."""

    name: str | None
    view: View


@dataclass(eq=False)
class Access:
    """One load or store, done by a group of programs. The arrays hold an entry per lane that is on."""

    kind: Literal["load", "store", "atomic"]
    op: Op  # the instruction: the same object each time that it runs
    line: Line | None
    shape: tuple[int, ...]  # of the block
    itemsize: int
    has_mask: bool
    programs: np.ndarray  # all that ran it, counted along the flattened grid (axis 0 fastest)
    weight: float  # how many such accesses this one stands for, in a sampled launch
    places: np.ndarray  # where each lane lies among all the lanes of `programs`
    buffer: np.ndarray  # index into `Launch.buffers`
    address: np.ndarray
    bits: np.ndarray | None = None  # what was loaded or stored; None if the access was refused
    source: np.ndarray | None = None  # stores: the address that each value was loaded from, or 0
    undefined: np.ndarray | None = None  # stores: 1 + an index into `Launch.undefined`, or 0
    inputs: frozenset[int] = frozenset()  # stores: the buffers whose contents went into the values
    masked_off: "Access | None" = None  # the lanes that are off, if `Recording.keep_masked`

    @cached_property
    def program(self) -> np.ndarray:
        return np.asarray(self.programs[self.places // math.prod(self.shape)])

    @cached_property
    def lane(self) -> np.ndarray:
        """Each lane's position in its flattened block."""
        return self.places % math.prod(self.shape)

    @cached_property
    def touched(self) -> list[int]:
        """The buffers that any lane goes to."""
        one_for_all = self.buffer.strides == (0,)
        return list(np.flatnonzero(np.bincount(self.buffer[: 1 if one_for_all else None])).tolist())


@dataclass(eq=False)
class Launch:
    kernel: Specialisation
    grid: tuple[int, int, int]
    line: Line | None = None
    buffers: list[Buffer] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    sampled: bool = False  # some programs or loop rounds were left out
    error: KernelError | None = None
    undefined: list[tuple[Line | None, str]] = field(default_factory=list)  # where lanes became so, and how
    skipped_assertion: Line | None = None  # one that failed, but that a GPU would not have compiled in
    overflow: tuple[Line | None, int, int] | None = None  # the first 32-bit wrap: line, true value, result
    lanes_by_op: dict[Op, float] = field(default_factory=dict)  # if `Recording.sample`: work per instruction

    @property
    def programs(self) -> int:
        return math.prod(self.grid)

    def undefined_by(self, line: Line | None, how: str) -> int:
        """The tag for lanes that this line leaves undefined."""
        if (line, how) not in self.undefined:
            self.undefined.append((line, how))
        return self.undefined.index((line, how)) + 1

    @property
    def axes(self) -> tuple[int, ...]:
        """The grid, less the axes of size 1 at its end."""
        return self.grid[: max(axis + 1 for axis, size in enumerate(self.grid) if size != 1 or not axis)]

    def program_name(self, program: int) -> str:
        """As the kernel knows it: "3", or "(3, 1)" on a grid of two axes."""
        ids = tuple(map(int, np.unravel_index(program, self.axes, order="F")))
        return str(ids if ids[1:] else ids[0])


@dataclass(eq=False)
class TorchOp:
    """A torch op that touched data. Views of tensors and bare allocations are not among them."""

    name: str  # ATen's, without the overload: "clone", "_to_copy", "fmin"
    line: Line | None
    reads: list[View]
    writes: list[View]


@dataclass(eq=False)
class Recording:
    """How to watch a call, and then what it did."""

    sample: bool = False  # run only some programs and loop rounds of a large launch
    sample_lanes: int = 2**18  # programs are chosen until their blocks add up to this
    whole_loop: int = 32  # a loop up to this long runs whole; at least 8
    keep_masked: bool = False
    strict: bool = False  # fresh memory and undefined lanes hold garbage, where a GPU often has zeros
    on_gpu: bool = False  # after a launch on CUDA tensors has proved safe, run it for real
    config: int = 0  # which of an autotuned kernel's configs to run, modulo their number
    max_steps: float = math.inf  # instructions, each counted once for a whole group of programs
    max_lanes: float = math.inf  # lanes of loads and stores that are on
    # Tensors too large to touch, by `View.owner`: each repeats this pattern. See ghosts.py.
    ghosts: dict[int, torch.Tensor] | None = None

    events: list[Launch | TorchOp] = field(default_factory=list)
    views: list[View] = field(default_factory=list)  # every tensor that the call was given or made
    no_device: dict[int, Line | None] = field(default_factory=dict)  # by owner: made with no `device=`
    queued: set[int] = field(default_factory=set)  # owners of what `.to()` gave with non_blocking=True
    configs: int = 1  # the most that an autotuned kernel had
    config_used: str | None = None
    approximate: bool = False  # an op on ghosts was only imitated, so values cannot be trusted
    dropped: set[int] = field(default_factory=set)  # by owner: big tensors whose stores were not carried out
    launching: bool = False
    long_loop: Line | None = None  # the `while` to blame if the budget runs out
    steps: float = 0
    lanes: int = 0

    @property
    def launches(self) -> list[Launch]:
        return [event for event in self.events if isinstance(event, Launch)]

    @property
    def torch_ops(self) -> list[TorchOp]:
        return [event for event in self.events if isinstance(event, TorchOp)]

    def skips(self, launch: Launch) -> bool:
        """Whether a sampled call may leave this launch out altogether. For subclasses to decide."""
        return False

    def spend(self, line: Line | None, steps: float = 0, lanes: int = 0) -> None:
        self.steps += steps
        self.lanes += lanes
        if self.steps > self.max_steps:
            raise OverBudget(f"It was stopped after {self.max_steps:,.0f} steps.", self.long_loop or line)
        if self.lanes > self.max_lanes:
            raise OverBudget(
                f"It was stopped after {self.max_lanes:,.0f} loads and stores of elements.", line
            )
