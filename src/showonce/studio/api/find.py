"""Finding parts: in a posted image, or in one of the project's with the rejected candidates."""

from __future__ import annotations

import csv
import io
import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from showonce.calibration import Calibration
from showonce.errors import InputError
from showonce.find.finder import Finder
from showonce.find.match import Match
from showonce.geometry import Array
from showonce.storage import escape_csv_cell
from showonce.studio.api.request_body import process_posted_image
from showonce.studio.api.schemas import RAW_BODY, FileName, GraspModel, ImageName, Point, RequestBody
from showonce.studio.scatter import MatchScatter, compute_scatters
from showonce.studio.state import Studio, StudioState

router = APIRouter(tags=["find"])
MAX_PART_COUNT = 128
MAX_FRAME_COUNT = 1000


class SearchRequest(RequestBody):
    part: list[FileName] = Field(min_length=1, max_length=MAX_PART_COUNT, description="Part files; they compete.")
    angle_min: float = -180
    angle_max: float = 180
    scale_min: float = 1
    scale_max: float = 1
    min_score: float | None = Field(None, description="The method's own unless given; 0 gives the best candidate.")
    max_overlap: float = 0.5
    reversed_contrast: bool = False
    max_matches: int | None = None
    deadline_s: float | None = None

    def get_finder(self, studio: StudioState) -> Finder:
        return studio.get_finder(
            self.part,
            angle=(self.angle_min, self.angle_max),
            scale=(self.scale_min, self.scale_max),
            min_score=self.min_score,
            max_overlap=self.max_overlap,
            reversed_contrast=self.reversed_contrast,
        )

    def find_matches(self, finder: Finder, image: Array) -> list[Match]:
        return finder.find(image, self.max_matches, deadline_s=self.deadline_s)


class MatchFields(BaseModel):
    name: str
    x: float
    y: float
    angle: float
    scale: float
    score: float
    coverage: float
    clutter: float
    margin: float
    foreshortening: float
    cut: bool
    refined: bool
    sigma_x: float | None
    sigma_y: float | None
    sigma_angle: float | None


class MatchModel(MatchFields):
    """One match, as `showonce find --json` prints it."""

    grasps: list[GraspModel]
    outline: list[Point]


class MatchList(BaseModel):
    matches: list[MatchModel] = Field(description="Best first; empty when there is none.")
    find_ms: float


class FindResponse(MatchList):
    decode_ms: float


class RejectedMatch(MatchModel):
    reason: str
    code: str
    location: tuple[float, float] | None


class ExplainResponse(MatchList):
    rejected: list[RejectedMatch]
    advice: str


class ExplainRequest(RequestBody):
    search: SearchRequest
    picture: ImageName
    explain: bool = True


class RepeatabilityRequest(RequestBody):
    search: SearchRequest
    source: str = Field(description="A camera, directory or video of a static scene.")
    frames: int = Field(20, ge=2, le=MAX_FRAME_COUNT)
    calibration: FileName | None = None


class RepeatabilityResponse(BaseModel):
    frames: int
    spreads: list[MatchScatter]


class CsvRow(MatchFields):
    source: str
    grasps: list[GraspModel] = Field(min_length=1)


def _find_with_timing(search: SearchRequest, finder: Finder, image: Array) -> dict[str, Any]:
    start_time = time.perf_counter()
    matches = search.find_matches(finder, image)
    return {"find_ms": 1000 * (time.perf_counter() - start_time), "matches": [match.to_dict() for match in matches]}


@router.post("/find", openapi_extra=RAW_BODY, operation_id="find")
async def find_parts(studio: Studio, request: Request, search: Annotated[SearchRequest, Query()]) -> FindResponse:
    """Post an image file; get its matches."""

    def process_image(image: Array, decode_ms: float) -> FindResponse:
        return FindResponse(decode_ms=decode_ms, **_find_with_timing(search, search.get_finder(studio), image))

    return await process_posted_image(request, process_image)


@router.post("/explain", operation_id="explain")
def explain_matches(studio: Studio, body: ExplainRequest) -> ExplainResponse:
    """Matches in one of the project's images, and the best rejected candidates with the reason for each."""
    finder, image = body.search.get_finder(studio), studio.images.read_image(body.picture)
    fields = _find_with_timing(body.search, finder, image)  # timed separately, since explain is slower
    if not body.explain:
        return ExplainResponse(**fields, rejected=[], advice="")
    explanation = finder.explain(image, body.search.max_matches, deadline_s=body.search.deadline_s)
    rejected = [RejectedMatch(**each.to_dict()) for each in explanation]
    return ExplainResponse(**fields, rejected=rejected, advice=explanation.advice)


@router.post("/repeatability", operation_id="repeatability")
def measure_repeatability(studio: Studio, body: RepeatabilityRequest) -> RepeatabilityResponse:
    """The scatter of each match of the first frame, over that many frames."""
    finder, store = body.search.get_finder(studio), studio.images
    calibration = Calibration.load(studio.project.resolve_file(body.calibration)) if body.calibration else None
    if calibration and calibration.table_z_mm is None:
        raise InputError(f"{body.calibration} does not know the table's height; choose a table calibration")
    if camera := store.cameras.get(body.source):
        images = (camera.capture().image for _ in range(body.frames))
    else:
        images = (store.read_image(name) for name in store.list_frame_names(body.source)[: body.frames])
    frames = []
    for image in images:
        if calibration:
            calibration.check_size(image.shape)
        frames.append(body.search.find_matches(finder, image))
        if not frames[0]:
            raise InputError("nothing is found in the first frame, so there is no scatter to measure")
    if len(frames) < 2:
        raise InputError(f"{body.source} holds one frame; a scatter needs two or more")
    scatters = compute_scatters(frames)
    if calibration:
        for scatter in scatters:
            scatter.rms_mm = scatter.rms_px * calibration.mm_per_px((scatter.x, scatter.y), calibration.table_z_mm or 0)
    return RepeatabilityResponse(frames=len(frames), spreads=scatters)


@router.post("/csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_csv(rows: list[CsvRow]) -> Response:
    """Matches, each with its first grasp, as a table in which names stay text."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["source", *MatchFields.model_fields, *(f"grasp_{name}" for name in GraspModel.model_fields)])
    for row in rows:
        values = (getattr(row, name) for name in MatchFields.model_fields)
        writer.writerow(map(escape_csv_cell, [row.source, *values, *dict(row.grasps[0]).values()]))
    return Response(text.getvalue().encode("utf-8-sig"), media_type="text/csv")
