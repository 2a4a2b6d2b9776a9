"""JSON schemas that several routes share."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Point = tuple[float, float]
ImageName = Annotated[
    str,
    Field(
        max_length=1000,
        description="A file in the project, a video's frame as `clip.mp4#12`, or a name that another reply gave.",
    ),
]
FileName = Annotated[str, Field(min_length=1, max_length=1000, description="A path relative to the project directory.")]
Replaces = Annotated[
    str | None, Field(description="The version of the file that may be overwritten. Without it, the file must be new.")
]
RAW_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "The file's bytes, not a form.",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class RequestBody(BaseModel):
    """An unknown field is rejected, not ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class SavedFile(BaseModel):
    path: str
    version: str


class GraspModel(RequestBody):
    """A grasp: the jaws start `opening` apart, are `jaw_width` wide, and close on (x, y) along `angle`."""

    x: float
    y: float
    angle: float
    opening: float
    jaw_width: float
