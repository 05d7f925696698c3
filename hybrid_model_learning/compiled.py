"""How inner loops are compiled and cached."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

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
    return _cached(njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing on the heap, so that it counts no references."""
    return _cached(njit(nogil=True, no_cfunc_wrapper=True, _nrt=False, **_OPTIONS)(function))


def step(function: Function) -> Function:
    """A part of a kernel, inlined into its callers. It allocates nothing on the heap."""
    return cast(Function, njit(forceinline=True, _nrt=False, **_INTERNAL, **_OPTIONS)(function))


def _cached(dispatcher: Any) -> Any:
    dispatcher._cache = _DependencyCache(dispatcher.py_func)
    return dispatcher


class _DependencyCache(FunctionCache):
    """numba notices edits to a kernel's own file only. This notices those to its steps too."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        sources = sorted(_source_files(self._py_func))
        digest = hashlib.sha256(b"".join(Path(source).read_bytes() for source in sources))
        return super()._index_key(sig, codegen), digest.hexdigest()


@cache
def _source_files(function: Any) -> frozenset[str]:
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    inner = (getattr(value, "py_func", None) or getattr(value, "_defn", None) for value in named)
    steps = [step for step in inner if isinstance(step, FunctionType) and step is not function]
    return frozenset({function.__code__.co_filename}.union(*map(_source_files, steps)))
