"""Launch a kernel for a fraction of what `kernel[grid](...)` costs.

An ordinary launch inspects every argument to find the right compiled kernel. A `Launch` does that once,
and from then on hands plain addresses to Triton's launcher.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._C._dynamo.guards import _empty_strided_cuda  # type: ignore[attr-defined]

from gemsedu.runtime import interception
from gemsedu.runtime.interception import watched
from gemsedu.runtime.warmup import TRITON_3_6, warm_up

_loading = threading.RLock()  # Triton shows a kernel to other threads before it has finished loading it
# The public forms cost a microsecond each. A build of torch without CUDA lacks these, and never needs them.
_current_device: Any = getattr(torch._C, "_cuda_getDevice", None)
_current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)


class _Pointer:
    """Stands for a tensor at compile time. Its odd address keeps Triton from assuming any alignment."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    def data_ptr(self) -> int:
        return 1


def _stand_in(value: Any, wide: bool) -> Any:
    """`value` with each integer replaced by one that Triton finds nothing special about.

    Triton compiles anew when an integer is 1 or a multiple of 16. Inside a tuple it cannot be told not to.
    """
    if isinstance(value, tuple):
        items = [_stand_in(item, wide) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if type(value) is int:
        return 2**32 + 1 if wide else 3
    return value


def _reinterpret(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if tensor.element_size() > dtype.itemsize:
        tensor = torch.view_as_real(tensor)
    return tensor if tensor.dtype == dtype else tensor.view(dtype)


class Launch:
    """A kernel with its grid and all of its arguments fixed, but for the addresses.

    The kernel's parameters come in this order: a pointer for each of `dtypes`; any further addresses, which
    are given with each call; `numbers`, which are int64 if `wide` and else int32; and `constants`.
    """

    def __init__(
        self,
        kernel: Any,
        programs: int,
        dtypes: Sequence[torch.dtype],
        numbers: tuple = (),
        constants: tuple = (),
        *,
        wide: bool = False,
        **options: Any,
    ) -> None:
        self.kernel, self.dtypes = kernel, dtypes
        # Triton would write a check for every sum, which takes time even where it is dropped again.
        self.options = {"sanitize_overflow": False, **options}
        self.numbers, self.constants, self.wide = numbers, constants, wide
        self._grid, self._fixed = (programs, 1, 1), (*numbers, *constants)
        self._launcher: Callable[..., None] | None = None

    def __call__(self, tensors: Sequence[torch.Tensor], addresses: Sequence) -> None:
        """Run on the current stream. `tensors` are all that `addresses` lead to, the pointers' first."""
        if self._launcher and not watched() and (self._only_gpu or self._device == _current_device()):
            self._launcher(
                *self._grid, _current_stream(self._device), *self._middle, *addresses, *self._fixed
            )
        elif watched() or not tensors[0].is_cuda:
            self._simulate(tensors, addresses)
        else:
            with _loading, torch.cuda.device(tensors[0].device):
                if not self._launcher:
                    self._bind(warm_up(self.kernel, self.stand_ins(addresses), self.options))
                self(tensors, addresses)

    def stand_ins(self, addresses: Sequence) -> tuple:
        """Arguments that give one compiled kernel whatever the sizes and addresses are."""
        further = _stand_in(tuple(addresses[len(self.dtypes) :]), wide=True)
        return (*map(_Pointer, self.dtypes), *further, *_stand_in(self.numbers, self.wide), *self.constants)

    def _simulate(self, tensors: Sequence[torch.Tensor], addresses: Sequence) -> None:
        count = len(self.dtypes)
        args = (*map(_reinterpret, tensors, self.dtypes), *addresses[count:], *self._fixed)
        like = self.stand_ins(addresses)
        interception.run(self.kernel, self._grid, *args, like=like, reachable=tensors[count:], **self.options)

    def _bind(self, compiled: Any) -> None:
        self._compiled = compiled  # Triton may unload a kernel that nothing refers to
        self._device, self._only_gpu = _current_device(), torch.cuda.device_count() == 1
        launcher = compiled.run  # loads the kernel, which sets `compiled.function`
        self._middle: tuple = (compiled.function, compiled.packed_metadata, None, None, None)  # no hooks
        if TRITON_3_6:  # skip its Python layer, which only makes scratch memory that we never ask for
            self._middle = (compiled.function, False, False, None, None, *self._middle[1:])
        self._launcher = launcher.launch if TRITON_3_6 else launcher  # last: another thread may be looking


def allocator(
    shape: tuple, strides: tuple, dtype: torch.dtype, device: torch.device
) -> Callable[[], torch.Tensor]:
    """`torch.empty_strided` with these arguments, in half the time where the dispatcher can be skipped."""
    ordinary = partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)
    if device.type != "cuda" or torch.cuda.device_count() > 1:  # the short cut uses the current device
        return ordinary
    return lambda: ordinary() if watched() else _empty_strided_cuda(shape, strides, dtype)
