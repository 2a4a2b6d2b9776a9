"""Calibration in steps: detect the board, report the coverage, solve, and only then save."""

from __future__ import annotations

import secrets
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from showonce.calibration import (
    Board,
    BoardNotFound,
    Lens,
    PoseFormat,
    Report,
    Result,
    TableSetup,
    TouchedPoints,
    calibrate_table,
    coverage,
    read_points,
    read_poses,
)
from showonce.calibration.adjustment import HandEyeSample
from showonce.calibration.board import BoardView
from showonce.calibration.hand_eye import fit_hand_eye
from showonce.calibration.lens_fit import (
    MAX_VIEWS,
    MIN_VIEWS,
    compute_distance_mm,
    estimate_board_pose,
    fit_lens,
    require_views,
)
from showonce.calibration.printing import render_board_pdf
from showonce.calibration.session import read_sample_pose
from showonce.errors import InputError
from showonce.studio.api.schemas import FileName, ImageName, Point, Replaces, RequestBody, SavedFile
from showonce.studio.errors import NotFoundError
from showonce.studio.project import get_file_version, make_file_stem
from showonce.studio.state import Studio, StudioState
from showonce.tables import MAX_ROWS

router = APIRouter(prefix="/calibration", tags=["calibrate"])


class BoardImagesRequest(RequestBody):
    board: str = Field(examples=["charuco:9x7:20"])
    pictures: list[ImageName] = Field(max_length=MAX_VIEWS)


class BoardDetections(BaseModel):
    corners: list[list[Point]] = Field(description="For each image; empty where the board was not found.")
    covered: list[Point]
    covered_fraction: float


class HandEyeRequest(BoardImagesRequest):
    mount: Literal["fixed", "wrist"]
    lens: FileName | None = None
    poses: FileName | None = Field(None, description="A list of poses. Otherwise each image must store its own.")
    pose_format: PoseFormat = PoseFormat.MATRIX
    left_out: list[ImageName] = Field([], description="Kept in `pictures`, so that a list of poses still pairs up.")


class TouchedPoint(RequestBody):
    name: str = ""
    pixel: Point | None = None
    corner: int | None = Field(None, ge=0, le=10_000)
    x: float
    y: float
    z: float | None = None


class TableRequest(RequestBody):
    picture: ImageName
    touches: list[TouchedPoint] = Field(min_length=1, max_length=MAX_ROWS)
    board: str | None = Field(None, description="The touches are corners of this board, which the image shows.")
    lens: FileName | None = None
    camera_height_mm: float | None = None
    left_handed: bool = False


class SampleCheck(BaseModel):
    name: str
    error: float | None
    problem: str
    pixels: list[Point]
    misses_px: list[Point]


class Solution(BaseModel):
    id: str = Field(description="The id to pass to /save.")
    error: float = Field(description="RMS over samples that the fit had not seen.")
    unit: str
    error_mm: float = Field(description="The same in millimetres; for a lens, on the board where it was held.")
    samples: list[SampleCheck]
    report: dict[str, Any] = Field(description="As `showonce calibrate ... --json` prints it.")


class SaveCalibrationRequest(RequestBody):
    id: str
    name: str = Field(min_length=1, max_length=200, description="The file is NAME.json.")
    replaces: Replaces = None


def _detect_board(studio: StudioState, board: Board, name: str) -> BoardView | None:
    def detect_board() -> BoardView:
        return board.detect(studio.images.read_image(name), PurePosixPath(name).name)

    with suppress(BoardNotFound):
        return studio.board_views.get_or_create(
            (board, name, get_file_version(studio.project.resolve_path(name))), detect_board
        )
    return None


def _load_lens(studio: StudioState, name: str | None) -> Lens | None:
    return Lens.load(studio.project.resolve_file(name)) if name else None


def _store_solution(studio: StudioState, report: Report, error_mm: float) -> Solution:
    studio.reports.put(key := secrets.token_hex(8), report)
    samples = [
        SampleCheck(
            name=check.name,
            error=check.error,
            problem=check.problem,
            pixels=check.pixels.tolist(),
            misses_px=check.misses_px.tolist(),
        )
        for check in report.checks
    ]
    return Solution(
        id=key, error=report.error, unit=report.unit, error_mm=error_mm, samples=samples, report=report.to_dict()
    )


@router.get("/board", response_class=Response, responses={200: {"content": {"application/pdf": {}}}})
def print_board(board: str) -> Response:
    """The board, to print at true size."""
    return Response(render_board_pdf(Board.parse(board)), media_type="application/pdf")


@router.post("/sightings")
def find_boards(studio: Studio, body: BoardImagesRequest) -> BoardDetections:
    """The board's corners in each image, and how much of the view they cover together."""
    board = Board.parse(body.board)
    views = [_detect_board(studio, board, name) for name in body.pictures]
    detected = [view for view in views if view]
    covered = coverage.compute_hull(np.concatenate([view.pixels for view in detected])) if detected else ()
    return BoardDetections(
        corners=[view.pixels.round(2).tolist() if view else [] for view in views],
        covered=list(covered),
        covered_fraction=coverage.compute_area_fraction(covered, detected[0].size) if detected else 0,
    )


@router.post("/lens")
def solve_lens(studio: Studio, body: BoardImagesRequest) -> Solution:
    board = Board.parse(body.board)
    views = {name: _detect_board(studio, board, name) for name in body.pictures}
    detected = [view for view in views.values() if view]
    require_views(detected, [name for name, view in views.items() if not view], board, MIN_VIEWS)
    report = fit_lens(detected)
    distance_mm = float(
        np.median([compute_distance_mm(estimate_board_pose(report.lens, view), view) for view in detected])
    )
    return _store_solution(studio, report, report.error * distance_mm / report.lens.fx)


@router.post("/hand-eye")
def solve_hand_eye(studio: Studio, body: HandEyeRequest) -> Solution:
    board, paths = Board.parse(body.board), [studio.project.resolve_file(name) for name in body.pictures]
    listed = read_poses(studio.project.resolve_file(body.poses), body.pose_format, paths) if body.poses else None
    samples, missed = [], []
    for index, (name, path) in enumerate(zip(body.pictures, paths, strict=True)):
        if name in body.left_out:
            continue
        if view := _detect_board(studio, board, name):
            samples.append(HandEyeSample(view, listed[index] if listed else read_sample_pose(path)))
        else:
            missed.append(path.name)
    result = fit_hand_eye(samples, board, body.mount, _load_lens(studio, body.lens), missed)
    return _store_solution(studio, result, result.error_mm)


@router.get("/points")
def read_touches(studio: Studio, path: FileName) -> list[TouchedPoint]:
    """A point list, as `showonce calibrate table` reads it."""
    listed = read_points(studio.project.resolve_file(path))
    return [
        TouchedPoint(
            name=name,
            pixel=None if listed.pixels is None else listed.pixels[index].tolist(),
            corner=None if listed.corners is None else listed.corners[index],
            **dict(zip("xyz", listed.robot[index].tolist(), strict=False)),
        )
        for index, name in enumerate(listed.names)
    ]


@router.post("/table")
def solve_table(studio: Studio, body: TableRequest) -> Solution:
    touches = body.touches
    pixels, corners = (
        [touch.pixel for touch in touches if touch.pixel],
        [touch.corner for touch in touches if touch.corner is not None],
    )
    if len(touches) not in (len(pixels), len(corners)):
        raise InputError("give every point its pixel, or every point its corner's number")
    if any(touch.z is None for touch in touches):
        raise InputError("give every point its z: the robot's height when it touches there")
    touched = TouchedPoints(
        np.array([(touch.x, touch.y, touch.z) for touch in touches]),
        np.array(pixels) if len(pixels) == len(touches) else None,
        corners or None,
        [touch.name or f"point {number}" for number, touch in enumerate(touches, 1)],
    )
    setup = TableSetup(None, _load_lens(studio, body.lens), None, body.camera_height_mm, body.left_handed)
    board = Board.parse(body.board) if body.board else None
    result = calibrate_table(touched, setup, studio.images.read_image(body.picture), board)
    return _store_solution(studio, result, result.error_mm)


@router.post("/save")
def save_calibration(studio: Studio, body: SaveCalibrationRequest) -> SavedFile:
    if (report := studio.reports.get(body.id)) is None:
        raise NotFoundError("that solution is no longer cached; solve again")
    solution = report.calibration if isinstance(report, Result) else report.lens
    path = make_file_stem(body.name.removesuffix(".json")) + ".json"
    return SavedFile(path=path, version=studio.project.save_file(path, body.replaces, solution.save))
