"""Decides where kernels run, and gets Triton ready for that."""

import gc
import os
import shutil
import sys
import sysconfig
import warnings
from functools import cache

import torch
import triton

SUPPORTED_TRITON = ((3, 6), (3, 9))
OLDEST_GPU = (8, 0)  # compute capability


def triton_problem() -> str | None:
    oldest, newest = SUPPORTED_TRITON
    if oldest <= tuple(map(int, triton.__version__.split(".")[:2])) <= newest:
        return None
    versions = f"triton>={oldest[0]}.{oldest[1]},<{newest[0]}.{newest[1] + 1}"
    return f"gemsedu does not work with Triton {triton.__version__}. Run: pip install '{versions}'"


def gpu_problem() -> str | None:
    """Why a GPU that is present cannot run Triton kernels."""
    if not torch.cuda.is_available():
        return None
    name = torch.cuda.get_device_name()
    if torch.version.hip:
        return f"The {name} is not an NVIDIA GPU, which is the kind that gemsedu supports."
    if (capability := torch.cuda.get_device_capability()) < OLDEST_GPU:
        return f"The {name} has compute capability {capability[0]}.{capability[1]}; Triton needs 8.0 or more."
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "Triton needs a C compiler to launch on a GPU, and there is none. Run: sudo apt install gcc"
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        return "Triton needs Python's C headers to launch on a GPU. Run: sudo apt install python3-dev"
    return None


@cache
def choose_device() -> str:
    if problem := triton_problem():
        raise RuntimeError(problem)
    wanted = _wanted_device()
    if wanted != "cpu" and torch.cuda.is_available() and not gpu_problem():
        from gemsedu.runtime.warmup import start_triton  # which an unsupported Triton could not import

        start_triton()  # while the program makes its tensors
        return "cuda"
    if wanted == "cuda":
        raise RuntimeError(
            f"GEMSEDU_DEVICE is cuda, but no GPU is usable. {gpu_problem() or 'torch sees none.'}"
        )
    if wanted != "cpu" and (problem := gpu_problem()):
        warnings.warn(f"{problem} The course goes on in the simulator, on the CPU.", stacklevel=3)
    _simulate_always()
    return "cpu"


def prepare_triton() -> None:
    """Called once Triton is imported. A GPU is not looked at yet: that starts CUDA, which is slow."""
    if problem := triton_problem():
        warnings.warn(problem, stacklevel=2)
        return
    if triton.knobs.runtime.interpret:
        _leave_interpreter()
    if _wanted_device() == "cpu" or not torch.cuda.device_count():
        _simulate_always()


def _wanted_device() -> str:
    wanted = os.environ.get("GEMSEDU_DEVICE", "").strip().lower()
    if wanted not in ("", "cpu", "cuda"):
        raise ValueError(f"GEMSEDU_DEVICE is {wanted!r}. Set it to cpu or cuda, or leave it unset.")
    return wanted


def _simulate_always() -> None:
    from gemsedu.runtime.interception import simulate_always

    simulate_always()


def _leave_interpreter() -> None:
    """Undoes TRITON_INTERPRET=1, under which kernels, and Triton's own helpers, cannot be compiled."""
    triton.knobs.runtime.interpret = False
    interpreter = sys.modules["triton.runtime.interpreter"]

    # Python lets an object change its class only if both classes' first bases lead to the same root.
    class Root(triton.runtime.KernelInterface):
        pass

    class JITFunction(Root, triton.JITFunction):
        pass

    for kernel in [thing for thing in gc.get_objects() if type(thing) is interpreter.InterpretedFunction]:
        function, options = kernel.fn, kernel.kwargs
        kernel.__class__ = JITFunction
        kernel.__init__(function, **options)
        if function.__module__.startswith("triton.language") and hasattr(
            triton.language.tensor, function.__name__
        ):
            setattr(triton.language.tensor, function.__name__, kernel)
