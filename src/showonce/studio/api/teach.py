"""Teaching a part from what was drawn on an image."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Annotated

import cv2
import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from showonce.errors import InputError
from showonce.find.part import Part, teach
from showonce.find.part_definition import PartDefinition
from showonce.geometry import Array, Pose, Region
from showonce.grasp import Grasp
from showonce.images import encode_image
from showonce.studio.api.schemas import FileName, GraspModel, ImageName, Point, Replaces, RequestBody, SavedFile
from showonce.studio.image_store import PART_SUFFIX
from showonce.studio.project import make_file_stem
from showonce.studio.state import Studio, StudioState

router = APIRouter(tags=["teach"])
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
_SUBPIXEL_BITS = 4


class Stroke(RequestBody):
    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1, max_length=20_000)
    radius: float = Field(gt=0, le=5000)
    restores: bool = Field(False, description="It erases the mask, so that those pixels are used again.")


class Draft(RequestBody):
    """In image pixels. The image of an opened part brings that part's mask, under the strokes."""

    picture: ImageName
    region: tuple[int, int, int, int] = Field(description="x, y, width, height.")
    strokes: list[Stroke] = Field([], max_length=5000, description="They paint the pixels to exclude.")
    grasps: list[GraspModel] = Field([], max_length=100, description="With none, one is proposed.")
    method: str = "edges"
    symmetry: int | None = Field(None, le=360, description="Rotational symmetry order, 0 for round. Default: detected.")
    name: str = "part"


class TeachResponse(BaseModel):
    points: list[Point]
    outline: list[Point]
    grasps: list[GraspModel]
    symmetry: int
    sigma_px: float | None
    sigma_deg: float | None
    warnings: list[str]


class OpenedPart(SavedFile):
    draft: Draft


class SavePartRequest(RequestBody):
    draft: Draft
    path: FileName | None = Field(None, description="NAME.part unless given.")
    replaces: Replaces = None


def _teach_draft(studio: StudioState, draft: Draft) -> Part:
    image, opened = studio.images.read_image(draft.picture), studio.images.load_definition(draft.picture)
    part = teach(
        image,
        draft.region,
        _render_mask(image, draft, opened),
        draft.method,
        name=draft.name,
        grasps=[Grasp(**grasp.model_dump()) for grasp in draft.grasps],
        symmetry=draft.symmetry,
    )
    if opened and opened.weights and opened.method == draft.method:
        return Part(replace(part.definition, weights=opened.weights))
    if opened and (opened.examples or opened.rejects):
        if not part.definition.is_rigid:
            raise InputError(f"the part has examples or rejects, which method {draft.method!r} would lose")
        moved = opened.transform_examples(np.asarray, np.asarray, part.region)
        return Part(replace(part.definition, examples=moved.examples, rejects=moved.rejects))
    return part


def _render_mask(image: Array, draft: Draft, opened: PartDefinition | None) -> Array | None:
    region, used = Region.from_bounds(image.shape, draft.region), np.full(image.shape[:2], 255, np.uint8)
    if opened and opened.mask is not None:
        opened.region.crop(used)[~opened.mask] = 0
    for stroke in draft.strokes:
        # The first point twice, so that a tap leaves a dot.
        line = np.rint(np.array(stroke.points[:1] + stroke.points) * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(used, [line], False, 255 * stroke.restores, max(round(2 * stroke.radius), 1), 8, _SUBPIXEL_BITS)
    return None if region.crop(used).all() else used


@router.post("/teach")
def try_teaching(studio: Studio, draft: Draft) -> TeachResponse:
    """What teaching would learn. Nothing is saved."""
    part = _teach_draft(studio, draft)
    report = part.report
    return TeachResponse(
        points=report.points.round(2).tolist(),
        outline=Pose(*part.region.centre).apply(part.geometry.outline).round(2).tolist(),
        grasps=[GraspModel(**asdict(grasp)) for grasp in part.grasps],
        symmetry=report.symmetry,
        sigma_px=report.sigma_px,
        sigma_deg=report.sigma_deg,
        warnings=list(report.warnings),
    )


@router.post("/parts")
def save_part(studio: Studio, body: SavePartRequest) -> SavedFile:
    """Teach and save. 409 `conflict` if that would overwrite a file, or a version of it, that was not named."""
    path = body.path or make_file_stem(body.draft.name) + PART_SUFFIX
    if not path.lower().endswith(PART_SUFFIX):
        raise InputError(f"{path}: a part's file name ends in {PART_SUFFIX}")
    return SavedFile(
        path=path, version=studio.project.save_file(path, body.replaces, _teach_draft(studio, body.draft).save)
    )


@router.get("/parts")
def open_part(studio: Studio, path: FileName) -> OpenedPart:
    """A saved part as a draft to edit."""
    part, version = studio.load_part(path)
    draft = Draft(
        picture=studio.images.store_definition(path, version, part.definition),
        region=part.region,
        strokes=[],
        grasps=[GraspModel(**asdict(grasp)) for grasp in part.grasps],
        method=part.method,
        symmetry=part.definition.symmetry,
        name=part.name,
    )
    return OpenedPart(path=path, version=version, draft=draft)


@router.get("/mask", response_class=Response, responses={200: {"content": {"image/png": {}}}, 204: {}})
def show_mask(studio: Studio, picture: ImageName) -> Response:
    """Over an opened part's region: opaque where pixels are excluded. 204 if it has no mask."""
    definition = studio.images.load_definition(picture)
    if definition is None or definition.mask is None:
        return Response(status_code=204)
    excluded = np.repeat(np.uint8(255) * ~definition.mask[..., None], 4, axis=2)
    return Response(encode_image(excluded), media_type="image/png")
