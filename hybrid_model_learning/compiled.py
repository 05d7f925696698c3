"""How inner loops are compiled and cached."""

import gc
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])
njit: Any = numba.njit  # Its annotations leave out most of its options.

# Full fastmath would remove the NaN checks that mark missing samples.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
}
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A compiled entry point: cached on disk, and free of the interpreter's lock."""
    return _entry_point(function, pipeline_class=_KernelCompiler)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing on the heap, so that it counts no references."""
    return _entry_point(function, pipeline_class=_KernelCompiler, _nrt=False)


def compact_kernel(function: Function) -> Function:
    """A lean kernel whose loops stay as written, and so compile sooner.

    It suits loops that are short, or that already work on vectors.
    """
    return _entry_point(function, pipeline_class=_CompactCompiler, _nrt=False)


def step(function: Function) -> Function:
    """A part of a kernel, inlined into its callers. It allocates nothing on the heap."""
    options = {"forceinline": True, "pipeline_class": _StepCompiler, "_nrt": False}
    return cast(Function, njit(**options, **_INTERNAL, **_OPTIONS)(function))


def _entry_point(function: Any, **options: Any) -> Any:
    dispatcher = njit(nogil=True, no_cfunc_wrapper=True, **options, **_OPTIONS)(function)
    # numba caches beside the source, or else in the user's cache folder. It raises if neither
    # can be written, and the kernel is then compiled in each process.
    with suppress(RuntimeError):
        dispatcher._cache = _DependencyCache(function)
        dispatcher._cache.allocates = options.get("_nrt", True)
    return dispatcher


class _StepLibrary(JITCodeLibrary):
    """A step's code is only ever inlined, so it gets no machine code of its own."""

    codegen: Any = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CompactLibrary(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("optsize")
        super().add_ir_module(module)


class _KernelCompiler(Compiler):
    library_class: Any = JITCodeLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # Collections take a tenth of the compiler's time.
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _CompactCompiler(_KernelCompiler):
    library_class = _CompactLibrary


class _StepCompiler(_KernelCompiler):
    library_class = _StepLibrary


class _DependencyCache(FunctionCache):
    """numba notices edits to a kernel's own file only. This notices those to its steps too.

    Each signature has its own files: with a shared index, two processes that compile at once
    can be handed each other's code.
    """

    allocates = True

    def load_overload(self, sig: Any, context: Any) -> Any:
        """Lean code needs none of numba's library, which takes half a second to import."""
        return (super().load_overload if self.allocates else self._load_overload)(sig, context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        key = super()._index_key(sig, codegen)
        sources = sorted({__file__, *_source_files(self._py_func)})
        digest = _digest(b"".join(Path(source).read_bytes() for source in sources))
        name = f"{self._impl.filename_base}.{_digest(repr((sig, key[1])).encode())}"
        stamp = self._cache_file._source_stamp
        self._cache_file = IndexDataCacheFile(self._cache_path, f"{name}.{digest}", stamp)
        return key

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only a later compile.
            super().save_overload(sig, data)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@cache
def _source_files(function: Any) -> frozenset[str]:
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    inner = (getattr(value, "py_func", None) or getattr(value, "_defn", None) for value in named)
    steps = [step for step in inner if isinstance(step, FunctionType) and step is not function]
    return frozenset({function.__code__.co_filename}.union(*map(_source_files, steps)))
