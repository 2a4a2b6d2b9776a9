"""Camera movement against a base view."""

from __future__ import annotations

import time
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.motion.models.similarity import Optics
from showonce.motion.reference import Reference
from showonce.studio.api.request_body import process_posted_image
from showonce.studio.api.schemas import RAW_BODY, FileName, ImageName, Replaces, RequestBody, SavedFile
from showonce.studio.image_store import REFERENCE_SUFFIX
from showonce.studio.project import make_file_stem
from showonce.studio.state import Studio

router = APIRouter(tags=["motion"])


class MotionResponse(BaseModel):
    """As `showonce locate --json` prints it. Millimetres come only from a base view that knows its optics."""

    dx: float
    dy: float
    angle: float
    scale: float
    score: float
    overlap: float
    sigma_x: float
    sigma_y: float
    sigma_angle: float
    sigma_scale: float
    method: str
    x_mm: float | None = None
    y_mm: float | None = None
    z_mm: float | None = None
    roll_deg: float | None = None
    sigma_x_mm: float | None = None
    sigma_y_mm: float | None = None
    sigma_z_mm: float | None = None
    base_from_new: list[list[float]] = Field(description="The 2x3 matrix that maps the image onto the base.")
    measure_ms: float
    decode_ms: float | None = None


class CompareRequest(RequestBody):
    reference: FileName
    picture: ImageName


class SaveReferenceRequest(RequestBody):
    picture: ImageName
    name: str = Field(min_length=1, max_length=200)
    method: Literal["align", "dcn"] = "align"
    focal_px: float | None = None
    distance_mm: float | None = None
    replaces: Replaces = None


def _measure_with_timing(reference: Reference, image: Array) -> MotionResponse:
    start_time = time.perf_counter()
    motion = reference.measure(image)
    measure_ms = 1000 * (time.perf_counter() - start_time)
    return MotionResponse(
        **motion.to_dict(), base_from_new=motion.new_from_base.inverse().matrix.tolist(), measure_ms=measure_ms
    )


@router.post("/motion", openapi_extra=RAW_BODY, response_model_exclude_none=True)
async def measure_motion(studio: Studio, request: Request, reference: FileName) -> MotionResponse:
    """Post an image file; get its movement from a `.reference` file or an image in the project, or 422 `no_match`."""

    def process_image(image: Array, decode_ms: float) -> MotionResponse:
        return _measure_with_timing(studio.load_reference(reference), image).model_copy(update={"decode_ms": decode_ms})

    return await process_posted_image(request, process_image)


@router.post("/compare", response_model_exclude_none=True, operation_id="compare")
def compare_image(studio: Studio, body: CompareRequest) -> MotionResponse:
    """The same for one of the project's images."""
    return _measure_with_timing(studio.load_reference(body.reference), studio.images.read_image(body.picture))


@router.post("/references")
def save_reference(studio: Studio, body: SaveReferenceRequest) -> SavedFile:
    """Save an image as a base view."""
    optics = None
    if body.focal_px is not None and body.distance_mm is not None:
        optics = Optics(body.focal_px, body.distance_mm)
    elif body.focal_px is not None or body.distance_mm is not None:
        raise InputError("millimetres need both the focal length and the distance")
    reference = Reference(studio.images.read_image(body.picture), body.method, optics=optics)
    path = make_file_stem(body.name) + REFERENCE_SUFFIX
    return SavedFile(path=path, version=studio.project.save_file(path, body.replaces, reference.save))
