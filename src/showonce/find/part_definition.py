"""What the user showed: everything from which any release can rebuild a part's model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import cv2
import numpy as np

from showonce.find.teaching.segmentation import fill_holes, segment_by_contrast, segment_by_network
from showonce.geometry import Array, Pose, Region
from showonce.grasp import Grasp

_MASK_MARGIN_PX = 2  # a mask that ends on the outline must not lose the outline
_SEGMENTER_MARGIN = 0.012  # of the region's longer side: about one of the network's pixels


@dataclass(frozen=True, eq=False)
class Example:
    """Another image, and where the taught region's centre lies in it on an instance or on what is to be rejected."""

    image: Array
    pose: Pose

    def transform(self, warp_image: Callable[[Array], Array], warp_points: Callable[[Array], Array]) -> Example:
        origin, unit = warp_points(self.pose.apply([(0, 0), (1, 0)]))
        dx, dy = (unit - origin).tolist()
        pose = Pose(float(origin[0]), float(origin[1]), math.degrees(math.atan2(-dy, dx)), math.hypot(dx, dy))
        return Example(warp_image(self.image), pose)


@dataclass(frozen=True, eq=False)
class PartDefinition:
    image: Array  # the whole teach image, as `read_image` returns it
    region: Region
    mask: Array | None  # the region's size, True where the user wants pixels used
    method: str
    name: str
    grasps: tuple[Grasp, ...]  # in teach image pixels; empty when the user gave none
    weights: bytes | None = None  # the user's own network for the method
    symmetry: int | None = None  # how many rotations are equivalent for the user; None: detect it
    examples: tuple[Example, ...] = ()
    rejects: tuple[Example, ...] = ()

    @property
    def is_rigid(self) -> bool:
        """Whether the method matches the part's exact outline."""
        return self.method == "edges"

    def map_images(self, function: Callable[[Array], Array]) -> PartDefinition:
        """Return a copy with `function`, which must not move pixels, applied to every stored image."""
        examples, rejects = (
            tuple(Example(function(each.image), each.pose) for each in group) for group in (self.examples, self.rejects)
        )
        return replace(self, image=function(self.image), examples=examples, rejects=rejects)

    def transform_examples(
        self, warp_image: Callable[[Array], Array], warp_points: Callable[[Array], Array], region: Region
    ) -> PartDefinition:
        """Return a copy whose examples and rejects are warped, for a warped teach image with this `region`."""
        warped_from_part = Example(self.image, Pose(*self.region.centre)).transform(lambda same: same, warp_points).pose
        part_from_new_part = warped_from_part.inverse() @ Pose(*region.centre)

        def transform(example: Example) -> Example:
            warped = example.transform(warp_image, warp_points)
            return Example(warped.image, warped.pose @ part_from_new_part)

        return replace(self, examples=tuple(map(transform, self.examples)), rejects=tuple(map(transform, self.rejects)))

    @cached_property
    def opacity(self) -> Array | None:
        """From 0 to 1 over the whole image, when the region is partly transparent."""
        if self.image.ndim == 2 or self.image.shape[2] == 3:
            return None
        alpha = self.image[..., 3]
        inside = self.region.crop(alpha)
        return alpha.astype(np.float32) / np.float32(alpha.max()) if inside.min() < inside.max() / 2 else None

    # The masks below have the region's size.

    @cached_property
    def used(self) -> Array:
        """True for pixels that are neither masked out nor transparent."""
        used = np.ones((self.region.height, self.region.width), bool) if self.mask is None else self.mask
        return used if self.opacity is None else used & (self.region.crop(self.opacity) > 0.5)

    @cached_property
    def _segmented(self) -> Array | None:
        is_automatic = self.is_rigid and self.mask is None and self.opacity is None
        return segment_by_network(self.image, self.region) if is_automatic else None

    @cached_property
    def _outlined(self) -> tuple[Array, int]:
        """The silhouette, and how many pixels outside it the part's true outline may lie."""
        if self.opacity is not None:
            return self.used, _MASK_MARGIN_PX
        by_contrast = segment_by_contrast(self.region.crop(self.image), self.used)
        if self._segmented is None:
            return by_contrast, _MASK_MARGIN_PX
        # On a plain table the contrast gives the same outline as the network, and more precisely.
        by_network = fill_holes(self._segmented)
        margin_px = _MASK_MARGIN_PX + max(round(_SEGMENTER_MARGIN * max(self.region[2:])), 1)
        pairs = permutations((by_network, by_contrast))
        if any((first & ~_dilate_mask(second, margin_px)).any() for first, second in pairs):
            return by_network, margin_px - 1
        return by_contrast, _MASK_MARGIN_PX

    @property
    def silhouette(self) -> Array:
        """True inside the part's outline; all that is used, where no part stands out."""
        return self._outlined[0]

    @cached_property
    def solid(self) -> Array:
        """True on the part's material: the silhouette without known holes and without what is masked out."""
        solid = self.silhouette & self.used if self._segmented is None else self._segmented
        return solid if solid.any() else self.used

    @cached_property
    def edge_mask(self) -> Array:
        """True where edges are taught: on and just round the part, or wherever the user's mask says."""
        silhouette, margin_px = self._outlined
        if self._segmented is None:
            return _dilate_mask(self.used, margin_px)
        # The contrast's threshold cuts into an outline that is fainter than the part's inner edges.
        return np.asarray(_dilate_mask(silhouette & self._segmented, margin_px) | _dilate_mask(self._segmented, 1))


def _dilate_mask(mask: Array, margin_px: int) -> Array:
    return cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin_px + 1,) * 2)) > 0
