"""The active fault of each station component."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from showonce.station.reasons import Outcome, Reason, StationError, map_errors_to

log = logging.getLogger(__name__)


class Fault(NamedTuple):
    reason: Reason
    detail: str


class FaultTracker:
    def __init__(self) -> None:
        self._faults: dict[str, Fault] = {}

    def get_faults(self) -> dict[str, Fault]:
        """Return a copy, by component, oldest first."""
        return dict(self._faults)

    def clear_fault(self, component: str) -> None:
        if self._faults.pop(component, None):
            log.info("%s: recovered", component)

    @contextmanager
    def track_component(self, component: str, reason: Reason, log_level: int = logging.WARNING) -> Iterator[None]:
        """Record and re-raise a fault in the block, with `reason` unless it has one. Success clears the fault."""
        try:
            with map_errors_to(reason):
                yield
        except StationError as error:
            fault = Fault(error.reason, str(error))
            if fault.reason.outcome is Outcome.FAULT and self._faults.get(component) != fault:
                log.log(log_level, "%s: %s", component, error)
                self._faults[component] = fault
            raise
        self.clear_fault(component)
