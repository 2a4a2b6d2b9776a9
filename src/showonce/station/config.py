"""The station file: one TOML file that names the camera, calibration, parts, gripper, workspace and links."""

from __future__ import annotations

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, model_validator

from showonce.errors import InputError
from showonce.station.grippers.base import GripperConfig
from showonce.station.grippers.registry import get_gripper_config_type, parse_gripper_config
from showonce.station.link_config import LINK_TYPES, LinksConfig, load_link_config_type
from showonce.station.recipes import Recipe
from showonce.station.sections import (
    WINDOWS_PATH_HINT,
    CalibrationConfig,
    CameraConfig,
    JournalConfig,
    PartConfig,
    PickingConfig,
    Section,
    ViewConfig,
    WorkspaceConfig,
    validate_unique_labels,
)
from showonce.storage import map_read_errors

MAX_FILE_BYTES = 1_000_000
_MAX_REPORTED_ERROR_COUNT = 10


class StationConfig(Section):
    version: Literal[1] = 1
    camera: CameraConfig
    # An omitted table is validated from an empty one, so that its default paths are resolved too.
    calibration: CalibrationConfig = Field(default_factory=dict)  # type: ignore[assignment]
    parts: tuple[PartConfig, ...] = ()
    gripper: Annotated[GripperConfig, BeforeValidator(parse_gripper_config)]
    workspace: WorkspaceConfig
    picking: PickingConfig = PickingConfig()
    views: tuple[ViewConfig, ...] = ()
    journal: JournalConfig = Field(default_factory=dict)  # type: ignore[assignment]
    links: LinksConfig = LinksConfig()
    _directory: Path = Path()

    @model_validator(mode="after")
    def _validate_tables(self, info: ValidationInfo) -> Self:
        self._directory = (info.context or {}).get("directory", self._directory)
        self.to_recipe()  # validates the parts against each other and the gripper
        validate_unique_labels("views", self.views)
        return self

    @property
    def directory(self) -> Path:
        """The station file's directory, which its paths are relative to."""
        return self._directory

    def to_recipe(self) -> Recipe:
        return Recipe(self.parts, self.gripper, self.picking)

    def with_recipe(self, recipe: Recipe) -> Self:
        return self.model_copy(update=vars(recipe))


def load_config(path: str | os.PathLike[str]) -> StationConfig:
    with map_read_errors(path, "station"), Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"a station file must not exceed {MAX_FILE_BYTES // 10**6} MB")
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError("not UTF-8 text; save it as UTF-8") from error
        return parse_config(text, Path(path).absolute().parent)


def parse_config(text: str, directory: Path) -> StationConfig:
    """Parse a station file's text, with its paths relative to `directory`."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        position = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(position[1]) - 1].strip() if position else ""
        hint = f"; {WINDOWS_PATH_HINT}" if "\\" in line else ""
        raise InputError(f"not valid TOML: {error}" + (f": {line!r:.100}{hint}" if line else "")) from error
    try:
        return StationConfig.model_validate(document, context={"directory": directory})
    except ValidationError as error:
        messages = (_format_error(each, document) for each in error.errors()[:_MAX_REPORTED_ERROR_COUNT])
        raise InputError("; ".join(messages)) from error


def _format_error(error: Mapping[str, Any], document: Mapping[str, Any]) -> str:
    key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in error["loc"]).lstrip(".")
    if error["type"] == "missing":
        return f"{key} is missing"
    if error["type"] == "extra_forbidden":
        known_keys = _list_known_keys(error["loc"][:-1], document)
        similar_keys = difflib.get_close_matches(error["loc"][-1].lower(), known_keys, 1)
        hint = f"did you mean {similar_keys[0]}?" if similar_keys else "known: " + ", ".join(known_keys)
        return f"unknown key {key!r} ({hint})"
    if key in ("parts", "views"):
        return f"{key} is a list: begin each of them with [[{key}]], in double brackets"
    message = str(error["msg"]).removeprefix("Value error, ").replace("Input should", "must").replace("tuple", "list")
    return f"{key} {message}, not {error['input']!r:.60}" if key else message


def _list_known_keys(location: tuple[str | int, ...], document: Mapping[str, Any]) -> list[str]:
    """Return the keys of the table at `location`."""
    match location:
        case ("gripper",):
            return list(get_gripper_config_type(document["gripper"]).model_fields)
        case ("links",):
            return [*LinksConfig.model_fields, *LINK_TYPES]
        case ("links", str(name)):
            return list(load_link_config_type(name).model_fields)
        case (str(name), *_):
            annotation: Any = StationConfig.model_fields[name].annotation
            return list(next(iter(get_args(annotation)), annotation).model_fields)
    return list(StationConfig.model_fields)
