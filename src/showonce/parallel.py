"""Distribution of one call's work over threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def map_in_order(function: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """The threads live for this call only, so callers share nothing and a forked process inherits no dead pool."""
    if threads == 1 or len(tasks) <= 2:  # starting threads costs about as much as one small task
        return [function(task) for task in tasks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, tasks))
