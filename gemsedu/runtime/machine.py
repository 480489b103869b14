"""Runs a kernel's IR in numpy, many programs in step.

Each variable holds a row per program. Where programs disagree about a branch or a loop, the group splits,
each part goes its own way, and they join again afterwards.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from gemsedu.runtime import arithmetic, blocks, effects, hints, numbers, sampling
from gemsedu.runtime.errors import CannotSimulate, Line, WrongDevice
from gemsedu.runtime.ir import Block, Op, Region, Type
from gemsedu.runtime.memory import NOWHERE, Memory
from gemsedu.runtime.recording import FALSE_HINT, Launch, Recording, View
from gemsedu.runtime.values import BUFFER, UNDEFINED, Value, interleave

GROUP_LANES = 2**16  # programs run together until their blocks add up to this, which stays in the CPU's cache
LANES_PER_STEP = 2**13  # an instruction on this many lanes costs about as much again as its fixed overhead
LONG_LOOP = 1000  # rounds

_PURE = arithmetic.OPERATIONS | blocks.OPERATIONS
_WRAPPING: dict[str, Callable[..., Any]] = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "shli": np.left_shift, "trunci": np.asarray,
}  # fmt: skip


@dataclass(slots=True)
class Group:
    """Some programs that are at the same point in the kernel, and their variables."""

    programs: np.ndarray
    weight: float = 1.0
    caller: Line | None = None  # blamed for what happens inside Triton's own helpers, such as tl.cdiv
    values: dict[str, Value] = field(default_factory=dict)
    parent: tuple["Group", np.ndarray] | None = None

    def __getitem__(self, name: str) -> Value:
        if name not in self.values and self.parent:
            whole, rows = self.parent
            self.values[name] = whole[name].rows(rows)
        return self.values[name]

    def part(self, rows: np.ndarray) -> "Group":
        return Group(self.programs[rows], self.weight, self.caller, parent=(self, rows))


type Path = Callable[[Group], list[Value]]


def simulate(launch: Launch, recording: Recording | None, reachable: Sequence[torch.Tensor]) -> Memory:
    machine = Machine(Memory(launch, recording, reachable))
    with np.errstate(all="ignore"):
        machine.run()
    return machine.memory


def _pinned(view: View) -> bool:
    return torch.empty(0, dtype=torch.uint8, device=view.storage.device).set_(view.storage).is_pinned()


class Machine:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.launch, self.recording = memory, memory.launch, memory.recording
        self.module = self.launch.kernel.module
        self.sample = bool(self.recording and self.recording.sample)
        self.whole_loop = self.recording.whole_loop if self.recording else 0
        self.constants: dict[Op, list[Value]] = {}
        self.control: dict[str, Callable[[Op, Group, list[Value]], list[Value]]] = {
            "get_program_id": self._program_id,
            "get_num_programs": self._num_programs,
            "call": self._call,
            "if": self._if,
            "for": self._for,
            "while": self._while,
            "reduce": lambda op, group, operands: blocks.reduce(op, operands, self._combiner(op, group)),
            "scan": lambda op, group, operands: blocks.scan(op, operands, self._combiner(op, group)),
        }

    def run(self) -> None:
        kernel, total = self.module.kernel, self.launch.programs
        named = self.launch.kernel.runtime_arguments
        arguments = [self._argument(*pair, type_) for pair, type_ in zip(named, kernel.types, strict=True)]
        self._require_one_device()
        chosen = None
        if self.recording and self.recording.sample:
            if self.recording.skips(self.launch):
                self.launch.sampled = True
                return
            chosen = sampling.programs(self.launch.grid, self.recording.sample_lanes // self.module.widest)
        self.launch.sampled = chosen is not None
        count = total if chosen is None else len(chosen)
        # Programs in step would wait for ever on a lock that one of them holds.
        may_spin = "scf.while" in self.module.op_names and any("atomic" in n for n in self.module.op_names)
        size = 1 if may_spin else max(1, GROUP_LANES // self.module.widest)
        for start in range(0, count, size):
            programs = np.arange(start, min(start + size, count))
            group = Group(programs if chosen is None else chosen[programs], total / count)
            self._region(kernel.regions[0], group, arguments)

    def _argument(self, name: str, value: Any, type_: Type) -> Value:
        if not type_.is_pointer:
            return Value(numbers.convert(np.array([value]), type_.scalar))
        tensor = (
            value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
        )  # triton.reinterpret
        if not isinstance(tensor, torch.Tensor):
            raise CannotSimulate(f"The simulator needs a torch tensor for `{name}`.", self.launch.line)
        if tensor.device.type not in ("cpu", "cuda"):
            raise WrongDevice(f"`{name}` is on the {tensor.device.type} device, where kernels do not run.")
        buffer = self.memory.add(name, View.of(tensor))
        return Value(np.array([tensor.data_ptr()]), {BUFFER: np.array([buffer])})

    def _require_one_device(self) -> None:
        buffers = [buffer for buffer in self.launch.buffers[NOWHERE + 1 :] if buffer.view.numel]
        names = {buffer.view.storage.device.type: buffer.name for buffer in buffers}
        if len(names) > 1:  # pinned memory is the exception: a GPU can reach it
            names = {b.view.storage.device.type: b.name for b in buffers if not _pinned(b.view)}
        if len(names) > 1:
            summary = f"`{names['cpu']}` is on the CPU, where a kernel that runs on the GPU cannot reach it."
            raise WrongDevice(summary, self.launch.line)

    def _region(
        self, region: Region, group: Group, arguments: list[Value], block: Block | None = None
    ) -> list[Value]:
        """Runs from the entry block (or `block`) to the end, and returns what the region yields."""
        block = block or next(iter(region.values()))
        group.values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops:
            name = op.name.rpartition(".")[2]
            if name in ("br", "cond_br"):
                return self._jump(region, op, group)
            operands = [group[operand] for operand in op.operands]
            if name in ("yield", "return", "condition"):
                return operands
            results = self._execute(name, op, group, operands)
            if self.recording and self.recording.strict and hints.has_hint(op):
                results = [self._doubted(op, results[0], op.line or group.caller)]
            group.values.update(zip(op.results, results, strict=True))
        return []

    def _execute(self, name: str, op: Op, group: Group, operands: list[Value]) -> list[Value]:
        line = op.line or group.caller
        if self.recording:
            self._count(op, group, line)
        if name in self.control:
            return self.control[name](op, group, operands)
        if op in self.constants:
            return self.constants[op]
        if name in _PURE:
            result: Any = _PURE[name](op, *operands)
        elif name in effects.OPERATIONS:
            site = effects.Site(op, line, group.programs, group.weight, self.memory)
            result = effects.OPERATIONS[name](site, *operands)
        else:
            what = "inline assembly" if "asm" in name else f"the operation `{op.name}`"
            raise CannotSimulate(f"The simulator cannot run {what}.", line)
        results = [] if result is None else result if isinstance(result, list) else [result]
        if name in _PURE and not operands:
            self.constants[op] = results
        if self.sample and name in _WRAPPING and op.types[-1].scalar == "i32" and not self.launch.overflow:
            exact = _WRAPPING[name](*(operand.data.astype(np.int64) for operand in operands))
            if (wrapped := exact != result.data).any():
                self.launch.overflow = (line, int(exact[wrapped][0]), int(result.data[wrapped][0]))
        return results

    def _doubted(self, op: Op, value: Value, line: Line | None) -> Value:
        """Lanes for which a hint is false count as undefined: a GPU would use other addresses for them."""
        pointer = op.types[0] if op.name == "tt.addptr" else op.types[-1]
        false = hints.false_lanes(op, value, pointer.scalar if pointer.is_pointer else None)
        if not false.any():
            return value
        cause = self.launch.undefined_by(line, FALSE_HINT)
        return replace(value, tags=value.tags | {UNDEFINED: np.where(false, cause, value.tag(UNDEFINED))})

    def _count(self, op: Op, group: Group, line: Line | None) -> None:
        assert self.recording
        lanes = len(group.programs) * (math.prod(op.types[-1].shape) if op.types else 1)
        self.recording.spend(line, steps=1 + lanes / LANES_PER_STEP)
        if self.sample:
            self.launch.lanes_by_op[op] = self.launch.lanes_by_op.get(op, 0) + lanes * group.weight

    def _program_id(self, op: Op, group: Group, _: list[Value]) -> list[Value]:
        ids = np.unravel_index(group.programs, self.launch.grid, order="F")
        return [Value(ids["xyz".index(op.keyword)].astype(np.int32))]

    def _num_programs(self, op: Op, group: Group, _: list[Value]) -> list[Value]:
        return [Value(np.array([self.launch.grid["xyz".index(op.keyword)]], np.int32))]

    def _call(self, op: Op, group: Group, operands: list[Value]) -> list[Value]:
        inside = Group(group.programs, group.weight, op.line or group.caller)
        return self._region(self.module.functions[op.symbol].regions[0], inside, operands)

    def _combiner(self, op: Op, group: Group) -> blocks.Combine:
        """A reduction's function takes scalars, so each lane runs it as if it were a program."""

        def combine(left: list[Value], right: list[Value]) -> list[Value]:
            shape = left[0].data.shape
            size = math.prod(shape)
            lanes = Group(np.broadcast_to(group.programs[0], size), group.weight, op.line or group.caller)
            results = self._region(op.regions[0], lanes, [value.map(np.ravel) for value in left + right])
            return [value.map(lambda array: np.broadcast_to(array, size).reshape(shape)) for value in results]

        return combine

    def _split(self, group: Group, condition: np.ndarray, yes: Path, no: Path) -> list[Value]:
        if condition.all():
            return yes(group)
        if not condition.any():
            return no(group)
        pairs = zip(yes(group.part(condition)), no(group.part(~condition)), strict=True)
        return [interleave(condition, *pair) for pair in pairs]

    def _jump(self, region: Region, op: Op, group: Group) -> list[Value]:
        """An early `return` becomes jumps between blocks."""

        def path(label: str, passed: str) -> Path:
            names = re.findall(r"%[^\s,]+", passed)
            return lambda part: self._region(region, part, [part[name] for name in names], region[label])

        paths = [path(*target) for target in re.findall(r"(\^\w+)(\([^)]*\))?", op.text)]
        return paths[0](group) if len(paths) == 1 else self._split(group, group[op.operands[0]].data, *paths)

    def _if(self, op: Op, group: Group, operands: list[Value]) -> list[Value]:
        def branch(index: int) -> Path:
            return lambda part: self._region(op.regions[index], part, []) if index < len(op.regions) else []

        return self._split(group, operands[0].data, branch(0), branch(1))

    def _round(
        self, region: Region, group: Group, going: np.ndarray, args: list[Value], kept: list[Value]
    ) -> list[Value]:
        """One round of a loop, for the programs still `going`. The others hold on to `kept`."""
        if going.all():
            return self._region(region, group, args)
        results = self._region(region, group.part(going), [value.rows(going) for value in args])
        return [interleave(going, new, old.rows(~going)) for new, old in zip(results, kept, strict=True)]

    def _for(self, op: Op, group: Group, operands: list[Value]) -> list[Value]:
        start, stop, step = (value.data.astype(np.int64) for value in operands[:3])
        carried = operands[3:]
        # A step that never gets there makes a loop that never ends, as on a GPU.
        endless = np.where(start < stop, np.iinfo(np.int64).max, 0)
        rounds = np.where(step > 0, (stop - start + step - 1) // step, endless)
        total = int(rounds.max())
        chosen = sampling.rounds(total, self.whole_loop) if self.sample and (step > 0).all() else None
        if chosen:
            self.launch.sampled = True
            group = replace(group, weight=group.weight * total / len(chosen))
        before, done = carried, 0
        for i in chosen or range(total):
            if i > done:
                carried, wrap = sampling.skip(before, carried, i - done)
                self.launch.overflow = self.launch.overflow or (wrap and (op.line, *wrap))
            counter = Value((start + i * step).astype(operands[0].data.dtype))
            before, carried = (
                carried,
                self._round(op.regions[0], group, i < rounds, [counter, *carried], carried),
            )
            done = i + 1
            if self.recording:
                self.recording.spend(op.line, steps=1)
        return carried

    def _while(self, op: Op, group: Group, carried: list[Value]) -> list[Value]:
        test, body = op.regions
        before, rounds = carried, 0

        def all_go_on(state: list[Value]) -> bool:
            return bool(self._region(test, group, state)[0].data.all())

        while True:
            rounds, skipped = rounds + 1, 0
            if self.recording:
                self.recording.spend(op.line, steps=1)
                self.recording.long_loop = op.line if rounds > LONG_LOOP else self.recording.long_loop
            if self.sample and rounds % self.whole_loop == 0:
                carried, skipped = sampling.skip_while(before, carried, all_go_on)
                self.launch.sampled |= skipped > 0
            condition, *before = self._region(test, group, carried)
            if not condition.data.any():
                return before
            stand_in = replace(group, weight=group.weight * (1 + skipped))
            carried = self._round(body, stand_in, condition.data, before, before)
