"""The decorators that compile Numba kernels."""

import logging
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic, is_jitted

from showonce.numba_internals import NO_RUNTIME_OPTIONS, NO_WRAPPER_OPTIONS, enable_fast_cache

Function = TypeVar("Function", bound=Callable[..., Any])
log = logging.getLogger(__name__)

# Everything in fast maths but the promise that no value is NaN or infinite, which would void our bounds guards.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}}


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk, without the GIL."""
    # Numba's cache tracks only the kernel's own file. The cache file is named by __qualname__, so hash the helpers in.
    digest = zlib.crc32(b"".join(Path(name).read_bytes() for name in sorted(_find_helper_files(function.__globals__))))
    function.__qualname__ += f"_{digest:08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    enable_fast_cache(compiled, function)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It has no wrapper, so Python cannot call it."""
    return cast(Function, numba.njit(**NO_WRAPPER_OPTIONS, **_OPTIONS)(function))


def nonallocating_helper(function: Function) -> Function:
    """Compile a helper that cannot allocate, and so does no reference counting."""
    return cast(Function, numba.njit(**NO_WRAPPER_OPTIONS, **NO_RUNTIME_OPTIONS, **_OPTIONS)(function))


def llvm_intrinsic(builder: Callable[..., Any]) -> Callable[..., Any]:
    """Define portable vector operations in LLVM IR, for loops that the auto-vectoriser misses."""
    return cast(Callable[..., Any], intrinsic(builder))


def _find_helper_files(namespace: dict[str, Any]) -> set[str]:
    """This module's file, and those of the modules whose compiled functions it imports, however indirectly."""
    imported = {value.py_func.__module__ for value in namespace.values() if is_jitted(value)}
    others = (_find_helper_files(vars(sys.modules[name])) for name in imported - {namespace["__name__"]})
    return {namespace["__file__"]}.union(*others)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and str(started.data["dispatcher"].py_func.__module__).startswith("showonce"):
            self.announced = True
            log.warning("compiling for this processor; this happens once and takes up to a minute")

    def on_end(self, ended: Any) -> None:
        """Required by the listener interface."""


event.register("numba:compile", _CompileNotice())
