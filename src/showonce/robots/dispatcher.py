"""Maps each request to a call on the station, and its result to a reply."""

from __future__ import annotations

import logging
import threading
from collections import Counter

from showonce.robots.messages import (
    CalibrationReply,
    Command,
    OffsetReply,
    PickReply,
    Reply,
    Request,
    SampleReply,
    StatusCode,
    VersionReply,
)
from showonce.station import Outcome, Pick, Reason, Result, Station

log = logging.getLogger(__name__)


class Dispatcher:
    """Shared by all links. A `client` is any object that identifies one connection."""

    def __init__(self, station: Station) -> None:
        self.station = station
        self._lock = threading.Lock()
        self._reply_counts: Counter[tuple[str, str]] = Counter()

    def handle_request(self, request: Request, client: object) -> Reply:
        """Never raises, since a robot that gets no reply waits indefinitely."""
        try:
            return self._dispatch_request(request, client)
        except Exception:
            log.exception("%s %d failed", request.command.name, request.id)
            return Reply(request.id, Reason.INTERNAL)

    def count_reply(self, link_name: str, reply: Reply) -> None:
        with self._lock:
            self._reply_counts[link_name, reply.label] += 1

    def get_reply_counts(self) -> dict[tuple[str, str], int]:
        """Return the counts by link name and status label."""
        with self._lock:
            return dict(self._reply_counts)

    def _dispatch_request(self, request: Request, client: object) -> Reply:
        station, queue = self.station, self.station.pick_queue
        match request.command:
            case Command.HELLO:
                return VersionReply(request.id, StatusCode.OK)
            case Command.STATUS:
                return VersionReply(request.id, station.get_status().reason or StatusCode.OK)
            case Command.NEXT:
                return _create_pick_reply(request, queue.take_next_pick(client))
            case Command.FIND:
                pick = queue.find_first_pick(client, lambda: station.find(request.subject or None, request.pose))
                return _create_pick_reply(request, pick)
        with queue.discard_picks():
            return self._dispatch_unqueued_request(request)

    def _dispatch_unqueued_request(self, request: Request) -> Reply:
        station, view = self.station, request.subject or 1
        match request.command:
            case Command.OFFSET:
                result = station.offset(view)
                if (offset := result.offset) is None:
                    return OffsetReply(request.id, _get_status(result))
                return OffsetReply(request.id, StatusCode.OK, view, offset.tool_from_goal, offset.distance_mm)
            case Command.SAMPLE if request.pose is not None:
                sample = station.add_sample(request.pose)
                return SampleReply(request.id, _get_status(sample), sample.sample_count)
            case Command.SOLVE:
                solution = station.solve_calibration()
                return CalibrationReply(request.id, _get_status(solution), solution.error_mm)
            case Command.GRASP if request.pose is not None:
                return Reply(request.id, _get_status(station.teach_grasp(request.pose)))
            case Command.VIEW:
                return Reply(request.id, _get_status(station.teach_view(view)))
            case Command.BACKGROUND:
                return Reply(request.id, _get_status(station.teach_background()))
            case Command.BEGIN:
                return Reply(request.id, _get_status(station.begin_calibration()))
        raise ValueError(f"{request.command.name} needs a pose")


def _get_status(result: Result) -> int:
    return StatusCode.OK if result.outcome is Outcome.OK else result.reason or Reason.INTERNAL


def _create_pick_reply(request: Request, pick: Pick | Reason) -> PickReply:
    if isinstance(pick, Reason):
        return PickReply(request.id, pick or StatusCode.NONE)
    return PickReply(request.id, StatusCode.OK, pick.part_number, pick.robot_from_tool, pick.opening_mm)
