"""A station as the Watch view sees it: run by the studio, or run elsewhere and followed through its journal."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections import Counter
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from showonce.cameras import Camera, is_device
from showonce.errors import InputError
from showonce.robots.server import Server
from showonce.station import Result, Station, StationConfig, load_config
from showonce.station.journal.entries import JournalEntry, list_entry_numbers, read_entry
from showonce.studio.errors import OutsideProjectError
from showonce.studio.image_store import ImageStore
from showonce.studio.lru_cache import LruCache
from showonce.studio.project import Project

DISPLAYED_CYCLE_COUNT = 200
Mode = Literal["run", "follow", "simulate"]
CellCommand = Literal["pick", "run", "pause", "scatter", "bump", "unplug"]


class ResultWithImage(BaseModel):
    result: dict[str, Any] = Field(description="As the journal keeps it.")
    picture: str | None


class CellState(BaseModel):
    activity: str = Field(description="What the simulated robot is doing; empty while it waits.")
    running: bool
    unplugged: bool
    bumped: bool
    lifted: int
    attempts: int
    verdict: str = Field(description="On the latest attempt, scored against the simulator's ground truth.")


class StationState(BaseModel):
    mode: Mode
    file: str
    ready: bool | None = Field(None, description="Null where it cannot be known.")
    problems: dict[str, str] = {}
    ports: dict[str, int] = {}
    connections: int | None = None
    outcomes: dict[str, int] = {}
    refusals: dict[str, int] = {}
    faults: dict[str, int] = {}
    cycle_ms: list[float] = []
    last: ResultWithImage | None = None
    cell: CellState | None = None


def load_project_config(project: Project, name: str) -> StationConfig:
    """Load a station file, and check that all its paths are inside the project directory."""
    config = load_config(project.resolve_file(name))
    paths = [config.calibration.file, config.calibration.background, config.journal.folder]
    paths += [path for part in config.parts for path in (part.file, part.grasp_file)]
    paths += [view.file for view in config.views]
    if not is_device(config.camera.source):
        paths.append(config.directory / config.camera.source)
    if outside := next((path for path in paths if not project.contains_path(path)), None):
        raise OutsideProjectError(f"{name} uses {outside}; open the studio on a directory that contains it too")
    return config


class StationMonitor(ABC):
    def __init__(self, project: Project, images: ImageStore, file: str) -> None:
        self.file, self._project, self._images = file, project, images
        self._entries = LruCache[JournalEntry](4 * DISPLAYED_CYCLE_COUNT)
        self._last_result: tuple[Result, ResultWithImage] | None = None

    @abstractmethod
    def get_state(self) -> StationState: ...

    @abstractmethod
    def close(self) -> None: ...

    def load_config(self) -> StationConfig:
        """Read the station file again."""
        return load_project_config(self._project, self.file)

    def read_journal(self, count: int, before: int | None = None) -> list[JournalEntry]:
        """Return entries, newest first. One that is corrupt, or was just deleted for the disk budget, is skipped."""
        directory, entries = self.load_config().journal.folder.resolve(), []
        numbers = list_entry_numbers(directory) if directory.is_dir() else []
        for number in [candidate for candidate in reversed(numbers) if before is None or candidate < before][:count]:
            with suppress(InputError):
                entries.append(self._read_entry(directory, number))
        return entries

    def _read_entry(self, directory: Path, number: int) -> JournalEntry:
        return self._entries.get_or_create((directory, number), lambda: read_entry(directory, number))

    def describe_entry(self, entry: JournalEntry) -> ResultWithImage:
        return ResultWithImage(
            result=entry.result, picture=self._project.get_name(entry.image_path) if entry.image_path else None
        )

    def _describe_station(self, mode: Mode, station: Station, server: Server) -> StationState:
        status, health, last, cached = station.get_status(), server.get_health(), station.last_result, self._last_result
        if last is not None and last.image is not None and (cached is None or cached[0] is not last):
            self._last_result = cached = (
                last,
                ResultWithImage(result=last.to_dict(), picture=self._images.store_live_image(last.image)),
            )
        return StationState(
            mode=mode,
            file=self.file,
            **{key: health[key] for key in ("ready", "problems", "connections")},
            ports=server.ports,
            outcomes=status.counts.outcomes,
            refusals=status.counts.refusals,
            faults=status.counts.faults,
            cycle_ms=list(status.counts.cycle_ms[-DISPLAYED_CYCLE_COUNT:]),
            last=cached[1] if cached else None,
        )


class HostedStation(StationMonitor):
    """What `showonce serve` runs. `cameras` are those already open, by source: a device can be opened only once."""

    def __init__(self, project: Project, images: ImageStore, file: str, cameras: dict[str, Camera]) -> None:
        super().__init__(project, images, file)
        config = self.load_config()
        with ExitStack() as stack:
            self.station = stack.enter_context(Station(config, cameras.get(config.camera.source)))
            self._server = stack.enter_context(Server(self.station))
            self._stack = stack.pop_all()

    def get_state(self) -> StationState:
        return self._describe_station("run", self.station, self._server)

    def close(self) -> None:
        self._stack.close()


class FollowedStation(StationMonitor):
    """Counts are of the latest journal entries. Readiness and connections come from its health link, if it has one."""

    def __init__(self, project: Project, images: ImageStore, file: str) -> None:
        super().__init__(project, images, file)
        if not self.load_config().journal.enabled:
            raise InputError(f"{file} keeps no journal, so it cannot be followed; enable it under [journal]")

    def get_state(self) -> StationState:
        entries = self.read_journal(DISPLAYED_CYCLE_COUNT)
        results = [entry.result for entry in reversed(entries)]
        refused = (result["refusals"] or [result] * (result["outcome"] == "refused") for result in results)
        return StationState(
            mode="follow",
            file=self.file,
            **self._fetch_health(),
            outcomes=Counter(result["outcome"] for result in results),
            refusals=Counter(refusal["reason"] for refusals in refused for refusal in refusals),
            faults=Counter(result["reason"] for result in results if result["outcome"] == "fault"),
            cycle_ms=[
                result["cycle_ms"]
                for result in results
                if result["request"] in ("find", "offset") and result["outcome"] != "fault"
            ],
            last=next((self.describe_entry(entry) for entry in entries if entry.image_path), None),
        )

    def _fetch_health(self) -> dict[str, Any]:
        links = self.load_config().links
        if (health_config := links.link_configs.get("health")) is None:
            return {"problems": {"links": "add [links.health] to the station file to see readiness and connections"}}
        host = "127.0.0.1" if links.listen.is_unspecified else str(links.listen)
        try:
            with closing(HTTPConnection(host, health_config.port, timeout=1)) as connection:
                connection.request("GET", "/health")
                health = json.load(connection.getresponse())
            return {key: health[key] for key in ("ready", "problems", "connections")}
        except (OSError, HTTPException, ValueError, LookupError):
            return {"ready": False, "problems": {"station": f"no answer on port {health_config.port}; is it running?"}}

    def close(self) -> None:
        """Another process owns the station, so there is nothing to close."""
