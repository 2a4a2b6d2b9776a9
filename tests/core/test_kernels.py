"""The kernel decorators, and what they rely on in Numba's private interfaces."""

import json
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from showonce.kernels import helper, nonallocating_helper

HELPER_MODULE = """
from showonce.kernels import helper

@helper
def get_offset():
    return {offset}
"""
KERNEL_MODULE = """
from offsets import get_offset
from showonce.kernels import kernel

@kernel
def add_offset(value):
    return value + get_offset()
"""
SCRIPT = """
import json, sys
from sums import add_offset
result = add_offset(1)
print(json.dumps([result, bool(add_offset.stats.cache_hits), "numba.np.linalg" in sys.modules]))
"""


def run_kernel(directory, offset):
    """Return the result in a new process, whether the cache was hit, and whether the compiler was imported."""
    (directory / "offsets.py").write_text(HELPER_MODULE.format(offset=offset))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    return json.loads(subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=directory, env=environment))


def test_cache_loads_without_compiler_until_helper_changes(tmp_path):
    (tmp_path / "sums.py").write_text(KERNEL_MODULE)
    assert run_kernel(tmp_path, offset=1) == [2, False, True]
    assert run_kernel(tmp_path, offset=1) == [2, True, False]
    assert run_kernel(tmp_path, offset=5) == [6, False, True]


def test_helper_has_no_python_wrapper():
    increment = helper(lambda value: value + 1)
    assert numba.njit(lambda value: increment(value))(1) == 2
    assert "@_ZN7cpython" not in increment.inspect_llvm(increment.signatures[0])
    wrapped = numba.njit(lambda value: value + 1)
    wrapped(1)
    assert "@_ZN7cpython" in wrapped.inspect_llvm(wrapped.signatures[0])


def test_nonallocating_helper_has_no_runtime():
    allocate = nonallocating_helper(lambda count: len(np.empty(count)))
    with pytest.raises(numba.TypingError, match="NRT"):
        numba.njit(lambda count: allocate(count))(3)
