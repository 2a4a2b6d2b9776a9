"""Listing the project, uploading and capturing files, and images for display."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Literal

import cv2
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from showonce.calibration import PoseFormat
from showonce.calibration.session import save_sample
from showonce.cameras.recorded import VIDEO_SUFFIXES
from showonce.errors import InputError
from showonce.find.registry import METHODS
from showonce.geometry import Array
from showonce.images import SUFFIXES, decode_image, encode_image, to_bgr8, write_image
from showonce.studio.api.schemas import RAW_BODY, FileName, ImageName, RequestBody
from showonce.studio.image_store import CAMERA, PART_SUFFIX, REFERENCE_SUFFIX
from showonce.studio.project import Project, make_file_stem
from showonce.studio.state import Studio

router = APIRouter(tags=["project"])
_SUFFIXES_BY_KIND = {
    "parts": {PART_SUFFIX},
    "references": {REFERENCE_SUFFIX},
    "calibrations": {".json", ".yaml", ".yml"},
    "lists": {".csv", ".tsv", ".txt"},
    "stations": {".toml"},
}
# Never a station file: it names drivers to load and addresses to connect to.
_UPLOAD_SUFFIXES = SUFFIXES.union(
    VIDEO_SUFFIXES, *(suffixes for kind, suffixes in _SUFFIXES_BY_KIND.items() if kind != "stations")
)
_MAX_DISPLAY_PIXELS, _MAX_DISPLAY_SIDE_PX = 50_000_000, 16_000  # what browsers can draw


class Source(BaseModel):
    name: str
    label: str
    kind: Literal["folder", "video", "camera"]


class ProjectContents(BaseModel):
    folder: str
    sources: list[Source]
    parts: list[str]
    references: list[str]
    calibrations: list[str] = Field(description="Files that may hold a lens or a calibration.")
    lists: list[str] = Field(description="Files that may hold touched points or robot poses.")
    stations: list[str]
    methods: dict[str, str] = Field(description="What each finding method is for.")
    pose_formats: dict[str, list[str]]


class NamedImage(BaseModel):
    name: str


class CaptureRequest(RequestBody):
    camera: str = Field(CAMERA, description="The name of a source of the kind `camera`.")
    keep_in: FileName | None = Field(None, description="A directory to save it in. Otherwise it is cached temporarily.")
    pose: list[float] | None = Field(None, description="The robot's pose, to keep with it as a hand-eye sample.")
    pose_format: PoseFormat = PoseFormat.MATRIX


@router.get("/project")
def list_project(studio: Studio) -> ProjectContents:
    project = studio.project
    sources = [
        Source(name=name, label="Camera" if name == CAMERA else "Simulated camera", kind="camera")
        for name in list(studio.images.cameras)
    ]
    names_by_kind: dict[str, list[str]] = {kind: [] for kind in _SUFFIXES_BY_KIND}
    for directory, files in project.walk_directories():
        if any(file.suffix.lower() in SUFFIXES for file in files):
            name = project.get_name(directory)
            sources.append(Source(name=name, label=f"{directory.name if name == '.' else name}/", kind="folder"))
        for file in files:
            if file.name.startswith("request-") or file.name.endswith(".grasp.json"):  # a station's own records
                continue
            name, suffix = project.get_name(file), file.suffix.lower()
            if suffix in VIDEO_SUFFIXES:
                sources.append(Source(name=name, label=name, kind="video"))
            for kind in (kind for kind, suffixes in _SUFFIXES_BY_KIND.items() if suffix in suffixes):
                names_by_kind[kind].append(name)
    formats = {each.value: list(each.fields) for each in PoseFormat}
    return ProjectContents(
        folder=str(project.directory), sources=sources, methods=METHODS, pose_formats=formats, **names_by_kind
    )


@router.get("/frames")
def list_frames(studio: Studio, source: str) -> list[str]:
    """The name of each image in a directory or video, in order."""
    return studio.images.list_frame_names(source)


@router.get(
    "/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}, operation_id="show_picture"
)
def get_display_image(studio: Studio, name: ImageName) -> Response:
    """For display only: 8-bit, and downscaled beyond 50 megapixels. The header `X-Size` gives the true size."""
    return create_jpeg_response(studio.images.read_image(name))


def create_jpeg_response(image: Array) -> Response:
    height, width = image.shape[:2]
    display_image = to_bgr8(image)
    if (scale := min(math.sqrt(_MAX_DISPLAY_PIXELS / (width * height)), _MAX_DISPLAY_SIDE_PX / max(width, height))) < 1:
        display_image = cv2.resize(
            display_image, (math.ceil(width * scale), math.ceil(height * scale)), interpolation=cv2.INTER_AREA
        )
    return Response(
        encode_image(display_image, ".jpg"), media_type="image/jpeg", headers={"x-size": f"{width}x{height}"}
    )


@router.post("/files", openapi_extra=RAW_BODY)
async def add_file(studio: Studio, request: Request, name: FileName, folder: str = "pictures") -> NamedImage:
    """Add an image, video, part, lens or list. Nothing is overwritten: a name that is taken gets a number."""
    client_path = PureWindowsPath(name)
    if (suffix := client_path.suffix.lower()) not in _UPLOAD_SUFFIXES:
        raise InputError(f"{client_path.name}: the studio takes {', '.join(sorted(_UPLOAD_SUFFIXES))}")
    requested_name = f"{folder or '.'}/{make_file_stem(client_path.stem)}{suffix}"
    studio.project.resolve_path(requested_name)
    with _reserve_temporary_path(studio.project, suffix) as temporary_path:
        with temporary_path.open("xb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        if suffix in SUFFIXES:
            await run_in_threadpool(decode_image, temporary_path, client_path.name)
        return NamedImage(name=await run_in_threadpool(studio.project.move_in, temporary_path, requested_name))


@router.post("/captures", operation_id="capture")
def capture_frame(studio: Studio, body: CaptureRequest) -> NamedImage:
    """Capture a new frame."""
    pose = None if body.pose is None else body.pose_format.decode(body.pose)
    image = studio.images.get_camera(body.camera).capture().image
    if body.keep_in is None:
        return NamedImage(name=studio.images.store_live_image(image))
    with _reserve_temporary_path(studio.project, ".png") as temporary_path:
        if pose is None:
            write_image(temporary_path, image)
        else:
            save_sample(temporary_path, image, pose)
        return NamedImage(
            name=studio.project.move_in(temporary_path, f"{body.keep_in}/{time.strftime('%Y-%m-%d-%H%M%S')}.png")
        )


@contextmanager
def _reserve_temporary_path(project: Project, suffix: str) -> Iterator[Path]:
    path = project.directory / f".incoming-{secrets.token_hex(8)}{suffix}"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
