"""Pairs of views from the Cornell Grasping Dataset (Jiang, Moseson and Saxena), in its original layout."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from showonce.errors import InputError
from showonce.evaluate.trials import TeachRegion, Trial
from showonce.geometry import Array, Region
from showonce.images import read_image, to_bgr8
from showonce.tables import read_number_rows


@dataclass(frozen=True)
class _RegionParameters:
    """Constants of the object region estimate."""

    max_overhang_px: int = 100  # how far an object may extend past its grasps
    min_contrast: int = 30  # grey levels from the table's median: above its noise and shading
    margin_px: int = 5  # keeps the object's outline inside the region


_PARAMETERS = _RegionParameters()


def load_cornell_trials(directory: Path, objects: Path | None = None) -> list[Trial]:
    """Each view is taught with its most central grasp, and judged by the grasps of the object's next view.

    `objects` is the data set's z.txt, which maps views to objects; by default it is searched for in `directory`.
    """
    labels = {file.name[3:-8]: file for file in sorted(directory.rglob("pcd*cpos.txt"))}
    if not labels:
        raise InputError(f"{directory}: no Cornell views here; each is a pcdNNNNr.png with its pcdNNNNcpos.txt")
    object_ids = _read_object_ids(objects or next(directory.rglob("z.txt"), directory / "z.txt"))
    views = defaultdict(list)
    for number, file in labels.items():
        if number.lstrip("0") in object_ids and len(grasps := _read_grasps(file)):
            views[object_ids[number.lstrip("0")]].append((file.with_name(f"pcd{number}r.png"), grasps))
    trials = []
    for (teach_path, taught), (scene_path, expected_grasps) in itertools.chain(
        *map(itertools.pairwise, views.values())
    ):
        central = taught[np.linalg.norm(taught.mean(axis=1) - taught.mean(axis=(0, 1)), axis=1).argmin()]
        example = TeachRegion(teach_path, _estimate_object_region(teach_path, taught))
        trials.append(
            Trial(f"{teach_path.name} > {scene_path.name}", "cornell", example, central, scene_path, (expected_grasps,))
        )
    if not trials:
        raise InputError(f"{directory}: by z.txt, no object has two views here")
    return trials


def _read_object_ids(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise InputError(
            f"{path} is missing, so it is not known which views show one object; unpack the data set's "
            "processedData.zip here, or give --objects a file with a view's number and its object on each line"
        )
    lines = map(str.split, path.read_text("utf-8-sig", errors="replace").splitlines())
    return {cells[0].lstrip("0"): cells[1] for cells in lines if len(cells) >= 2}


def _read_grasps(file: Path) -> Array:
    corners = read_number_rows(file, "x, y")
    if len(corners) % 4:
        raise InputError(f"{file}: {len(corners)} corners; each grasp takes four lines")
    grasps = corners.reshape(-1, 4, 2)
    finite_grasps: Array = grasps[np.isfinite(grasps).all(axis=(1, 2))]  # views 0132 and 0165 hold NaN
    return finite_grasps


def _estimate_object_region(path: Path, grasps: Array) -> Region:
    """Return the box of the foreground that touches a grasp, or else the box of the grasps."""
    bgr = to_bgr8(read_image(path))
    mask = np.zeros(bgr.shape[:2], np.uint8)
    for grasp in np.rint(np.clip(grasps, -1e6, 1e6)).astype(np.int32):
        cv2.fillConvexPoly(mask, grasp, 1)
    if not mask.any():
        raise InputError(f"{path}: its grasps lie outside the image")
    search_region = Region(*cv2.boundingRect(mask)).expand(_PARAMETERS.max_overhang_px, bgr.shape)
    colours = cv2.blur(search_region.crop(bgr), (3, 3))
    is_foreground = np.abs(colours - np.median(colours, axis=(0, 1))).max(axis=2) > _PARAMETERS.min_contrast
    components = cv2.connectedComponents(
        cv2.morphologyEx(is_foreground.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7)))
    )[1]
    touched = np.unique(components[(search_region.crop(mask) > 0) & is_foreground])
    if len(touched):
        mask[:] = 0
        search_region.crop(mask)[np.isin(components, touched)] = 1
    return Region(*cv2.boundingRect(mask)).expand(_PARAMETERS.margin_px, bgr.shape)
