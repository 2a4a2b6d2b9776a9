"""Every use of Numba's private interfaces. pyproject.toml pins Numba to one minor release for this file.

Each saves time and changes no result. tests/core/test_kernels.py fails if a release of Numba breaks one.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Omit the wrappers that let Python and C call a function: half of the compile time.
NO_WRAPPER_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Omit Numba's runtime, and with it the reference counting of every array argument in a hot loop.
NO_RUNTIME_OPTIONS = {"_nrt": False}


class _FastLoadingCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def enable_fast_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Like `cache=True`, but load without importing the whole compiler, which saves 0.4 s of every command."""
    with suppress(RuntimeError):  # neither the install nor the user's cache directory is writable
        dispatcher._cache = _FastLoadingCache(function)
