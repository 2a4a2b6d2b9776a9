"""Detecting that a fixed camera has moved since the background was taught."""

from __future__ import annotations

import math

import numpy as np

from showonce.calibration import Calibration
from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import read_image, to_grey, write_image
from showonce.motion.watch import Watch
from showonce.station.perception.background import BackgroundModel
from showonce.station.perception.observation import get_table_z_mm
from showonce.station.reasons import Reason, StationError, map_errors_to
from showonce.station.results import BackgroundState
from showonce.station.sections import CalibrationConfig, WorkspaceConfig


class DriftMonitor:
    """Owns the background image of one calibration. `detail` explains `state`."""

    def __init__(self, config: CalibrationConfig, workspace: WorkspaceConfig, calibration: Calibration) -> None:
        self._config, self._workspace, self._calibration = config, workspace, calibration
        self.state, self.detail = BackgroundState.UNCHECKED, "no frame has been checked yet"
        self.background: BackgroundModel | None = None
        self._watch: Watch | None = None
        if calibration.mount == "wrist":
            self.detail = "the camera is on the wrist"
        elif not config.background.exists():
            self.detail = "no image of the empty table has been taught"
        else:
            self._set_background(to_grey(read_image(config.background)))

    def _set_background(self, grey: Array) -> None:
        calibration = self._calibration
        if grey.shape[::-1] != calibration.lens.size:
            raise InputError(f"{self._config.background} does not have the calibration's image size; delete it")
        plane_z_mm = calibration.table_z_mm
        if plane_z_mm is None:
            plane_z_mm = get_table_z_mm(self._workspace, calibration)
        self._mm_per_px = calibration.mm_per_px(np.divide(calibration.lens.size, 2), plane_z_mm)
        self._watch = Watch(grey, tolerance_px=self._config.max_shift_mm / self._mm_per_px)
        self.background = BackgroundModel(grey)

    def measure_drift_mm(self, grey: Array) -> float:
        """Update `state`, and return the shift if it is STILL, else 0. Only a frame that is still clears MOVED."""
        self._calibration.check_size(grey.shape)
        if self._watch is None:
            return 0.0
        check = self._watch.check(grey)
        drift_mm = check.shift_px * self._mm_per_px if math.isfinite(check.shift_px) else 0.0
        if check.state == "moved":
            amount = f" by {drift_mm:.1f} mm" if drift_mm else ""
            remedy = "calibrate again, then teach the empty table (`showonce station background --force`)"
            self.state = BackgroundState.MOVED
            self.detail = f"the camera has moved{amount} since it was calibrated; {remedy}"
        elif check.state == "still" or self.state is not BackgroundState.MOVED:
            self.state, self.detail = BackgroundState(check.state), check.reason
        return drift_mm if self.state is BackgroundState.STILL else 0.0

    def raise_if_moved(self) -> None:
        if self.state is BackgroundState.MOVED:
            raise StationError(Reason.CAMERA_MOVED, self.detail)

    def teach_background(self, image: Array, force: bool) -> None:
        """Without `force`, refuse if the camera has moved, since a new background would conceal that."""
        if self._calibration.mount == "wrist":
            raise InputError("a camera on the wrist has no fixed background")
        grey = to_grey(image)
        self.measure_drift_mm(grey)
        if not force:
            self.raise_if_moved()
        with map_errors_to(Reason.DISK):
            write_image(self._config.background, grey)
        self._set_background(grey)
        self.state = BackgroundState.UNCHECKED
        self.measure_drift_mm(grey)
