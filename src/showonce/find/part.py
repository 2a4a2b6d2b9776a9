"""A taught part and its file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from showonce.errors import InputError
from showonce.find.match import PartGeometry
from showonce.find.part_definition import Example, PartDefinition
from showonce.find.registry import Model, load_method
from showonce.find.report import Report
from showonce.find.teaching.grasp_proposal import propose_grasp
from showonce.find.teaching.segmentation import trace_outline
from showonce.find.verification.colour import has_colour
from showonce.geometry import Array, Pose, Region, parse_finite_numbers, validate_integer, validate_scale_range
from showonce.grasp import Grasp
from showonce.images import ImageLike, read_image
from showonce.masks import MaskLike, read_mask
from showonce.storage import load_archive, map_read_errors, save_archive

if TYPE_CHECKING:
    from showonce.find.edges.model import RigidModel

FORMAT_VERSION = 2
MAX_NAME_LENGTH = 200
MAX_SYMMETRY = 360
MAX_EXAMPLES = 16  # and as many rejects
MAX_REGION_PIXELS = 25_000_000  # teaching needs about 55 bytes for each


class Part:
    """What `teach` returns. Immutable, and safe to share between finders and threads."""

    def __init__(self, definition: PartDefinition, model: Model | None = None) -> None:
        """`model`, if given, must be the one that `definition` describes."""
        self.definition = definition
        self.model = model or load_method(definition.method).build_model(definition)
        region, report = definition.region, self.model.report
        image_from_crop = Pose(region.x, region.y)
        self.grasps = definition.grasps or (propose_grasp(definition.silhouette).transform(image_from_crop),)
        part_from_image = Pose(*region.centre).inverse()
        self.geometry = PartGeometry(
            definition.name,
            definition.method,
            (part_from_image @ image_from_crop).apply(trace_outline(definition.silhouette)),
            tuple(grasp.transform(part_from_image) for grasp in self.grasps),
            report.symmetry,
            report.symmetry_centre,
        )

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def method(self) -> str:
        return self.definition.method

    @property
    def region(self) -> Region:
        return self.definition.region

    @property
    def image(self) -> Array:
        """The teach image, read-only."""
        return self.definition.image

    @property
    def needs_colour(self) -> bool:
        """Whether colour frames give another result than their grey levels alone."""
        return not self.definition.is_rigid or has_colour(self.image)

    @property
    def report(self) -> Report:
        return self.model.report

    def with_grasps(self, grasps: Iterable[Grasp | Sequence[float]]) -> Part:
        """The same part with other grasps, in teach image pixels."""
        return Part(replace(self.definition, grasps=_validate_grasps(grasps)), self.model)

    def with_example(self, image: ImageLike, x: float, y: float, angle: float) -> Part:
        """Return the part with another good instance. The pose of the taught region's centre is approximate."""
        from showonce.find.teaching.examples import refine_example

        model = self._get_rigid_model("examples", len(self.definition.examples))
        example = refine_example(model, _validate_example(image, x, y, angle))
        definition = replace(self.definition, grasps=self.grasps, examples=(*self.definition.examples, example))
        return Part(definition, model.with_example(example))

    def with_reject(self, image: ImageLike, x: float, y: float) -> Part:
        """Return the part with an example of what it is not: the object round (x, y)."""
        from showonce.find.teaching.examples import refine_reject

        model = self._get_rigid_model("rejects", len(self.definition.rejects))
        reject = refine_reject(model, _validate_example(image, x, y))
        definition = replace(self.definition, grasps=self.grasps, rejects=(*self.definition.rejects, reject))
        return Part(definition, model.with_reject(reject))

    def _get_rigid_model(self, kind: str, count: int) -> RigidModel:
        if not self.definition.is_rigid:
            raise InputError(f"{kind} belong to method 'edges', not {self.method!r}")
        if count >= MAX_EXAMPLES:
            raise InputError(f"a part holds at most {MAX_EXAMPLES} {kind}")
        return cast("RigidModel", self.model)

    def save(self, path: str | os.PathLike[str]) -> None:
        definition = self.definition
        # A proposed grasp is stored too: a robot must grip where it did, whatever a later release would propose.
        grasps = [asdict(grasp) for grasp in self.grasps]
        settings: dict[str, Any] = {
            "name": definition.name,
            "method": definition.method,
            "region": definition.region,
            "grasps": grasps,
        }
        settings["symmetry"] = definition.symmetry
        weights = None if definition.weights is None else np.frombuffer(definition.weights, np.uint8)
        arrays = {"picture": definition.image, "mask": definition.mask, "weights": weights}
        for kind, examples in (("examples", definition.examples), ("rejects", definition.rejects)):
            settings[kind] = [asdict(example.pose) for example in examples]
            arrays |= {f"{kind}/{index}": example.image for index, example in enumerate(examples)}
        save_archive(path, "part", FORMAT_VERSION, settings, {k: v for k, v in arrays.items() if v is not None})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Part:
        settings, arrays = load_archive(path, "part", FORMAT_VERSION)
        with map_read_errors(path, "part"):
            definition = _validate_definition(
                arrays["picture"],
                settings["region"],
                arrays.get("mask"),
                settings["method"],
                settings["name"],
                [Grasp(**grasp) for grasp in settings["grasps"]],
                arrays["weights"].tobytes() if "weights" in arrays else None,
                settings["symmetry"],
            )
            examples, rejects = (
                tuple(
                    _validate_example(arrays[f"{kind}/{index}"], **pose)
                    for index, pose in enumerate(settings.get(kind, [])[:MAX_EXAMPLES])
                )
                for kind in ("examples", "rejects")  # version 1 has neither
            )
            return cls(replace(definition, examples=examples, rejects=rejects))

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (replace(self.definition, grasps=self.grasps),)

    def __repr__(self) -> str:
        return f"Part(name={self.name!r}, method={self.method!r}, region={tuple(self.region)})"


def teach(
    image: ImageLike,
    region: Sequence[float] | None = None,
    mask: MaskLike | None = None,
    method: str = "edges",
    *,
    name: str = "part",
    grasps: Iterable[Grasp | Sequence[float]] = (),
    symmetry: int | None = None,
    weights: str | os.PathLike[str] | None = None,
) -> Part:
    """Learn a part from one image.

    `region` is (x, y, width, height), or None for the whole image. `mask` is an image whose white pixels are used,
    or a polygon; transparent pixels are left out by themselves. `grasps` are in teach image pixels; with none, one
    is proposed. `symmetry` overrides the detected number of equivalent rotations (0: round).
    `weights` is your own SRL network for `method="ltm"`, and is stored in the part.
    """
    network = None
    if weights is not None:
        if method != "ltm":
            raise InputError(f"weights belong to method 'ltm', not {method!r}")
        with map_read_errors(weights, "weights"):
            network = Path(weights).read_bytes()
    pixels = read_image(image)
    definition = _validate_definition(pixels.copy(), region, mask, method, name, grasps, network, symmetry)
    if (pixel_count := definition.region.width * definition.region.height) > MAX_REGION_PIXELS:
        raise InputError(
            f"the region has {pixel_count / 1e6:.1f} megapixels, and the limit is {MAX_REGION_PIXELS // 10**6}; "
            "give a region round the part, or shrink the image"
        )
    height, width = pixels.shape[:2]
    for grasp in definition.grasps:  # a tight crop's grasp may lie beside it, but one this far away is a mistake
        if abs(grasp.x - width / 2) > 2 * width or abs(grasp.y - height / 2) > 2 * height:
            raise InputError(f"the grasp at ({grasp.x:g}, {grasp.y:g}) lies far outside the {width}x{height} image")
    return Part(definition)


def _validate_example(image: ImageLike, x: float, y: float, angle: float = 0.0, scale: float = 1.0) -> Example:
    x, y, angle = parse_finite_numbers("an example's pose", (x, y, angle), "x, y, angle")
    pixels = read_image(image).copy()
    pixels.flags.writeable = False
    if not (0 <= x < pixels.shape[1] and 0 <= y < pixels.shape[0]):
        raise InputError(f"the position ({x:g}, {y:g}) lies outside the {pixels.shape[1]}x{pixels.shape[0]} image")
    return Example(pixels, Pose(x, y, angle, validate_scale_range((scale, scale))[0]))


def _validate_grasps(grasps: Iterable[Grasp | Sequence[float]]) -> tuple[Grasp, ...]:
    fields = "x, y, angle, opening, jaw width"
    listed = [grasps] if isinstance(grasps, Grasp) else grasps
    return tuple(
        (g if isinstance(g, Grasp) else Grasp(*parse_finite_numbers("a grasp", g, fields))).validate() for g in listed
    )


def _validate_definition(
    image: ImageLike,
    region: Sequence[float] | None,
    mask: MaskLike | None,
    method: str,
    name: str,
    grasps: Iterable[Grasp | Sequence[float]],
    weights: bytes | None,
    symmetry: int | None,
) -> PartDefinition:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME_LENGTH):
        raise InputError(f"a part's name must be 1 to {MAX_NAME_LENGTH} printable characters, not {name!r:.60}")
    pixels = read_image(image)
    pixels.flags.writeable = False
    box = Region.from_bounds(pixels.shape, region)
    used = None if mask is None else read_mask(mask, pixels.shape, box)
    if used is not None and not used.any():
        raise InputError("the mask leaves nothing of the region; white marks the pixels to use")
    order = None if symmetry is None else validate_integer("symmetry", symmetry, minimum=0)
    if order is not None and order > MAX_SYMMETRY:
        raise InputError(f"symmetry must be at most {MAX_SYMMETRY}, not {order}; a round part has 0")
    return PartDefinition(pixels, box, used, method, name, _validate_grasps(grasps), weights, order)
