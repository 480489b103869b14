"""What happens between a call and its launch, for every op.

Checking arguments and choosing tiles takes far longer than a small kernel does. So both are done once for
each combination of shapes, strides and dtypes, and kept as a `Plan`.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from math import gcd
from operator import or_
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from gemsedu.ops import out as rules
from gemsedu.ops.arguments import check_tensors, common_device
from gemsedu.ops.autograd import Differentiable
from gemsedu.runtime.launch import allocator

CACHE_LIMIT = 2**15  # an op forgets its plans when they weigh this much
PLAN_WEIGHT = 32  # what a plan weighs, before 1 for each of its tensors
ALIGNMENT = 32  # bytes; no plan depends on any higher bit of an address

# Takes the output and the inputs, and then their addresses.
type Run = Callable[[Sequence[Tensor], Sequence[int]], None]


class Result(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


class Plan:
    """All that follows from the tensors' descriptions. It holds on to no tensor."""

    def __init__(self, op: "Op", inputs: Sequence[Tensor], params: Any, out: Tensor | None) -> None:
        tensors = inputs if out is None else (out, *inputs)
        self.params = params
        self.result = result = op.rule(inputs, params, out)
        self.device = device = op.device(inputs, out)
        self.allocate = allocator(tuple(result.shape), result.strides, result.dtype, device)
        self.idle = 0 in result.shape or device.type == "meta"
        self.needs_grad = any(tensor.requires_grad for tensor in tensors)
        self.plain = all(_is_plain(tensor, device) for tensor in inputs)
        self.runs: dict[tuple[int, int], Run] = {}  # by the output's low bits and the inputs' alignment
        self.usual: Run | None = None  # the one for aligned tensors
        # Compares other tensors with these, in C++: far faster than describing them again.
        self.matches = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        if out is not None:
            self.fits = out.shape == result.shape
            self.direct = _is_plain(out, device) and op.writes(out.dtype)
            self.out_span = rules.span(out)
            self.spans = [] if self.idle else list(enumerate(map(rules.span, inputs), 1))
            rules.refuse_repeats(out)


_address = Tensor.data_ptr


def _nothing(tensors: Sequence[Tensor], addresses: Sequence[int]) -> None:
    pass


def _is_plain(tensor: Tensor, device: torch.device) -> bool:
    return tensor.device == device and not tensor.is_conj() and not tensor.is_neg()


def _plain(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` with its values really in memory, on `device`."""
    if tensor.device != device:  # a 0-d CPU tensor; unlike a copy, a fill does not make the host wait
        return torch.full((), tensor.item(), dtype=tensor.dtype, device=device)
    return tensor.resolve_conj().resolve_neg()


def _describe(t: Tensor) -> Hashable:
    return t.shape, t.stride(), t.dtype, t.device, t.requires_grad, t.is_conj(), t.is_neg()


class Op:
    """An op says what its result is (`rule`), how to compute it (`prepare`) and how to differentiate it."""

    name: str
    saved = slice(0)  # the inputs that its derivatives need
    in_place = False  # whether `out` may be one of the inputs
    buffered = False  # whether torch computes the result apart and copies it, so that any `out` will do

    def rule(self, inputs: Sequence[Tensor], params: Any, out: Tensor | None) -> Result:
        """Raise what torch raises, or describe the result."""
        raise NotImplementedError

    def prepare(
        self, out: Tensor, inputs: Sequence[Tensor], params: Any, address: int, alignment: int
    ) -> Run:
        """Plan the launches, given the low bits of the output's address and the inputs' common alignment."""
        raise NotImplementedError

    def gradients(self, grad: Tensor, saved: Any, shapes: list, params: Any) -> Sequence[Tensor | None]:
        """The gradient of each input, from the result's."""
        raise NotImplementedError

    def tangent(self, tangents: Sequence[Tensor], saved: Any, params: Any) -> Tensor:
        """The result's forward-mode derivative, from the inputs'."""
        raise NotImplementedError

    def device(self, inputs: Sequence[Tensor], out: Tensor | None) -> torch.device:
        return common_device(self.name, inputs if out is None else (out, *inputs))

    def writes(self, dtype: torch.dtype) -> bool:
        """Whether the kernel can write this dtype itself."""
        return True

    def __init__(self) -> None:
        self._plans: dict[Hashable, Plan] = {}
        self._latest: dict[Hashable, Plan] = {}
        self._weight = 0

    def forget(self) -> None:
        self._plans.clear()
        self._latest.clear()
        self._weight = 0

    def __call__(
        self, inputs: Sequence[Tensor], params: Hashable = None, out: Tensor | None = None
    ) -> Tensor:
        if is_dynamo_compiling():  # raw addresses cannot be traced, so the call runs between two graphs
            return torch.compiler.disable(Op.__call__)(self, inputs, params, out)
        tensors = inputs if out is None else (out, *inputs)
        # The plan last used for such a call is nearly always the right one.
        hint = (params, len(inputs), out is None, getattr(tensors[-1], "shape", None))
        plan = self._latest.get(hint)
        if not (plan and plan.matches(*tensors)):
            plan = self._latest[hint] = self._plan(inputs, params, out)
        tracked = (plan.needs_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0
        if out is not None:
            return self._into(plan, tensors, tracked)
        if tracked:
            return Differentiable.apply(self, plan, *inputs)
        return self.compute(plan, inputs)

    def _plan(self, inputs: Sequence[Tensor], params: Hashable, out: Tensor | None) -> Plan:
        tensors = inputs if out is None else (out, *inputs)
        check_tensors(self.name, tensors)
        key = (params, out is None, *map(_describe, tensors))
        plan = self._plans.get(key)
        if not plan:
            plan = Plan(self, inputs, params, out)
            if self._weight > CACHE_LIMIT:
                self.forget()
            self._weight += PLAN_WEIGHT + len(tensors)
        self._plans[key] = plan
        return plan

    def compute(self, plan: Plan, inputs: Sequence[Tensor]) -> Tensor:
        if not plan.plain:
            return self([_plain(tensor.detach(), plan.device) for tensor in inputs], plan.params)
        tensors = (plan.allocate(), *inputs)
        addresses = [*map(_address, tensors)]
        run = None if reduce(or_, addresses) % ALIGNMENT else plan.usual
        (run or self._run_for(plan, tensors, addresses))(tensors, addresses)
        return tensors[0]

    def _run_for(self, plan: Plan, tensors: Sequence[Tensor], addresses: list[int]) -> Run:
        key = (addresses[0] % ALIGNMENT, gcd(ALIGNMENT, reduce(or_, addresses[1:], 0)))
        if key not in plan.runs:
            plan.runs[key] = (
                _nothing if plan.idle else self.prepare(tensors[0], tensors[1:], plan.params, *key)
            )
            plan.usual = plan.runs.get((0, ALIGNMENT))
        return plan.runs[key]

    def _into(self, plan: Plan, tensors: Sequence[Tensor], tracked: bool) -> Tensor:
        out, inputs = tensors[0], tensors[1:]
        # Whether the result has to be made apart and then copied.
        apart = (tracked and self._refuse_derivatives(tensors)) or not plan.direct
        addresses = [*map(_address, tensors)]
        for i, span in plan.spans:
            if -span < addresses[i] - addresses[0] < plan.out_span:
                apart |= self._clashes(out, tensors[i], plan)
        if apart:
            result = self(inputs, plan.params)
            if not plan.fits:
                rules.resize(out, *plan.result[:2])
            return out.copy_(result)
        if not plan.fits:
            rules.resize(out, *plan.result[:2])
            return self(inputs, plan.params, out)
        if not plan.plain:
            return self([_plain(tensor, plan.device) for tensor in inputs], plan.params, out)
        run = None if reduce(or_, addresses) % ALIGNMENT else plan.usual
        (run or self._run_for(plan, tensors, addresses))(tensors, addresses)
        torch._C._increment_version((out,))  # so that autograd notices if it had saved `out`
        return out

    def _refuse_derivatives(self, tensors: Sequence[Tensor]) -> bool:
        """Whether autograd follows any of `tensors`, which only a buffered op allows with `out=`."""
        backward = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        forward = any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)
        if (backward or forward) and not self.buffered:
            raise (RuntimeError if backward else NotImplementedError)(
                f"{self.name}(): functions with out=... arguments don't support automatic differentiation, "
                "but one of the arguments requires grad."
            )
        return backward or forward

    def _clashes(self, out: Tensor, tensor: Tensor, plan: Plan) -> bool:
        """Whether writing `out` may change an input near it before it is read. Raises where torch does."""
        if self.in_place and rules.same_elements(out, tensor) and (plan.fits or out is not tensor):
            return not plan.fits
        if not self.buffered:
            rules.refuse_overlap(out, tensor)
        return True
