"""Teaching: the template aligned with its axis, its features at every angle, and its SRL representation."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.errors import InputError
from showonce.find.ltm.evidence import AppearanceComparator
from showonce.find.ltm.oriented_box import MIN_SIDE_PX, OrientedBox
from showonce.find.ltm.scaled_image import ScaledImage
from showonce.find.part_definition import PartDefinition
from showonce.find.report import Report
from showonce.geometry import Array, Pose
from showonce.images import to_bgr8
from showonce.nets.backbone import Backbone, load_backbone
from showonce.nets.srl import CELL_PX, STAGE, WINDOW_CELLS, Srl, load_srl, rotation_deg

VIEW_ANGLES = np.arange(0, 360, 22.5)

_MIN_CONTRAST = 3.0  # grey levels, once noise and gradual shading are removed
_MIN_ELONGATION = 1.3
_SIGMA_CELLS = 0.3  # on each axis; about the mean error between real views of an object
_MIN_SIGMA_DEG = 2.0
_MAX_RELIABLE_SIGMA_DEG = 10.0
_SYMMETRIC_SCORE = 0.975


@dataclass(frozen=True, eq=False, repr=False)
class LtmTemplate:
    box: OrientedBox
    origin: tuple[float, float]  # the region's centre, relative to the box's
    image: ScaledImage  # the teach image, with the background colour over unused pixels
    views: Array  # the window's feature map at each of VIEW_ANGLES
    axis_deg: float  # the long axis in the teach image, as SRL estimates it
    representation: Array  # of the part with its long axis horizontal
    comparator: AppearanceComparator
    weights: bytes | None
    report: Report

    @property
    def is_angle_reliable(self) -> bool:
        """Whether SRL can estimate this part's angle."""
        return not self.report.warnings

    def compute_cell_features(self, view_index: int, zoom: float, backbone: Backbone) -> Array:
        """Return the paper's T: the features of the cells on the part, as (channels, cells) in reading order.

        Only a part too small to be enlarged fully with its frame is described again here.
        """
        box, rotation = self.box, VIEW_ANGLES[view_index]
        is_teach_zoom = math.isclose(zoom, box.zoom)
        features = (
            self.views[view_index]
            if is_teach_zoom
            else backbone(self.image.sample_window(box.x, box.y, rotation, zoom))[0]
        )
        cells: Array = features[:, box.compute_footprint(rotation, zoom, features.shape[1:])]
        return cells if cells.size else features[:, WINDOW_CELLS // 2, WINDOW_CELLS // 2, None]


def get_nearest_view(angle: float) -> int:
    return round(angle * len(VIEW_ANGLES) / 360) % len(VIEW_ANGLES)


def build_model(definition: PartDefinition) -> LtmTemplate:
    region = definition.region
    if min(region.width, region.height) < MIN_SIDE_PX:
        raise InputError(f"the region is {region.width}x{region.height}; teach at least {MIN_SIDE_PX} px a side")
    bgr = _fill_background(definition)
    _require_contrast(region.crop(bgr))
    box = OrientedBox(definition)
    backbone, srl = load_backbone((STAGE,)), load_srl(definition.weights)
    image = ScaledImage(bgr, box.zoom)
    views = np.stack([backbone(image.sample_window(box.x, box.y, angle))[0] for angle in VIEW_ANGLES])
    axis, representation, errors = _align_with_axis(image, box, views, backbone, srl)
    sigma_deg = math.hypot(float(np.sqrt(np.mean(errors**2))), _MIN_SIGMA_DEG)
    warnings = []
    if box.elongation < _MIN_ELONGATION or sigma_deg > _MAX_RELIABLE_SIGMA_DEG:
        warnings.append(
            "SRL estimates the angle from a long outline on a plain background, and is unreliable for this part; "
            "use method 'features', or give the finder a fixed angle"
        )
    cells = np.argwhere(box.compute_footprint(0, box.zoom, views.shape[2:]))[:, ::-1] - WINDOW_CELLS // 2
    cell_px = CELL_PX / box.zoom
    comparator = AppearanceComparator(image, box, backbone)
    half_rotation_score = comparator.measure_evidence(image, Pose(box.x, box.y, 180), backbone).score
    origin = region.centre[0] - box.x, region.centre[1] - box.y
    symmetry = (
        definition.symmetry if definition.symmetry is not None else 2 if half_rotation_score > _SYMMETRIC_SCORE else 1
    )
    points, centre = cells * cell_px + (box.x, box.y), (-origin[0], -origin[1])
    report = Report(points, _SIGMA_CELLS * cell_px, sigma_deg, symmetry, centre, tuple(warnings))
    return LtmTemplate(box, origin, image, views, axis, representation, comparator, definition.weights, report)


def _fill_background(definition: PartDefinition) -> Array:
    """Return the teach image with the background colour over masked pixels, and outside the region if it is known."""
    bgr, used = to_bgr8(definition.image).copy(), definition.used
    crop = definition.region.crop(bgr)
    is_background = used & ~definition.silhouette
    if definition.opacity is not None:
        colour = np.full(3, 200 if crop[used].mean() < 150 else 60)
    elif is_background.any():
        colour = np.median(crop[is_background], axis=0)
    else:
        crop[~used] = np.median(np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]]), axis=0)
        return bgr
    part_pixels = crop[used]
    bgr[:] = colour
    crop[used] = part_pixels
    return bgr


def _require_contrast(crop: Array) -> None:
    side = min(max(crop.shape[:2]), 24)
    colours = cv2.resize(crop.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    plane = np.c_[np.indices((side, side)).reshape(2, -1).T, np.ones(side**2)]
    if np.abs(colours - plane @ np.linalg.lstsq(plane, colours)[0]).max() < _MIN_CONTRAST:
        raise InputError("the region is featureless, so it would match any plain surface; draw it round the part")


def _align_with_axis(
    image: ScaledImage, box: OrientedBox, views: Array, backbone: Backbone, srl: Srl
) -> tuple[float, Array, Array]:
    """Return the axis, the aligned template's representation, and SRL's errors on the rotated teach images.

    The direction classes give the sign of a rotation from horizontal, so the template must be horizontal as the
    network estimates it. The circular mean of its estimates over all views gives that axis.
    """
    outputs = srl(views)
    axis = box.angle
    for _ in range(2):
        (aligned,) = backbone(image.sample_window(box.x, box.y, -axis)[None])
        representation = srl(aligned)[0][0]
        phasors = np.exp(2j * np.radians(rotation_deg(representation, *outputs) - VIEW_ANGLES))
        axis = float(np.degrees(np.angle(phasors.mean()))) / 2
    return axis, representation, np.degrees(np.angle(phasors / phasors.mean())) / 2
