"""A snapshot of a station's readiness and counters."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from showonce.station.counters import RequestCounts
from showonce.station.reasons import Reason
from showonce.station.results import BackgroundState


@dataclass(frozen=True, slots=True)
class StationStatus:
    reason: Reason  # NONE when the station is ready to pick
    problems: dict[str, str]  # by component: camera, calibration, parts, background, journal
    background: BackgroundState
    counts: RequestCounts
    journal_dropped: int  # requests whose entry or frame was not written

    @property
    def ready(self) -> bool:
        return self.reason is Reason.NONE

    def to_dict(self) -> dict[str, Any]:
        return {
            "reason": self.reason.label,
            "problems": self.problems,
            "background": self.background.value,
            **asdict(self.counts),
            "journal_dropped": self.journal_dropped,
            "ready": self.ready,
        }
