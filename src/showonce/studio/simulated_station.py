"""The simulated cell, driven on its own thread, in real time."""

from __future__ import annotations

import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from showonce.errors import InputError, ShowOnceError
from showonce.geometry import Array
from showonce.sim import PART_TYPES, PickAttempt, Simulation
from showonce.sim.cell import TICK_S
from showonce.studio.image_store import SIMULATED_CAMERA, ImageStore
from showonce.studio.project import Project
from showonce.studio.station_monitors import CellCommand, CellState, StationMonitor, StationState

DIRECTORY = "simulated-cell"
_BUMP_MM = 3.0
log = logging.getLogger(__name__)


class _ClosingError(Exception):
    """Unwinds the robot's program from the middle of a move."""


class SimulatedStation(StationMonitor):
    def __init__(self, project: Project, images: ImageStore) -> None:
        super().__init__(project, images, f"{DIRECTORY}/overhead.toml")
        self._simulation = simulation = Simulation(project.resolve_path(DIRECTORY))
        simulation.cell.on_tick = self._on_tick
        images.cameras[SIMULATED_CAMERA] = simulation.overhead.camera
        self._commands = queue.SimpleQueue[CellCommand | Literal["prepare"] | None]()
        self._closing = threading.Event()
        self._activity, self._problem, self._last_outcome = "Starting", "", ""
        self._is_running = self._is_bumped = False
        self._attempt_count = self._lifted_count = self._remaining_count = 0
        self._tick_deadline: float | None = None
        self._commands.put("prepare")
        self._thread = threading.Thread(target=self._execute_commands, name="showonce-cell", daemon=True)
        self._thread.start()

    def send_command(self, command: CellCommand) -> None:
        """Return immediately. Commands that move the robot are queued."""
        camera = self._simulation.overhead.camera
        if command in ("run", "pause"):
            self._is_running = command == "run"
        if command == "unplug":
            camera.unplugged = not camera.unplugged
        elif self._commands.qsize() > 10:
            raise InputError("the simulated robot is still busy with earlier commands")
        else:
            self._commands.put(command)

    def render_overview(self) -> Array:
        return self._simulation.overview((480, 360))

    def get_state(self) -> StationState:
        setup = self._simulation.overhead
        state = self._describe_station("simulate", setup.station, setup.server)
        state.problems |= {"cell": self._problem} if self._problem else {}
        state.cell = CellState(
            activity=self._activity,
            running=self._is_running,
            unplugged=setup.camera.unplugged,
            bumped=self._is_bumped,
            lifted=self._lifted_count,
            attempts=self._attempt_count,
            verdict=self._last_outcome,
        )
        return state

    def close(self) -> None:
        self._images.cameras.pop(SIMULATED_CAMERA, None)
        self._closing.set()
        self._commands.put(None)
        self._thread.join()
        self._simulation.close()

    def _execute_commands(self) -> None:
        while not self._closing.is_set():
            command = "pick" if self._is_running and self._commands.empty() else self._commands.get()
            try:
                self._execute_command(command)
            except _ClosingError:
                return
            except Exception as error:  # the page shows it, and the cell accepts further commands
                if not isinstance(error, ShowOnceError):
                    log.exception("the simulated cell failed")
                self._problem, self._is_running = str(error), False

    def _execute_command(self, command: str | None) -> None:
        self._problem = ""
        match command:
            case "prepare":
                with self._track_activity("Calibrating the camera"):
                    self._simulation.calibrate()
                with self._track_activity("Teaching the parts"):
                    self._simulation.teach()
                    self._scatter_parts()
                    self._simulation.station.find()
            case "scatter":
                self._scatter_parts()
                self._simulation.station.find()
            case "bump":
                self._simulation.cell.bump_camera(-_BUMP_MM if self._is_bumped else _BUMP_MM, 0)
                self._is_bumped = not self._is_bumped
            case "pick":
                if not self._remaining_count:
                    self._scatter_parts()
                with self._track_activity("Picking", in_real_time=True):
                    self._record_attempt(self._simulation.pick())

    def _scatter_parts(self) -> None:
        """Two parts have no guaranteed clearance, so that the page can show refusals."""
        self._remaining_count = len(self._simulation.scatter(len(PART_TYPES) + 1, clear_count=len(PART_TYPES) - 1))

    def _record_attempt(self, attempt: PickAttempt) -> None:
        if attempt.reason:
            self._last_outcome = f"No pick: {attempt.reason.replace('_', ' ')}"
            self._remaining_count = 0
            self._is_running = self._is_running and not (self._is_bumped or self._simulation.overhead.camera.unplugged)
            return
        lifted = attempt.lifted and not attempt.collided
        self._last_outcome = f"{'Lifted' if lifted else 'Failed to lift'} the {attempt.offered}"
        if attempt.error_mm is not None:
            self._last_outcome += f", {attempt.error_mm:.2f} mm from the true grasp"
        self._attempt_count, self._lifted_count, self._remaining_count = (
            self._attempt_count + 1,
            self._lifted_count + lifted,
            self._remaining_count - 1,
        )

    @contextmanager
    def _track_activity(self, activity: str, in_real_time: bool = False) -> Iterator[None]:
        self._activity, self._tick_deadline = activity, time.monotonic() if in_real_time else None
        try:
            yield
        finally:
            self._activity, self._tick_deadline = "", None

    def _on_tick(self) -> None:
        if self._tick_deadline is not None:
            self._tick_deadline += TICK_S
        if self._closing.wait(max(self._tick_deadline - time.monotonic(), 0) if self._tick_deadline else 0):
            raise _ClosingError
