"""From a frame to picks: the drift check, detection and planning."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from showonce.calibration import Calibration
from showonce.cameras import Frame
from showonce.geometry import Array
from showonce.images import to_grey
from showonce.station.config import StationConfig
from showonce.station.grippers.registry import create_gripper
from showonce.station.perception.detection import Detection, PartDetector
from showonce.station.perception.drift import DriftMonitor
from showonce.station.perception.observation import Observation, get_table_z_mm
from showonce.station.perception.rectification import Rectifier
from showonce.station.planning.grasp_store import GraspStore
from showonce.station.planning.planner import PickPlanner
from showonce.station.reasons import Outcome, Reason, StationError, map_errors_to
from showonce.station.results import FindResult


@dataclass(frozen=True)
class PipelineParameters:
    # Parts are rectified for one camera tilt. A wrist camera's pose noise must not teach them again on every request.
    max_tilt_change_deg: float = 0.1


PARAMETERS = PipelineParameters()


class _LoadedParts(NamedTuple):
    detector: PartDetector
    grasps: GraspStore


class _Search(NamedTuple):
    observation: Observation
    detections: list[Detection]
    grasps: GraspStore


class PickPipeline:
    """Everything derived from one recipe and one calibration. It serves one request at a time."""

    def __init__(self, config: StationConfig, calibration: Calibration, drift_monitor: DriftMonitor) -> None:
        self._recipe, self._workspace, self._use_depth = config.to_recipe(), config.workspace, config.camera.use_depth
        self.calibration, self._drift_monitor = calibration, drift_monitor
        self._gripper = create_gripper(self._recipe.gripper)
        self._parts: _LoadedParts | None = None
        self._last_search: _Search | None = None

    def warm_up(self) -> None:
        """Load the parts and compile the kernels, so that no request waits for either."""
        if self._recipe.parts:
            self._load_parts(None).detector.warm_up()

    def find_picks(self, frame: Frame, part_name: str | None, robot_from_tool: Array | None) -> FindResult:
        self._last_search = None
        detector, grasps = self._load_parts(robot_from_tool)
        observation, picking = (
            self._create_observation(frame, detector.rectifier, robot_from_tool),
            self._recipe.picking,
        )
        planner = PickPlanner(self._recipe, self._workspace, self._gripper, grasps)
        # Searching only the foreground is an optimisation: its answer stands only with a pick and no cut part.
        is_restricted = not (picking.search_everywhere or detector.needs_colour(part_name))
        box = observation.foreground.compute_bounding_box() if observation.foreground and is_restricted else None
        for region in (box, None) if box else (None,):
            detections = detector.detect_parts(observation, part_name, picking, region)
            picks, refusals = planner.plan_picks(observation, detections, part_name)
            if picks and not any(detection.match.cut for detection in detections):
                break
        requested = [detection for detection in detections if part_name in (None, detection.name)]
        self._last_search = _Search(observation, requested, grasps)
        if picks:
            outcome, reason, detail = Outcome.OK, Reason.NONE, ""
        elif refusals:
            outcome, reason, detail = Outcome.REFUSED, refusals[0].reason, f"{refusals[0].part}: {refusals[0].detail}"
        else:
            outcome, reason, detail = Outcome.NONE, Reason.NONE, f"no {part_name or 'part'} is in view"
        return FindResult(outcome, reason, detail, picks=picks, refusals=refusals, observation_time=observation.time)

    def teach_grasp(self, robot_from_tool: Array) -> str:
        """Store the pose as the grasp of the nearest part from the last find, and return that part's name."""
        search = self._last_search
        if search is None or not (detections := [each for each in search.detections if each.has_height]):
            raise StationError(Reason.GRASP_REFUSED, "find the part first, with the robot out of view; then jog to it")

        def measure_inside_distance_px(detection: Detection) -> float:
            pixel = search.observation.robot_to_frame(np.array([*robot_from_tool[:2, 3], detection.top_z_mm]))
            return cv2.pointPolygonTest(detection.outline.astype(np.float32), pixel.tolist(), True)

        nearest = max(detections, key=measure_inside_distance_px)
        with map_errors_to(Reason.GRASP_REFUSED):
            grasp = self._gripper.derive_grasp(search.observation, nearest, robot_from_tool)
        with map_errors_to(Reason.DISK):
            search.grasps.save_grasp(nearest.part, grasp)
        return nearest.name

    def _load_parts(self, robot_from_tool: Array | None) -> _LoadedParts:
        """Return the parts for the camera's current tilt. Without a pose, a wrist camera is assumed vertical."""
        calibration, table_z_mm = self.calibration, get_table_z_mm(self._workspace, self.calibration)
        has_pose = calibration.mount == "fixed" or robot_from_tool is not None
        normal = calibration.robot_from_camera(robot_from_tool)[2, :3] if has_pose else np.array([0.0, 0.0, 1.0])
        min_cosine = math.cos(math.radians(PARAMETERS.max_tilt_change_deg))
        if self._parts is None or (has_pose and abs(normal @ self._parts.detector.rectifier.normal) < min_cosine):
            for part in self._recipe.parts if has_pose else ():  # raises if the calibration is invalid at that height
                calibration.to_robot(np.divide(calibration.lens.size, 2), table_z_mm + part.height_mm, robot_from_tool)
            has_height = calibration.mount == "fixed" and not calibration.plane_only
            camera_height_mm = abs(float(calibration.mount_from_camera[2, 3]) - table_z_mm) if has_height else None
            rectifier = Rectifier(calibration.lens, normal)
            with map_errors_to(Reason.NOT_LOADED):
                detector = PartDetector(self._recipe.parts, rectifier, camera_height_mm)
                self._parts = _LoadedParts(detector, GraspStore(detector.parts, rectifier))
        return self._parts

    def _create_observation(self, frame: Frame, rectifier: Rectifier, robot_from_tool: Array | None) -> Observation:
        calibration, monitor, grey = self.calibration, self._drift_monitor, to_grey(frame.image)
        drift_mm = monitor.measure_drift_mm(grey)
        monitor.raise_if_moved()
        return Observation(
            time=frame.time,
            image=frame.image,
            grey=grey,
            depth_mm=frame.depth_mm if self._use_depth and not calibration.plane_only else None,
            foreground=monitor.background.extract_foreground(grey) if monitor.background else None,
            rectifier=rectifier,
            calibration=calibration,
            robot_from_camera=calibration.robot_from_camera(robot_from_tool),
            table_z_mm=get_table_z_mm(self._workspace, calibration),
            drift_mm=drift_mm,
        )
