"""Timing of one call, reported with its result so that a fast wrong result is visible."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from showonce.geometry import Array

Result = TypeVar("Result")
Size = tuple[int, int]
DEFAULT_SIZE = (1280, 960)
_RUN_COUNT_RANGE = (3, 30)  # at least, at most
_MIN_TOTAL_S = 0.4


@dataclass(frozen=True)
class BenchOptions:
    seed: int
    threads: int
    quick: bool

    @property
    def sizes(self) -> tuple[Size, ...]:
        return ((320, 240),) if self.quick else ((320, 240), DEFAULT_SIZE, (2592, 1944), (5120, 3840))

    @property
    def default_size(self) -> Size:
        return self.sizes[0] if self.quick else DEFAULT_SIZE


class BenchRow(NamedTuple):
    job: str
    by: str  # a method, or an interface
    frame: str
    ms: float | None
    answer: str


def time_call(
    job: str, by: str, frame: Array, call: Callable[[], Result], describe: Callable[[Result], str]
) -> BenchRow:
    """The median of several calls, after one that warms up."""
    call()
    times: list[float] = []
    while len(times) < _RUN_COUNT_RANGE[0] or (len(times) < _RUN_COUNT_RANGE[1] and sum(times) < _MIN_TOTAL_S):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return BenchRow(job, by, f"{frame.shape[1]}x{frame.shape[0]}", 1e3 * statistics.median(times), describe(result))


def make_skipped_row(job: str, by: str, remedy: str) -> BenchRow:
    return BenchRow(job, by, "", None, f"skipped: {remedy}")
