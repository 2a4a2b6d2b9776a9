"""Each part's grasps: those in its part file, or the one taught by jogging, which is stored in NAME.grasp.json."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from showonce.calibration import rigid
from showonce.calibration.documents import open_document, save_document
from showonce.errors import InputError
from showonce.find.part import Part
from showonce.geometry import Pose, parse_finite_numbers
from showonce.grasp import Grasp
from showonce.station.grippers.base import PartGrasp
from showonce.station.perception.detection import LoadedPart
from showonce.station.perception.rectification import Rectifier


class GraspStore:
    """In memory, grasps are in rectified pixels from the part's centre.

    In a file they are in the teach image's raw pixels, which a new calibration does not change.
    """

    def __init__(self, parts: Sequence[LoadedPart], rectifier: Rectifier) -> None:
        self._rectifier = rectifier
        self._grasps = {part: self._load_grasps(part) for part in parts}

    def get_grasps(self, part: LoadedPart) -> tuple[PartGrasp, ...]:
        """Return them in order of preference."""
        return self._grasps[part]

    def save_grasp(self, part: LoadedPart, grasp: PartGrasp) -> None:
        """Replace the part's grasps with `grasp`."""
        raw_grasp = self._rectifier.unrectify_grasp(grasp.grasp.transform(Pose(*part.rectified.region.centre)))
        write_grasp_file(part.config.grasp_file, replace(grasp, grasp=raw_grasp), part.original)
        self._grasps[part] = (grasp,)

    def _load_grasps(self, part: LoadedPart) -> tuple[PartGrasp, ...]:
        config = part.config
        if config.grasp_file.exists():
            stored = read_grasp_file(config.grasp_file, part.original)
            grasp = self._rectifier.rectify_grasp(stored.grasp).transform(Pose(*part.rectified.region.centre).inverse())
            return (replace(stored, grasp=grasp),)
        depth_mm = config.height_mm / 2 if config.grip_depth_mm is None else config.grip_depth_mm
        return tuple(PartGrasp(grasp, depth_mm) for grasp in part.rectified.geometry.grasps)


def write_grasp_file(path: Path, grasp: PartGrasp, part: Part) -> None:
    content = {
        "picture": _hash_teach_image(part),
        "grasp": asdict(grasp.grasp),
        "depth_mm": grasp.depth_mm,
        "upright_from_tool": grasp.upright_from_tool.round(12).tolist(),
    }
    save_document(path, "grasp", content)


def read_grasp_file(path: Path, part: Part) -> PartGrasp:
    with open_document(path, "grasp") as content:
        if content["picture"] != _hash_teach_image(part):
            raise InputError("the part was taught again after this grasp; delete this file and teach the grasp again")
        (depth_mm,) = parse_finite_numbers("depth_mm", [content["depth_mm"]], "millimetres")
        return PartGrasp(
            Grasp(**content["grasp"]).validate(), depth_mm, rigid.validate_pose(content["upright_from_tool"])
        )


def _hash_teach_image(part: Part) -> str:
    return hashlib.sha256(np.ascontiguousarray(part.image).data).hexdigest()[:16]
