"""Runs workloads on the GPU: each function's result is compared with torch's, and only then timed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
import triton
from torch import Tensor
from tqdm import tqdm

import gemsedu
from gemsedu.override import suspended, takes_out
from gemsedu.perf import timing
from gemsedu.perf.results import COMPILED, REFERENCE, TORCH, Results, Row
from gemsedu.perf.workloads import Workload, bytes_moved, describe, tensors_of

CEILING_BYTES = 2 * 10**9
MOST_COMPILED_INPUTS = 64  # torch.compile takes minutes over longer lists

type Function = Callable[..., Any]


def measure(
    large: Sequence[Workload], small: Sequence[Workload], fns: Mapping[str, Function], compile: bool
) -> Results:
    watch = timing.Stopwatch()
    nbytes = min(CEILING_BYTES, torch.cuda.mem_get_info()[0] // 2)
    ceiling = nbytes / watch.copy_us(nbytes)
    progress = partial(tqdm, leave=False, delay=1)
    with suspended():
        large_rows = [run(w, fns, watch.gpu_us, "cuda", compile) for w in progress(large, "Large inputs")]
        small_rows = [run(w, fns, timing.host_us, "cuda") for w in progress(small, "Small inputs")]
    for row in large_rows:
        row.copy_us = round(watch.copy_us(row.nbytes), 2)
    software = f"torch {torch.__version__}, Triton {triton.__version__}"
    return Results(torch.cuda.get_device_name(), software, round(ceiling), large_rows, small_rows)


def run(
    workload: Workload,
    fns: Mapping[str, Function],
    clock: Callable[[Function], float],
    device: str,
    compile: bool = False,
) -> Row:
    """Time torch, the reference and `fns` on one workload. One that fails gets a reason, not a time."""
    op = workload.op
    args, kwargs = workload.make(device)
    want = getattr(torch, op)(*args, **kwargs)
    row = Row(
        op, workload.family, workload.variant, describe(workload, args), bytes_moved(op, args, workload.dtype)
    )
    entrants = {TORCH: getattr(torch, op), REFERENCE: getattr(gemsedu.ops, op)}
    if compile and len(tensors_of(args)) <= MOST_COMPILED_INPUTS:
        entrants[COMPILED] = compiled(op)
    for name, fn in (entrants | dict(fns)).items():
        out = {"out": _spoilt(want)} if workload.out and (name == TORCH or takes_out(fn)) else {}
        call = partial(fn, *args, **kwargs, **out)
        _spoilt(want)  # freed at once, so that `torch.empty` finds this and not an earlier right answer
        try:
            result = call()
        except Exception as error:
            row.us[name] = f"raised {type(error).__name__}"
            continue
        row.us[name] = round(clock(call), 2) if _is_right(result, want, args) else "wrong"
        del result
    return row


def compiled(op: str) -> Function:
    """torch's op under `torch.compile`, specialised to the shapes of its first call."""
    torch.compiler.reset()
    return torch.compile(
        lambda *args, dtype=None, device=None: _call(op, args, dtype, device), dynamic=False, fullgraph=True
    )


def _call(op: str, args: tuple, dtype: Any, device: Any) -> Tensor:
    return torch.eye(*args, dtype=dtype, device=device) if op == "eye" else getattr(torch, op)(*args)


def _spoilt(want: Tensor) -> Tensor:
    return torch.full_like(want, 77)


def _is_right(result: Any, want: Tensor, args: tuple) -> bool:
    if not isinstance(result, Tensor) or (result.dtype, result.device) != (want.dtype, want.device):
        return False
    is_view = result.untyped_storage().data_ptr() in {
        t.untyped_storage().data_ptr() for t in tensors_of(args)
    }
    return not is_view and torch.equal(result, want)
