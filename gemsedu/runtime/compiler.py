"""Compiles a launch for an H100 with Triton's own compiler, with no GPU present."""

import re
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import triton
import triton.language as tl
from triton._C.libtriton import ir as mlir
from triton._C.libtriton import passes
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction, create_function_from_signature

from gemsedu.runtime import diagnostics, ir
from gemsedu.runtime.errors import CannotSimulate, CompileError, Line, UnusableConfig

TARGET = GPUTarget("cuda", 90, 32)
MAX_WARPS = 32
MAX_SHARED_BYTES = 227 * 1024
MODULES_PER_KERNEL = 256

_BACKEND = make_backend(TARGET)


class Specialisation:
    """A kernel together with all that the JIT fixes at compile time for one launch."""

    def __init__(
        self,
        kernel: JITFunction,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        like: Sequence[Any] | None = None,
    ) -> None:
        self.kernel = kernel
        self._cache = _cache_of(kernel)
        self.debug = bool(kwargs.get("debug", kernel.debug) or triton.knobs.runtime.debug)
        kwargs = {"enable_fp_fusion": True, **kwargs, "debug": self.debug}
        self.arguments: dict[str, Any]
        try:
            self.arguments, self._traits, self._options = self._cache.bind(*(like or args), **kwargs)
        except Exception as error:
            raise diagnostics.explain(error, self.name, []) from None
        self.arguments.update(zip(kernel.arg_names, args, strict=False) if like else ())
        self.num_warps: int = self._options.get("num_warps", 4)

    @property
    def name(self) -> str:
        return str(self.kernel.__name__)

    @property
    def constants(self) -> dict[str, Any]:
        """The arguments marked `tl.constexpr`."""
        return {p.name: self.arguments[p.name] for p in self.kernel.params if p.is_constexpr}

    @property
    def signature(self) -> dict[str, Any]:
        """The type of each parameter, as Triton writes it."""
        return {name: type_ for name, (type_, _) in zip(self.arguments, self._traits, strict=True)}

    @property
    def runtime_arguments(self) -> list[tuple[str, Any]]:
        """What the compiled kernel receives, by name: tuples flattened, constants left out."""
        return [
            (name, value)
            for (parameter, argument), (type_, _) in zip(self.arguments.items(), self._traits, strict=True)
            for name, leaf_type, value in _leaves(parameter, type_, argument)
            if leaf_type != "constexpr"
        ]

    @cached_property
    def key(self) -> str:
        """Equal for launches that share their IR. Alignment is left out: it changes only the speed."""
        parts = [
            (name, type_, getattr(value, "cache_key", value) if type_ == "constexpr" else None)
            for (parameter, argument), (types, _) in zip(self.arguments.items(), self._traits, strict=True)
            for name, type_, value in _leaves(parameter, types, argument)
        ]
        return repr((parts, self._options))

    @cached_property
    def module(self) -> ir.Module:
        """The IR, straight from the compiler's front end."""
        modules = self._cache.modules
        if self.key not in modules:
            if len(modules) >= MODULES_PER_KERNEL:
                modules.clear()
            with self._refusals() as caught:
                text = self._ir_text()
            module = ir.parse(text)
            for op in (op for block in module.kernel.regions[0].values() for op in block.ops):
                if op.name == "tt.return" and op.operands:  # the back end would refuse it, and say much less
                    raise CompileError(
                        diagnostics.refused(self.name), op.line, "A kernel cannot return a value."
                    )
            modules[self.key] = module
            module.warnings = list({(str(w.message), Line.at(w.filename, w.lineno)): 0 for w in caught})
        return modules[self.key]

    @cached_property
    def compiled(self) -> Any:
        """Triton's CompiledKernel: all the way to machine code."""
        with self._refusals():
            source, options = self._source()
            compiled = triton.compile(source, target=TARGET, options=options.__dict__)
        if compiled.metadata.shared > MAX_SHARED_BYTES:
            need = f"{compiled.metadata.shared} bytes of shared memory; an H100 has {MAX_SHARED_BYTES}"
            raise UnusableConfig(diagnostics.refused(self.name), detail=f"Its blocks need {need}.")
        return compiled

    @property
    def asm(self) -> Mapping[str, Any]:
        """Each stage of the compiler's output, as on the object that a real launch returns."""
        return dict(self.compiled.asm)

    @property
    def ptx(self) -> str:
        return str(self.asm["ptx"])

    @cached_property
    def resources(self) -> dict[str, int]:
        """What a thread uses, as cuobjdump names it: REG, STACK (spills), SHARED, LOCAL."""
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(self.compiled.asm["cubin"])
            file.flush()
            command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
            usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return {name: int(count) for name, count in re.findall(r"([A-Z]+):(\d+)", usage)}

    def _source(self, **overrides: Any) -> tuple[ASTSource, Any]:
        options = self._options | overrides
        options, *parts = self.kernel._pack_args(_BACKEND, options, self.arguments, self._traits, options)
        if options.num_warps > MAX_WARPS:
            raise UnusableConfig(
                diagnostics.refused(self.name),
                detail=f"num_warps is {options.num_warps}; {MAX_WARPS} is the most.",
            )
        return ASTSource(self.kernel, *parts), options

    def _ir_text(self) -> str:
        # Assertions are always kept, so that one which a GPU would skip can be pointed out.
        source, options = self._source() if self.debug else self._source(debug=True, sanitize_overflow=False)
        if any(str(type_).startswith("tensordesc") for type_ in source.signature.values()):
            raise CannotSimulate("The simulator cannot take a TensorDescriptor as an argument.")
        context = mlir.context()
        mlir.load_dialects(context)
        _BACKEND.load_dialects(context)
        codegen = _BACKEND.get_codegen_implementation(options)
        module = source.make_ir(TARGET, options, codegen, _BACKEND.get_module_map(), context)
        text = str(module.str())
        if "tt.make_tensor_" not in text:
            return text
        # Block pointers and descriptors: the compiler turns them into plain pointers and masks.
        manager = mlir.pass_manager(context)
        passes.common.add_inliner(manager)
        if "tt.make_tensor_ptr" in text:
            passes.ttir.add_rewrite_tensor_pointer(manager)
        passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
        manager.run(module, "lower_pointers")
        return str(module.str())

    def _refusals(self) -> AbstractContextManager[list[warnings.WarningMessage]]:
        return diagnostics.listening(self.name, lambda: _reachable(self.kernel))


class _KernelCache:
    def __init__(self, kernel: JITFunction, uses: list[Any]) -> None:
        self.bind = create_function_from_signature(kernel.signature, kernel.params, _BACKEND)
        self.uses = uses
        self.modules: dict[str, ir.Module] = {}


def _cache_of(kernel: JITFunction) -> _KernelCache:
    """The kernel's cache, made anew once a notebook cell has redefined a helper or a constant of it."""
    functions = _reachable(kernel)
    uses = [value for function in functions for value in _globals_used(function)]
    cache: _KernelCache | None = getattr(kernel, "_gemsedu_cache", None)
    if cache and list(map(id, cache.uses)) == list(map(id, uses)):
        return cache
    if cache:
        for function in functions:
            function.hash, function.used_global_vals = None, {}
        kernel.device_caches.clear()
    kernel._gemsedu_cache = cache = _KernelCache(kernel, uses)
    return cache


def _globals_used(function: JITFunction) -> list[Any]:
    scope = function.get_capture_scope()
    code = function.fn.__code__
    values = (scope.get(name) for name in code.co_names + code.co_freevars)
    return [value for value in values if isinstance(value, JITFunction | tl.constexpr)]


def _reachable(kernel: JITFunction) -> list[JITFunction]:
    """The kernel and the helpers that it names, at any depth."""
    found = [kernel]
    for function in found:
        helpers = [value for value in _globals_used(function) if isinstance(value, JITFunction)]
        found += [helper for helper in helpers if id(helper) not in map(id, found)]
    return found


def _leaves(name: str, type_: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(type_, tuple):
        for i, (item_type, item) in enumerate(zip(type_, value, strict=True)):
            yield from _leaves(f"{name}[{i}]", item_type, item)
    else:
        yield name, type_, value
