"""Records a whole call: its launches, and what its Python code asks of torch around them."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from gemsedu.runtime import ghosts
from gemsedu.runtime.effects import GARBAGE
from gemsedu.runtime.errors import calling_line
from gemsedu.runtime.interception import watching
from gemsedu.runtime.recording import BIG_BYTES, Recording, TorchOp, View

_METADATA_ONLY = {
    "_unsafe_view",
    "_reshape_alias",
    "set_",
    "resize_",
    "is_same_size",
    "is_pinned",
    "record_stream",
}
_MAY_ASSERT = re.compile("index|take|gather|scatter|put|embedding|assert|repeat_interleave")
_FACTORIES = {
    torch.empty,
    torch.empty_strided,
    torch.zeros,
    torch.ones,
    torch.full,
    torch.tensor,
    torch.arange,
}


def tensors_in(things: Any) -> list[torch.Tensor]:
    """The tensors in any nest of lists, tuples and dicts."""
    return [leaf for leaf in tree_leaves(things) if isinstance(leaf, torch.Tensor)]


@contextmanager
def record(recording: Recording, arguments: Any = ()) -> Iterator[Recording]:
    """Fills `recording` with what the body does. Its launches are simulated, on any machine."""
    recording.views += map(View.of, tensors_in(arguments))
    with watching(recording), _OpWatcher(recording), _DeviceWatcher(recording):
        yield recording


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op imports torch._dynamo, which takes seconds


class _OpWatcher(DispatchMode):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            tensors = tensors_in((args, kwargs))
            if any(tensor.is_meta for tensor in tensors) or str(kwargs.get("device")) == "meta":
                return op(*args, **kwargs)
            key = _key_that_opens(op, tensors, kwargs)
            if key is None:
                return self._run(op, args, kwargs, tensors)
        with self:
            return op.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)

    def _run(self, op: Any, args: Any, kwargs: dict[str, Any], tensors: list[torch.Tensor]) -> Any:
        recording, name = self.recording, op.overloadpacket.__name__
        is_view = op.is_view or torch.Tag.inplace_view in op.tags or name in _METADATA_ONLY
        reads = [View.of(tensor) for tensor in tensors]
        if not is_view and _MAY_ASSERT.search(name) and any(tensor.is_cuda for tensor in tensors):
            _rehearse(op, args, kwargs, tensors)
        if recording.ghosts is not None and not is_view:
            result = ghosts.run(recording, op, args, kwargs, tensors)
        else:
            result = op(*args, **kwargs)
        made = [View.of(tensor) for tensor in tensors_in(result)]
        recording.views += made
        if "empty" in name or (name == "resize_" and not reads[0].numel):
            if recording.strict and made[0].storage.nbytes() < BIG_BYTES:
                result.new_empty(0, dtype=torch.uint8).set_(made[0].storage).fill_(GARBAGE)
        elif not is_view:
            shape_only = name.endswith("_like") or name.startswith("new_")
            recording.events.append(
                TorchOp(name, calling_line(sys._getframe()), [] if shape_only else reads, made)
            )
        return result


def _rehearse(op: Any, args: Any, kwargs: dict[str, Any], tensors: list[torch.Tensor]) -> None:
    """On the CPU a bad index raises an ordinary error. On a GPU torch asserts, and the context is lost."""
    if all(tensor.numel() < BIG_BYTES for tensor in tensors):
        args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to("cpu", copy=True), (args, kwargs))
        op(*args, **kwargs)


def _key_that_opens(op: Any, tensors: list[torch.Tensor], kwargs: dict[str, Any]) -> Any:
    """For an op that is only a wrapper of others, the dispatch key that runs its insides in plain sight.

    Those are a user's `torch.library` ops and, in inference mode, the likes of `.contiguous()`.
    """
    keys = torch._C.DispatchKey
    if op.namespace == "aten" and not op.has_kernel_for_dispatch_key(keys.CompositeImplicitAutograd):
        return None
    on_gpu = any(tensor.is_cuda for tensor in tensors) or "cuda" in str(kwargs.get("device"))
    return keys.CUDA if on_gpu else keys.CPU


class _DeviceWatcher(TorchFunctionMode):
    """Notes what only matters beside a GPU: tensors made with no `device=`, and copies that do not wait."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.no_device, self.queued = recording.no_device, recording.queued

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if not isinstance(result, torch.Tensor):
            return result
        if function in _FACTORIES and kwargs.get("device") is None and kwargs.get("out") is None:
            if torch.utils._device.CURRENT_DEVICE is None:
                self.no_device[View.of(result).owner] = calling_line(sys._getframe())
        elif function in (torch.Tensor.to, torch.Tensor.type_as, torch.as_tensor, torch.asarray):
            given = [*args[1:], *kwargs.values()]
            if any(isinstance(thing, torch.device | torch.Tensor | str) for thing in given):
                self.no_device.pop(View.of(result).owner, None)
            if kwargs.get("non_blocking"):
                self.queued.add(View.of(result).owner)
        return result
