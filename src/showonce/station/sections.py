"""The station file's tables, except those of grippers and links, which their own modules define."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

from showonce.calibration import Board
from showonce.errors import InputError
from showonce.geometry import validate_scale_range

WINDOWS_PATH_HINT = "write a Windows path in single quotes"


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    directory: Path = (info.context or {}).get("directory", Path())
    if not str(path).isprintable():
        raise ValueError(f"contains a control character; {WINDOWS_PATH_HINT}")
    if path == Path():
        raise ValueError("must name a file or directory")
    return directory / path


def _validate_ascending(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] > limits[1]:
        raise ValueError("must be [minimum, maximum]")
    return limits


def _validate_board(text: str) -> str:
    Board.parse(text)
    return text


# Strict, so that neither `true` nor the string "1.200" is converted to a length.
Number = Annotated[float, Field(strict=True)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Range = Annotated[tuple[Number, Number], AfterValidator(_validate_ascending)]
RelativePath = Annotated[Path, AfterValidator(_resolve_path)]  # relative to the station file's directory


class Section(BaseModel):
    """One TOML table. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)


class NamedFileSection(Section):
    file: RelativePath
    name: Name | None = None

    @property
    def label(self) -> str:
        """The name that requests use: `name`, or the file's stem by default."""
        return self.name or self.file.stem


class CameraConfig(Section):
    source: Name
    settle_s: Annotated[NonNegative, Field(le=60)] = 0.0  # delay before each exposure, for vibration to decay
    timeout_s: Annotated[Positive, Field(le=600)] = 5.0
    use_depth: bool = True


class CalibrationConfig(Section):
    file: RelativePath = Path("calibration.json")
    background: RelativePath = Path("background.png")  # the empty table at calibration time
    max_shift_mm: Positive = 0.5  # the background shift at which picking stops
    board: Annotated[str, AfterValidator(_validate_board)] | None = None  # for samples that a robot sends
    mount: Literal["fixed", "wrist"] = "fixed"  # for those samples too; a calibration file records its own


class PartConfig(NamedFileSection):
    height_mm: NonNegative  # of the top face, above the table
    height_tolerance_mm: NonNegative = 0.2
    opening_mm: Positive | None = None  # default: the grasp's opening plus the gripper's tolerance on each side
    grip_depth_mm: NonNegative | None = None  # of the tool centre below the top face; default: half of height_mm
    dark_walls: bool | None = None  # side walls as dark as the top, on a light table; default: detected
    angle_deg: Range = (-180, 180)
    scale: Annotated[Range, AfterValidator(validate_scale_range)] = (1, 1)
    min_score: Fraction | None = None

    @property
    def grasp_file(self) -> Path:
        """The path of the grasp taught by jogging."""
        return self.file.with_suffix(".grasp.json")


class WorkspaceConfig(Section):
    x_mm: Range
    y_mm: Range
    z_mm: Range | None = None  # default: from the table upward
    table_z_mm: Number | None = None  # required with a hand-eye calibration, which does not record it


class PickingConfig(Section):
    order: Literal["best", "highest", "x", "-x", "y", "-y"] = "best"
    min_coverage: Fraction = 0.85
    min_coverage_in_contact: Fraction = 0.98
    max_clutter: Fraction = 0.15
    max_clutter_in_contact: Fraction = 0.01
    max_tilt_deg: NonNegative = 15.0  # halved for a part in contact
    min_margin: Fraction = 0.05
    search_everywhere: bool = False  # skip the first search, which covers only the foreground's bounding box
    allow_cut: bool = False
    allow_outside_calibration: bool = False
    obstacle_contrast: Annotated[Positive, Field(le=1)] = 0.2  # relative to the empty table's brightness
    shadow_reach: Annotated[NonNegative, Field(le=3)] = 0.3  # length of a part's own shadow, over its height
    deadline_s: Positive = 5.0


class ViewConfig(NamedFileSection):
    """A base view that a wrist camera steers back to."""

    distance_mm: Positive  # from the camera to the surface, in the base view
    square_to: Literal["tool", "camera"] = "tool"  # whose z axis is normal to the surface


class JournalConfig(Section):
    enabled: bool = True
    folder: RelativePath = Path("journal")
    budget_mb: Positive = 1000


def validate_unique_labels(key: str, sections: Sequence[NamedFileSection]) -> None:
    labels = [section.label for section in sections]
    if duplicate := next((label for label in labels if labels.count(label) > 1), None):
        raise InputError(f"two {key} are named {duplicate!r}; set a different name on one")
