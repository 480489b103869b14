"""Everything that `profile` counts in a call: its kernels' work, and torch's passes around them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from gemsedu.perf.locality import footprint
from gemsedu.perf.traffic import Traffic, count_traffic
from gemsedu.runtime.errors import Line
from gemsedu.runtime.hardware import WARP
from gemsedu.runtime.host import tensors_in
from gemsedu.runtime.ptx import MachineCode
from gemsedu.runtime.recording import Launch, Recording, TorchOp, View
from gemsedu.runtime.skimming import STEERING, Skim

_AS_WRITTEN = {"clone": "contiguous", "_to_copy": "to", "_local_scalar_dense": "item"}  # from ATen's names


@dataclass(frozen=True)
class KernelCounts:
    """One launch."""

    name: str
    line: Line | None
    programs: int
    warps: int  # in a program
    registers: int  # for a thread
    spilled_bytes: int  # for a thread: what did not fit in its registers
    shared_bytes: int  # for a program
    traffic: tuple[Traffic, ...]
    instructions: float  # run by all warps together
    divisions: dict[tuple[Line | None, int], float]  # of integers, by all threads: by line and bits
    waits: float  # how often a program must wait for memory before it can go on

    @property
    def elements(self) -> float:
        """That it stores, or else that it loads."""
        stores = [site for site in self.traffic if site.kind != "load"] or self.traffic
        return max(sum(site.lanes - site.idle_lanes for site in stores), 1)

    @property
    def all_warps(self) -> int:
        return self.programs * self.warps

    @property
    def all_divisions(self) -> float:
        return sum(self.divisions.values())


@dataclass(frozen=True)
class Pass:
    """A torch op that moves data."""

    name: str
    line: Line | None
    read: float
    written: float  # both in bytes
    elements: int
    order: str  # "plain" if its tensors are laid out alike and have no gaps, else "strided" or "transposed"


@dataclass(frozen=True)
class Counts:
    kernels: tuple[KernelCounts, ...]
    passes: tuple[Pass, ...]
    uploads: int  # small tensors made on the host for a kernel, such as a pointer table
    least_bytes: float  # each input read once, and the result written once
    result_bytes: float
    guessed: bool  # a kernel read integers that an earlier one had stored, which sampling leaves out


def count(recording: Skim, arguments: Any, result: Any) -> Counts:
    given, made = ([View.of(tensor) for tensor in tensors_in(things)] for things in (arguments, result))
    everything = sum(map(footprint, _distinct(given + made)))
    ran = {
        launch: _count_launch(launch, everything)
        for launch in recording.launches
        if launch.programs and launch not in recording.stand_ins
    }
    kernels = tuple(
        ran[recording.stand_ins.get(launch, launch)] for launch in recording.launches if launch.programs
    )
    passes = tuple(_count_pass(op) for op in recording.torch_ops if not _is_upload(op))
    least = _least_bytes(_distinct(given + made), recording)
    result_bytes = sum(footprint(view, 1) for view in made)
    return Counts(kernels, passes, _uploads(recording, given), least, result_bytes, _guessed(recording))


def _distinct(views: list[View]) -> list[View]:
    return list({(view.address, view.span, view.numel): view for view in views}.values())


def _count_launch(launch: Launch, unnamed_bytes: float) -> KernelCounts:
    kernel, code = launch.kernel, MachineCode(launch.kernel)
    traffic = count_traffic(launch, code, unnamed_bytes)
    # Loops and branches are not followed: code is taken to run as often as the loads and stores in it.
    requests = sum(site.requests for site in traffic)
    runs = max(requests / max(code.transfers, 1), launch.programs * kernel.num_warps / 2)
    lines = {op.line.number: op.line for op in launch.lanes_by_op if op.line}
    divisions: dict[tuple[Line | None, int], float] = defaultdict(float)
    for (number, bits), written in code.divisions.items():
        divisions[lines.get(number), bits] += written * runs * WARP
    return KernelCounts(
        name=kernel.name,
        line=launch.line,
        programs=launch.programs,
        warps=kernel.num_warps,
        registers=kernel.resources["REG"],
        spilled_bytes=kernel.resources["STACK"],
        shared_bytes=kernel.compiled.metadata.shared,
        traffic=tuple(traffic),
        instructions=runs * code.instructions,
        divisions=dict(divisions),
        waits=_waits(launch),
    )


def _waits(launch: Launch) -> float:
    """Loads in a row wait together. A store, a loop's next round or a loaded address ends the row."""
    stored = frozenset().union(*(access.inputs for access in launch.accesses))
    total, in_flight, last_program = 0.0, set[Any](), -1
    for access in launch.accesses:
        site = (access.op, *access.buffer[:1])
        if access.kind == "store" or site in in_flight or access.programs[0] > last_program:
            in_flight = set()
        last_program = max(last_program, access.programs[-1])
        if access.kind != "store" and len(access.buffer):
            total += 0 if in_flight else access.weight * len(access.programs)
            in_flight = in_flight | {site} if access.buffer[0] in stored else set()
    return total / launch.programs


def _count_pass(op: TorchOp) -> Pass:
    reads = [view for view in op.reads if view.owner not in {view.owner for view in op.writes}]
    large = [view for view in reads + op.writes if view.numel > 1]
    plain = len({view.strides for view in large}) <= 1 and all(view.span == view.numel for view in large)
    fastest = {_fastest_dim(view) for view in large if 0 not in view.strides}
    order = "plain" if plain else "transposed" if len(fastest) > 1 else "strided"
    read, written = (sum(map(footprint, views)) for views in (reads, op.writes))
    elements = max((view.numel for view in large), default=1)
    return Pass(_AS_WRITTEN.get(op.name, op.name), op.line, read, written, elements, order)


def _fastest_dim(view: View) -> int:
    """Counted from the end, as broadcasting does."""
    dims = range(-len(view.shape), 0)
    return min((d for d in dims if view.shape[d] > 1), key=lambda d: view.strides[d])


def _is_upload(op: TorchOp) -> bool:
    """`.to(device)` is an op beside a GPU and none without. `_uploads` counts it in both cases."""
    return [view.storage.device.type for view in op.reads[-1:] + op.writes] == ["cpu", "cuda"]


def _uploads(recording: Recording, given: list[View]) -> int:
    """Tensors made during the call, that a kernel reads though no op or kernel has written them.

    One that is sent with non_blocking=True takes about a microsecond, and is left out.
    """
    written = [view for op in recording.torch_ops if not _is_upload(op) for view in op.writes]
    fresh = {view.owner for view in recording.views} - {view.owner for view in given + written}
    fresh -= recording.queued
    loaded, stored = (_touched(recording.launches, loads) for loads in (True, False))
    return len(fresh & {view.owner for view in loaded} - {view.owner for view in stored})


def _touched(launches: list[Launch], loads: bool) -> set[View]:
    return {
        launch.buffers[index].view
        for launch in launches
        for access in launch.accesses
        for index in access.buffer[:1]
        if (access.kind == "load") == loads
    }


def _least_bytes(views: list[View], recording: Recording) -> float:
    """Each tensor counts whole, unless kernels only load from it, and plainly less than all: a gather."""
    loaded: dict[int, float] = defaultdict(float)
    for launch in recording.launches:
        for access in launch.accesses:
            for buffer in (launch.buffers[index] for index in access.buffer[:1]):
                known = access.kind == "load" and buffer.name
                size = access.weight * len(access.lane) * access.itemsize if known else math.inf
                loaded[buffer.view.owner] += size
    loaded.update({view.owner: math.inf for op in recording.torch_ops for view in op.reads + op.writes})
    sizes = ((footprint(view, 1), loaded[view.owner]) for view in views)
    return sum(part if 0 < part < 0.8 * whole else whole for whole, part in sizes)


def _guessed(recording: Recording) -> bool:
    loaded = _touched(recording.launches, loads=True)
    return any(view.owner in recording.dropped and view.dtype in STEERING for view in loaded)
