"""The camera, its calibration, the background and the base views: loaded on demand, and again after a failure."""

from __future__ import annotations

import logging
from contextlib import suppress

from showonce.calibration import Calibration
from showonce.cameras import Camera, Frame, is_device, open_camera
from showonce.images import read_image, to_grey, write_image
from showonce.station.config import StationConfig
from showonce.station.faults import FaultTracker
from showonce.station.perception.drift import DriftMonitor
from showonce.station.reasons import Reason, StationError, map_errors_to
from showonce.station.results import BackgroundState
from showonce.station.sections import ViewConfig
from showonce.station.visual_servo import VisualServo


class Hardware:
    """Everything that does not depend on the recipe. Methods raise StationError, and record faults in `faults`."""

    def __init__(self, config: StationConfig, camera: Camera | None, faults: FaultTracker) -> None:
        self._config, self._camera, self._faults = config, camera, faults
        self._set_calibration(None)

    def _set_calibration(self, calibration: Calibration | None) -> None:
        self._calibration = calibration
        self._drift_monitor: DriftMonitor | None = None
        self._servos: dict[str, VisualServo] = {}

    def get_background_state(self) -> tuple[BackgroundState, str]:
        """Return the state and its explanation."""
        monitor = self._drift_monitor
        return (monitor.state, monitor.detail) if monitor else (BackgroundState.UNCHECKED, "")

    def _open_camera(self) -> Camera:
        if self._camera is None:
            source, timeout_s = self._config.camera.source, self._config.camera.timeout_s
            address = source if is_device(source) else self._config.directory / source
            self._camera = open_camera(address, timeout_s=timeout_s)
        return self._camera

    def capture_frame(self, *, check_size: bool) -> Frame:
        """Capture a new frame. With `check_size`, a size other than the calibration's is a fault."""
        with self._faults.track_component("camera", Reason.CAMERA):
            frame = self._open_camera().capture(self._config.camera.settle_s)
            if check_size and self._calibration is not None:
                with map_errors_to(Reason.NOT_CALIBRATED):
                    self._calibration.check_size(frame.image.shape)
            return frame

    def load_calibration(self) -> Calibration:
        if self._calibration is None:
            path = self._config.calibration.file
            log_level = logging.WARNING if path.exists() else logging.INFO  # every new station starts without one
            with self._faults.track_component("calibration", Reason.NOT_CALIBRATED, log_level):
                self._calibration = Calibration.load(path)
        return self._calibration

    def replace_calibration(self, calibration: Calibration) -> None:
        """Save and use `calibration`. The old background is deleted last: if this is interrupted, it stops picking."""
        with map_errors_to(Reason.DISK):
            calibration.save(self._config.calibration.file)
        self._set_calibration(calibration)
        self._faults.clear_fault("calibration")
        self._config.calibration.background.unlink(missing_ok=True)

    def load_drift_monitor(self) -> DriftMonitor:
        calibration = self.load_calibration()
        if self._drift_monitor is None:
            with self._faults.track_component("background", Reason.NOT_CALIBRATED):
                self._drift_monitor = DriftMonitor(self._config.calibration, self._config.workspace, calibration)
        return self._drift_monitor

    def load_servo(self, view: ViewConfig) -> VisualServo:
        if view.label not in self._servos:
            calibration = self.load_calibration()
            with map_errors_to(Reason.NOT_LOADED):
                self._servos[view.label] = VisualServo(calibration, view, read_image(view.file))
        return self._servos[view.label]

    def teach_view(self, view: ViewConfig, frame: Frame) -> None:
        servo = VisualServo(self.load_calibration(), view, frame.image)
        with map_errors_to(Reason.DISK):
            write_image(view.file, to_grey(frame.image))
        self._servos[view.label] = servo

    def warm_up(self) -> None:
        """Load the views, test the camera and update the background state. A recording is opened but not read."""
        for view in self._config.views:
            with suppress(StationError):  # the view may not be taught yet
                self.load_servo(view)
        with suppress(StationError):
            if self._camera is None:
                with self._faults.track_component("camera", Reason.CAMERA):
                    self._open_camera().connect()
            if self._open_camera().live:
                frame = self.capture_frame(check_size=True)
                if self._drift_monitor is not None:
                    self._drift_monitor.measure_drift_mm(to_grey(frame.image))

    def close(self) -> None:
        if self._camera is not None:
            self._camera.close()
