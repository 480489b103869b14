"""`gemsedu.use`: makes torch's own ops run Triton kernels.

Each function is registered as the CPU and CUDA kernel of its ATen op. Autograd sits above those kernels in
torch's dispatcher, so it applies torch's own backward formulas.
"""

import inspect
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import triton

import gemsedu

type Function = Callable[..., torch.Tensor]

OVERLOADS = {
    "eye": ("eye", "eye.m", "eye.out", "eye.m_out"),
    "fmin": ("fmin", "fmin.out"),
    "take": ("take", "take.out"),
    "permute_copy": ("permute_copy", "permute_copy.out"),
    "stack": ("stack", "stack.out"),
}
CASTS_TO_OUT = {"fmin", "stack"}
KEYS = ("CPU", "CUDA") if torch.backends.cuda.is_built() else ("CPU",)


class _ThisThread(threading.local):
    suspended = False


_thread = _ThisThread()


@contextmanager
def use(**fns: Function) -> Iterator[Counter[str]]:
    """Within the block, torch's ops run the given functions, or all five references if none is given.

    Yields a `Counter` of how often each op's function has run.
    """
    fns = fns or {op: getattr(gemsedu.ops, op) for op in OVERLOADS}
    for op, fn in fns.items():
        _validate(op, fn)
    calls: Counter[str] = Counter()
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for (op, overload, key), original in _torch_kernels().items():
                if op in fns:
                    kernel = _kernel(op, fns[op], original, calls)
                    library.impl(overload, kernel, key, with_keyset=True, allow_override=True)
        yield calls


@contextmanager
def suspended() -> Iterator[None]:
    """Within the block, this thread gets torch's own ops, whatever `use` has replaced."""
    before, _thread.suspended = _thread.suspended, True
    try:
        yield
    finally:
        _thread.suspended = before


def takes_out(fn: Callable[..., Any]) -> bool:
    try:
        return "out" in inspect.signature(fn).parameters
    except ValueError:  # a builtin
        return False


def _validate(op: str, fn: object) -> None:
    if op not in OVERLOADS:
        raise ValueError(f"gemsedu.use has no op {op!r}. Choose from {', '.join(OVERLOADS)}.")
    if isinstance(fn, triton.KernelInterface):
        raise TypeError(f"{op}= got a Triton kernel. Pass the Python function that launches it.")
    if not callable(fn):
        raise TypeError(f"{op}= needs a function, not {type(fn).__name__}. Pass it without calling it.")


@cache
def _torch_kernels() -> dict[tuple[str, str, str], Any]:
    """Looked up once, before anything is replaced, so that nested blocks also fall back to torch."""
    return {
        (op, overload, key): torch.library.get_kernel(f"aten::{overload}", key)
        for op, overloads in OVERLOADS.items()
        for overload in overloads
        for key in KEYS
    }


def _kernel(op: str, fn: Function, original: Any, calls: Counter[str]) -> Function:
    pass_out = takes_out(fn)

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        if _thread.suspended:
            return original.call_boxed(keys, *args, **kwargs)
        calls[op] += 1
        out = kwargs.get("out")
        # Suspended, `fn` can fall back to torch's op without calling itself.
        with suspended(), torch.no_grad():
            args, options = _as_check_calls(op, args, kwargs)
            if out is not None and pass_out:
                fn(*args, **options, out=out)
                return out
            result = fn(*args, **options)
            if not isinstance(result, torch.Tensor):
                raise TypeError(f"The function given for {op} returned {result!r:.60}, not a tensor.")
            if out is not None:
                return _store(op, result, out)
            return result.pin_memory() if kwargs.get("pin_memory") else result

    return kernel


def _as_check_calls(op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """ATen's arguments in the form that `check` passes. The dispatcher leaves out defaults."""
    if op == "eye":
        if (out := kwargs.get("out")) is not None:
            return args, {"dtype": out.dtype, "device": out.device}
        dtype = kwargs.get("dtype") or torch.get_default_dtype()
        return args, {"dtype": dtype, "device": kwargs.get("device") or torch.device("cpu")}
    if op == "stack":
        return ([_plain(x) for x in args[0]], args[1] if len(args) > 1 else 0), {}
    if op == "permute_copy":
        return (_plain(args[0]), tuple(args[1])), {}
    return tuple(_plain(x) for x in args), {}


def _plain(x: torch.Tensor) -> torch.Tensor:
    """Autograd has recorded the call already, so the function need not know of it."""
    return x.detach() if x.requires_grad else x


def _store(op: str, result: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    """Serves `out=` for a function that has no such parameter."""
    from gemsedu.ops.layout import dense_strides  # `check` imports this module, and needs no reference op.
    from gemsedu.ops.out import resize

    fits = torch.can_cast(result.dtype, out.dtype) if op in CASTS_TO_OUT else result.dtype == out.dtype
    if not fits or result.device != out.device:
        raise RuntimeError(
            f"{op}: {result.dtype} on {result.device} cannot go in an out= of {out.dtype} on {out.device}"
        )
    if out.shape != result.shape:
        resize(out, result.shape, dense_strides(result.shape))
    return out.copy_(result)
