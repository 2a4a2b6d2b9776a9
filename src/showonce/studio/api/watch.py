"""Watching a station, its journal, and the simulated cell."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, cast

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from showonce.errors import InputError
from showonce.station.journal.replay import replay_journal
from showonce.studio.api.files import create_jpeg_response
from showonce.studio.api.schemas import FileName, RequestBody
from showonce.studio.image_store import CAMERA
from showonce.studio.state import STATION_FILE, Studio, StudioState
from showonce.studio.station_monitors import (
    CellCommand,
    FollowedStation,
    HostedStation,
    Mode,
    ResultWithImage,
    StationMonitor,
    StationState,
)

if TYPE_CHECKING:
    from showonce.studio.simulated_station import SimulatedStation

router = APIRouter(prefix="/station", tags=["watch"])
MAX_ENTRY_COUNT = 500


class StartRequest(RequestBody):
    mode: Mode = Field(description="Run the station file here, follow one that runs elsewhere, or simulate a cell.")
    file: FileName = STATION_FILE


class JournalEntryModel(ResultWithImage):
    number: int
    time: datetime


class ReplayRequest(RequestBody):
    numbers: list[int] = Field(min_length=1, max_length=MAX_ENTRY_COUNT)


class ReplayedEntryModel(BaseModel):
    number: int
    result: dict[str, Any] | None
    differences: list[str]
    problem: str


class CellCommandRequest(RequestBody):
    order: CellCommand = Field(description="`bump` and `unplug` undo themselves when given again.")


@router.get("", operation_id="station_state")
def get_station_state(studio: Studio) -> StationState | None:
    monitor = studio.monitor
    return monitor.get_state() if monitor else None


@router.put("")
def start_station(studio: Studio, body: StartRequest) -> StationState:
    def create_monitor() -> StationMonitor:
        if body.mode == "simulate":
            from showonce.studio.simulated_station import SimulatedStation

            return SimulatedStation(studio.project, studio.images)
        if body.mode == "follow":
            return FollowedStation(studio.project, studio.images, body.file)
        cameras = {studio.camera_source: studio.images.get_camera(CAMERA)} if studio.camera_source else {}
        return HostedStation(studio.project, studio.images, body.file, cameras)

    studio.start_monitor(create_monitor)
    return studio.require_monitor().get_state()


@router.delete("", status_code=204)
def stop_station(studio: Studio) -> None:
    studio.stop_monitor()


@router.post("/find", operation_id="trigger")
def trigger_find(studio: Studio) -> dict[str, Any]:
    """Run a find request. Its picks are not sent to any robot."""
    if not isinstance(monitor := studio.require_monitor(), HostedStation):
        raise InputError("only a station that the studio runs can be triggered from here")
    return monitor.station.find().to_dict()


@router.get("/journal")
def read_journal(
    studio: Studio, count: Annotated[int, Query(ge=1, le=MAX_ENTRY_COUNT)] = 30, before: int | None = None
) -> list[JournalEntryModel]:
    """The newest entries first."""
    monitor = studio.require_monitor()
    return [
        JournalEntryModel(number=entry.number, time=entry.time, **dict(monitor.describe_entry(entry)))
        for entry in monitor.read_journal(count, before)
    ]


@router.post("/replay", operation_id="replay_journal")
def replay_entries(studio: Studio, body: ReplayRequest) -> list[ReplayedEntryModel]:
    """Run those entries again under the station's files as they are now, and say what differs."""
    return [
        ReplayedEntryModel(
            number=each.number,
            result=each.result.to_dict() if each.result else None,
            differences=list(each.differences),
            problem=each.problem,
        )
        for each in replay_journal(studio.require_monitor().load_config(), numbers=body.numbers)
    ]


def _require_simulated_station(studio: StudioState) -> SimulatedStation:
    monitor = studio.require_monitor()
    if not isinstance(monitor, HostedStation | FollowedStation):
        return cast("SimulatedStation", monitor)
    raise InputError("the station being watched is not the simulated cell")


@router.post("/cell", status_code=202, operation_id="order_cell")
def send_cell_command(studio: Studio, body: CellCommandRequest) -> None:
    _require_simulated_station(studio).send_command(body.order)


@router.get("/cell", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def show_cell(studio: Studio) -> Response:
    """The simulated cell from the side."""
    return create_jpeg_response(_require_simulated_station(studio).render_overview())
