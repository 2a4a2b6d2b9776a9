"""Every reason to refuse a part or a tool pose. A filter returns a FilterFailure, or None if it passes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from showonce.station.perception.detection import Detection
from showonce.station.perception.raster import compute_bounding_box
from showonce.station.planning.candidate import PickCandidate, PlanningContext
from showonce.station.reasons import FilterFailure, Reason

DetectionFilter = Callable[[PlanningContext, Detection], FilterFailure | None]
CandidateFilter = Callable[[PlanningContext, PickCandidate], FilterFailure | None]


@dataclass(frozen=True)
class FilterParameters:
    contact_tilt_fraction: float = 0.5  # of max_tilt_deg: contact makes a smaller measured tilt credible
    workspace_tolerance_mm: float = 1e-6  # a grasp exactly at a limit, such as the table's z, must survive rounding


PARAMETERS = FilterParameters()


def check_part_in_frame(context: PlanningContext, detection: Detection) -> FilterFailure | None:
    if context.recipe.picking.allow_cut:
        return None
    if detection.match.cut or not context.observation.contains_box(compute_bounding_box(detection.outline)):
        return FilterFailure(Reason.CUT, "the part crosses the image border, and allow_cut=false")
    return None


def check_coverage(context: PlanningContext, detection: Detection) -> FilterFailure | None:
    coverage, limit = detection.match.coverage, context.recipe.picking.min_coverage
    if coverage < limit:
        return FilterFailure(Reason.COVERED, f"coverage={coverage:.3f} is below min_coverage={limit:g}")
    return None


def check_clutter(context: PlanningContext, detection: Detection) -> FilterFailure | None:
    clutter, limit = detection.match.clutter, context.recipe.picking.max_clutter
    if clutter > limit:
        return FilterFailure(Reason.COVERED, f"clutter={clutter:.3f} exceeds max_clutter={limit:g}")
    return None


def check_margin(context: PlanningContext, detection: Detection) -> FilterFailure | None:
    margin, limit = detection.match.margin, context.recipe.picking.min_margin
    if margin < limit:
        detail = f"margin={margin:.3f} over another part or pose is below min_margin={limit:g}"
        return FilterFailure(Reason.AMBIGUOUS, f"{detail}; if the part is symmetric, teach it with --symmetry")
    return None


def check_height_known(_: PlanningContext, detection: Detection) -> FilterFailure | None:
    return None if detection.has_height else FilterFailure(Reason.NO_DEPTH, "the part has too few depth readings")


def check_tilt(context: PlanningContext, detection: Detection) -> FilterFailure | None:
    tilt_deg, limit = _compute_tilt_deg(detection), context.recipe.picking.max_tilt_deg
    if tilt_deg > limit:
        return FilterFailure(Reason.TILTED, f"the tilt of {tilt_deg:.1f} degrees exceeds max_tilt_deg={limit:g}")
    return None


def check_contact(context: PlanningContext, detection: Detection) -> FilterFailure | None:
    """A part that leans on another still matches well, millimetres off, so a part in contact has stricter limits."""
    match, picking, tilt_deg = detection.match, context.recipe.picking, _compute_tilt_deg(detection)
    max_tilt_deg = picking.max_tilt_deg * PARAMETERS.contact_tilt_fraction
    if tilt_deg > max_tilt_deg:
        limit = f"{PARAMETERS.contact_tilt_fraction:.0%} of max_tilt_deg={picking.max_tilt_deg:g}"
        reason, detail = Reason.TILTED, f"the tilt of {tilt_deg:.1f} degrees exceeds {limit}"
    elif match.coverage < picking.min_coverage_in_contact:
        limit = f"min_coverage_in_contact={picking.min_coverage_in_contact:g}"
        reason, detail = Reason.COVERED, f"coverage={match.coverage:.3f} is below {limit}"
    elif match.clutter > picking.max_clutter_in_contact:
        limit = f"max_clutter_in_contact={picking.max_clutter_in_contact:g}"
        reason, detail = Reason.COVERED, f"clutter={match.clutter:.3f} exceeds {limit}"
    else:
        return None
    if match.refined and context.collisions.is_in_contact(detection):
        return FilterFailure(reason, f"an object touches the part, and {detail}")
    return None


def check_workspace(context: PlanningContext, candidate: PickCandidate) -> FilterFailure | None:
    workspace, tolerance = context.workspace, PARAMETERS.workspace_tolerance_mm
    limits = workspace.x_mm, workspace.y_mm, workspace.z_mm or (context.observation.table_z_mm, math.inf)
    for axis, value, (low, high) in zip("xyz", candidate.pose.robot_from_tool[:3, 3].tolist(), limits, strict=True):
        if not low - tolerance <= value <= high + tolerance:
            detail = f"the grasp at {axis}={value:.1f} mm is outside workspace.{axis}_mm=[{low:g}, {high:g}]"
            return FilterFailure(Reason.OUTSIDE_WORKSPACE, detail)
    return None


def check_calibrated_region(context: PlanningContext, candidate: PickCandidate) -> FilterFailure | None:
    if context.recipe.picking.allow_outside_calibration:
        return None
    if not context.observation.calibration.covers(candidate.footprints_px.mean(axis=(0, 1))):
        detail = "the grasp is outside the calibrated region, and allow_outside_calibration=false"
        return FilterFailure(Reason.OUTSIDE_CALIBRATION, detail)
    return None


def check_error_bar(context: PlanningContext, candidate: PickCandidate) -> FilterFailure | None:
    gripper, (error_mm, error_deg) = context.recipe.gripper, candidate.error_bar
    if error_mm <= gripper.tolerance_mm and error_deg <= gripper.tolerance_deg:
        return None
    limits = f"tolerance_mm={gripper.tolerance_mm:g} or tolerance_deg={gripper.tolerance_deg:g}"
    detail = f"the error bar of {error_mm:.2f} mm and {error_deg:.2f} degrees exceeds {limits}"
    return FilterFailure(Reason.UNCERTAIN, detail)


def check_tool_in_frame(context: PlanningContext, candidate: PickCandidate) -> FilterFailure | None:
    if context.recipe.picking.allow_cut:
        return None
    if not context.observation.contains_box(compute_bounding_box(candidate.swept_volumes_px)):
        return FilterFailure(Reason.CUT, "the gripper's approach crosses the image border, and allow_cut=false")
    return None


def check_collision(context: PlanningContext, candidate: PickCandidate) -> FilterFailure | None:
    tip_z_mm = candidate.pose.robot_from_tool[2, 3]
    if context.collisions.is_blocked(candidate.detection, candidate.swept_volumes_px, tip_z_mm):
        return FilterFailure(Reason.FINGERS_BLOCKED, "an obstacle is in the gripper's approach")
    return None


def _compute_tilt_deg(detection: Detection) -> float:
    return math.degrees(math.acos(1 - detection.match.foreshortening))


# The first failure is the one reported. Filters after check_height_known may use top_z_mm.
DETECTION_FILTERS: tuple[DetectionFilter, ...] = (
    check_part_in_frame,
    check_coverage,
    check_clutter,
    check_margin,
    check_height_known,
    check_tilt,
    check_contact,
)
CANDIDATE_FILTERS: tuple[CandidateFilter, ...] = (
    check_workspace,
    check_calibrated_region,
    check_error_bar,
    check_tool_in_frame,
    check_collision,
)
