"""Request statistics in constant memory."""

from __future__ import annotations

import threading
from collections import Counter, deque
from dataclasses import dataclass

from showonce.station.reasons import Outcome
from showonce.station.results import Result

MAX_CYCLE_COUNT = 1000


@dataclass(frozen=True, slots=True)
class RequestCounts:
    """The field names are the keys of `showonce station check --json`."""

    requests: int
    outcomes: dict[str, int]
    refusals: dict[str, int]  # refused parts, by reason
    faults: dict[str, int]
    cycle_ms: tuple[float, ...]  # of the latest MAX_CYCLE_COUNT timed requests, oldest first


class RequestCounters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outcomes, self._refusals, self._faults = Counter[str](), Counter[str](), Counter[str]()
        self._cycles_ms: deque[float] = deque(maxlen=MAX_CYCLE_COUNT)
        self.request_count = 0

    def add_result(self, result: Result) -> None:
        with self._lock:
            self.request_count += 1
            self._outcomes[result.outcome.value] += 1
            self._refusals.update(reason.label for reason in result.list_refusal_reasons())
            if result.outcome is Outcome.FAULT:
                self._faults[result.reason.label] += 1
            elif result.is_timed:
                self._cycles_ms.append(result.cycle_ms)

    def get_counts(self) -> RequestCounts:
        """Return a consistent snapshot."""
        with self._lock:
            outcomes, refusals, faults = map(dict, (self._outcomes, self._refusals, self._faults))
            return RequestCounts(self.request_count, outcomes, refusals, faults, tuple(self._cycles_ms))
