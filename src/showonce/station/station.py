"""The station: the one path from a request to its result, which every interface uses."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from showonce.calibration import BoardNotFound, Session, rigid
from showonce.cameras import Camera, Frame
from showonce.errors import DeadlineExceeded, InputError, NoMatch, ShowOnceError
from showonce.geometry import Array
from showonce.station.config import StationConfig, load_config
from showonce.station.counters import RequestCounters
from showonce.station.faults import Fault, FaultTracker
from showonce.station.hardware import Hardware
from showonce.station.journal.writer import JournalWriter
from showonce.station.pick_queue import PickQueue
from showonce.station.pipeline import PickPipeline
from showonce.station.reasons import Reason, StationError, map_errors_to
from showonce.station.recipes import Recipe
from showonce.station.results import (
    AddSampleResult,
    BackgroundState,
    BeginCalibrationResult,
    CaptureResult,
    FindResult,
    OffsetResult,
    Result,
    SolveCalibrationResult,
    TeachBackgroundResult,
    TeachGraspResult,
    TeachViewResult,
)
from showonce.station.sections import NamedFileSection
from showonce.station.status import StationStatus

_RETRY_INTERVAL_S = 1.0
_ERROR_REASONS: dict[type[Exception], Reason] = {  # the first match applies
    DeadlineExceeded: Reason.DEADLINE,
    NoMatch: Reason.VIEW_NOT_SEEN,
    BoardNotFound: Reason.BOARD_NOT_SEEN,
    ShowOnceError: Reason.BAD_REQUEST,
    OSError: Reason.DISK,
}
_ResultT = TypeVar("_ResultT", bound=Result)
_SectionT = TypeVar("_SectionT", bound=NamedFileSection)
log = logging.getLogger(__name__)


class Station:
    """Captures, detects, plans and journals. It is thread-safe; requests run one at a time.

    A request never raises: its result's `outcome` is "ok", "none", "refused" or "fault", with a reason. The next
    request retries whatever failed. Parts and views are selected by name, or by number from 1 in the station file's
    order. `camera` replaces the one in `config`.
    """

    def __init__(self, config: StationConfig, camera: Camera | None = None) -> None:
        self.last_result: Result | None = None  # the latest result that has a frame
        self.pick_queue = PickQueue()
        self._camera = camera
        self._lock = threading.RLock()
        self._counters = RequestCounters()
        self._retry_lock = threading.Lock()
        self._next_retry_time = 0.0
        self._apply_config(config)

    @classmethod
    def open(cls, path: str | os.PathLike[str], camera: Camera | None = None) -> Station:
        return cls(load_config(path), camera)

    def _apply_config(self, config: StationConfig) -> None:
        self.config = config
        self._faults = FaultTracker()
        self._hardware = Hardware(config, self._camera, self._faults)
        self._pipeline: PickPipeline | None = None
        self._session: Session | None = None
        self._captured: tuple[Frame, float] | None = None  # the current request's frame, and when it arrived
        journal = config.journal
        self.journal = JournalWriter(journal.folder, journal.budget_mb * 1e6) if journal.enabled else None
        self._is_open = True

    def replace_config(self, config: StationConfig) -> StationStatus:
        """Reopen the camera and reload every file under `config`. A server's links are not changed."""
        with self.pick_queue.discard_picks(), self._lock:
            self.close()
            self._apply_config(config)
            return self.warm_up()

    def set_recipe(self, recipe: Recipe) -> StationStatus:
        """Load other parts and picking settings. The camera, calibration, background and journal stay as they are."""
        with self.pick_queue.discard_picks(), self._lock:
            self.config, self._pipeline = self.config.with_recipe(recipe), None
            return self.warm_up()

    def warm_up(self) -> StationStatus:
        """Load the files, compile the kernels and test the camera, so that the first request is not slower."""
        with self._lock:
            try:
                if self._is_open:
                    with suppress(StationError):  # the status reports it
                        self._load_pipeline()
                    self._hardware.warm_up()
            finally:
                self._next_retry_time = time.monotonic() + _RETRY_INTERVAL_S
            return self.get_status()

    def get_status(self) -> StationStatus:
        """Return without waiting for a request in progress. If there is a fault, start a retry on another thread."""
        faults = self._faults.get_faults()
        background, detail = self._hardware.get_background_state()
        if background is BackgroundState.MOVED:
            faults["background"] = Fault(Reason.CAMERA_MOVED, detail)
        problems = {component: fault.detail for component, fault in faults.items()}
        if background is BackgroundState.UNCHECKED and detail:
            problems["background"] = f"unchecked: {detail}"
        journal = self.journal
        if journal and journal.problem:
            problems["journal"] = journal.problem
        with self._retry_lock:
            if faults and time.monotonic() > self._next_retry_time:
                self._next_retry_time = math.inf
                threading.Thread(target=self.warm_up, name="showonce-retry").start()
        reason = next((fault.reason for fault in faults.values()), Reason.NONE)
        dropped_count = journal.dropped_count if journal else 0
        return StationStatus(reason, problems, background, self._counters.get_counts(), dropped_count)

    def find(
        self, part: int | str | None = None, robot_from_tool: Array | None = None, *, frame: Frame | None = None
    ) -> FindResult:
        """Capture, and return the picks of `part`, or of every part if it is None or 0.

        A wrist camera needs `robot_from_tool`. `frame` replaces the capture.
        """

        def handle(pose: Array | None) -> FindResult:
            name = _select_section(self.config.parts, part, "part").label if part else None
            if not self.config.parts:
                raise StationError(Reason.UNKNOWN_NAME, "the station file lists no parts")
            return self._load_pipeline().find_picks(self._acquire_frame(frame), name, pose)

        with self._lock:
            subject = _format_subject(self.config.parts, part) if part else None
            return self._execute_request(FindResult, handle, subject, robot_from_tool)

    def offset(self, view: int | str = 1, *, frame: Frame | None = None) -> OffsetResult:
        """Capture, and return the move that takes a wrist camera back to the base view `view`."""

        def handle(_: None) -> OffsetResult:
            servo = self._hardware.load_servo(_select_section(self.config.views, view, "view"))
            return OffsetResult(offset=servo.measure_offset(self._acquire_frame(frame).image))

        with self._lock:
            return self._execute_request(OffsetResult, handle, _format_subject(self.config.views, view))

    def teach_view(self, view: int | str = 1) -> TeachViewResult:
        """Capture, and store the frame as the base view `view`."""

        def handle(_: None) -> TeachViewResult:
            self._hardware.teach_view(_select_section(self.config.views, view, "view"), self._acquire_frame())
            return TeachViewResult()

        with self._lock:
            return self._execute_request(TeachViewResult, handle, _format_subject(self.config.views, view))

    def teach_background(self, *, force: bool = False) -> TeachBackgroundResult:
        """Capture, and store the frame as the empty table. `force` does so even if the camera has moved."""

        def handle(_: None) -> TeachBackgroundResult:
            self._hardware.load_drift_monitor().teach_background(self._acquire_frame().image, force)
            with suppress(StationError):  # this ends a calibration, and the next find must not wait for loading
                self._load_pipeline()
            return TeachBackgroundResult()

        return self._execute_request(TeachBackgroundResult, handle)

    def teach_grasp(self, robot_from_tool: Array) -> TeachGraspResult:
        """Store the pose of a robot that was jogged onto a part from the last find as that part's grasp."""

        def handle(pose: Array) -> TeachGraspResult:
            return TeachGraspResult(subject=self._load_pipeline().teach_grasp(pose))

        return self._execute_request(TeachGraspResult, handle, robot_from_tool=robot_from_tool)

    def begin_calibration(self) -> BeginCalibrationResult:
        """Discard any samples. The current calibration stays in use until a new one is solved."""

        def handle(_: None) -> BeginCalibrationResult:
            config = self.config.calibration
            if config.board is None:
                raise InputError('name the board in the station file, as [calibration] board = "charuco:9x7:20"')
            self._session = Session(
                config.board, config.mount, output_directory=config.file.with_name("calibration-samples")
            )
            return BeginCalibrationResult()

        return self._execute_request(BeginCalibrationResult, handle)

    def add_sample(self, robot_from_tool: Array) -> AddSampleResult:
        """Capture the board, and store it with `robot_from_tool` as one calibration sample."""

        def handle(pose: Array) -> AddSampleResult:
            session = self._get_session()
            return AddSampleResult(sample_count=session.add(self._acquire_frame(check_size=False).image, pose))

        return self._execute_request(AddSampleResult, handle, robot_from_tool=robot_from_tool)

    def solve_calibration(self) -> SolveCalibrationResult:
        """Fit, save and use the lens and the camera's pose. Teach the background afterwards."""

        def handle(_: None) -> SolveCalibrationResult:
            session = self._get_session()
            with map_errors_to(Reason.CALIBRATION_REFUSED):
                calibration = session.solve().calibration
            self._hardware.replace_calibration(calibration)
            return SolveCalibrationResult(error_mm=calibration.error_mm)

        return self._execute_request(SolveCalibrationResult, handle)

    def capture_frame(self) -> CaptureResult:
        """Capture a frame without processing it, for teaching a part."""

        def handle(_: None) -> CaptureResult:
            self._acquire_frame(check_size=False)
            return CaptureResult()

        return self._execute_request(CaptureResult, handle)

    def _load_pipeline(self) -> PickPipeline:
        calibration = self._hardware.load_calibration()
        if self._pipeline is None or self._pipeline.calibration is not calibration:
            pipeline = PickPipeline(self.config, calibration, self._hardware.load_drift_monitor())
            with self._faults.track_component("parts", Reason.NOT_LOADED):
                pipeline.warm_up()
            self._pipeline = pipeline
        return self._pipeline

    def _get_session(self) -> Session:
        if self._session is None:
            raise InputError("begin a calibration first")
        return self._session

    def _acquire_frame(self, supplied_frame: Frame | None = None, *, check_size: bool = True) -> Frame:
        frame = supplied_frame or self._hardware.capture_frame(check_size=check_size)
        self._captured = frame, time.perf_counter()
        return frame

    def _execute_request(
        self,
        result_type: type[_ResultT],
        handle: Callable[[Any], _ResultT],
        subject: str | None = None,
        robot_from_tool: Array | None = None,
    ) -> _ResultT:
        """Call `handle` with the validated pose, convert any exception to a result, and record the result."""
        with self._lock:
            self._captured = pose = None
            try:
                if not self._is_open:
                    raise InputError("the station is closed")
                pose = None if robot_from_tool is None else rigid.validate_pose(robot_from_tool)
                result = handle(pose)
            except StationError as error:
                result = result_type.from_failure(error.reason, str(error))
            except (ShowOnceError, OSError) as error:
                reason = next(reason for error_type, reason in _ERROR_REASONS.items() if isinstance(error, error_type))
                result = result_type.from_failure(reason, str(error))
            except Exception as error:  # a robot is waiting for a reply
                log.exception("%s failed", result_type.request)
                result = result_type.from_failure(Reason.INTERNAL, f"{type(error).__name__}: {error}")
            return self._record_result(result, subject, pose)

    def _record_result(self, result: _ResultT, subject: str | None, robot_from_tool: Array | None) -> _ResultT:
        frame, arrival_time = self._captured or (None, 0.0)
        result = replace(
            result,
            subject=result.subject if subject is None else subject,
            robot_from_tool=robot_from_tool,
            number=self._counters.request_count + 1,
            background=self._hardware.get_background_state()[0],
            cycle_ms=1000 * (time.perf_counter() - arrival_time) if frame else 0.0,
            frame_age_ms=1000 * frame.age_s if frame else 0.0,
            image=frame.image if frame else None,
        )
        self._counters.add_result(result)
        if frame:
            self.last_result = result
        if self.journal and self._is_open:
            self.journal.append_entry(result, frame)
        return result

    def close(self) -> None:
        """Finish the request in progress, flush the journal and close the camera."""
        with self._lock:
            self._is_open = False
            self._hardware.close()
            if self.journal:
                self.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _select_section(sections: Sequence[_SectionT], key: int | str, kind: str) -> _SectionT:
    """Return the section whose label is `key`, or else whose number from 1 is."""
    numbered = list(enumerate(sections, 1))
    by_key: dict[int | str, _SectionT] = {form: each for number, each in numbered for form in (number, str(number))}
    if section := (by_key | {each.label: each for each in sections}).get(key):
        return section
    known = ", ".join(f"{number} {each.label}" for number, each in numbered) or "none"
    raise StationError(Reason.UNKNOWN_NAME, f"there is no {kind} {key!r}; the station file lists {known}")


def _format_subject(sections: Sequence[NamedFileSection], key: int | str) -> str:
    """The journal stores labels, since numbers change when the station file is edited."""
    return sections[key - 1].label if isinstance(key, int) and 0 < key <= len(sections) else str(key)
