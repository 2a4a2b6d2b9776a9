"""A part as the aligner and the classifier see it, and their comparison of it with crops of a frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from showonce.align.pyramid import Pyramid
from showonce.align.sampling import make_pyramid, make_window_matrices, sample_windows
from showonce.find.candidate import Candidate
from showonce.find.config import SearchRequest
from showonce.find.edges.difference import VariationModel
from showonce.find.edges.hypotheses import OrientedBox
from showonce.geometry import Array, Pose
from showonce.nets.verifier import ComparatorName, Comparison, encode_template, run_comparator
from showonce.nets.verifier_geometry import ALIGNER_PX, CLASSIFIER_PX, LOCATOR_MAX_LENGTH_PX, LOCATOR_SIZE_PX
from showonce.parallel import map_in_order

_SIDES_PX: dict[ComparatorName, int] = {"aligner": ALIGNER_PX, "classifier": CLASSIFIER_PX}
_BATCH_SIZE = 8  # fixed, so that rounding does not depend on the number of threads
_MIN_CONTRAST_TO_NOISE, _SMOOTHING_PX = 3.0, 2.0
_CONVINCING_LOGIT = 3.0  # no further appearance is compared


@dataclass(frozen=True, eq=False)
class PartShape:
    """The part's box and mask, which all of its appearances share."""

    box: OrientedBox
    mask: Array  # uint8, 255 on the part; its centre is the part's origin

    @property
    def locator_step_px(self) -> float:
        """The size of one pixel of the locator's input, which is the coarsest of any network's."""
        return max(self.box.size / LOCATOR_SIZE_PX, 2 * self.box.half_length / LOCATOR_MAX_LENGTH_PX)

    @cached_property
    def is_nearly_round(self) -> bool:
        """Whether the outline leaves the angle open, or nearly so: true from a hexagon on."""
        hull = cv2.convexHull(cv2.findNonZero(self.mask))
        return cv2.contourArea(hull) > 0.8 * math.pi * cv2.minEnclosingCircle(hull)[1] ** 2

    @cached_property
    def crop_axes(self) -> tuple[Array, Array]:
        """The half axes of the comparators' crop, in the part's frame."""
        return self.box.get_crop_axes(self.box.make_hypotheses([(Pose(), False, False)]))

    @cached_property
    def _mask_pyramid(self) -> tuple[Pyramid, complex]:
        margin = int(4 * self.locator_step_px) + 1
        padded = cv2.copyMakeBorder(self.mask, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=0)
        origin = complex(padded.shape[1] - 1, padded.shape[0] - 1) / 2
        return make_pyramid(padded, self.locator_step_px), origin

    def sample_mask(self, x_axes: Array, y_axes: Array, side_px: int) -> Array:
        """Return windows round the box's centre; the half axes are in the part's frame."""
        pyramid, origin = self._mask_pyramid
        matrices = make_window_matrices(np.full(len(x_axes), origin + self.box.centre), x_axes, y_axes, side_px)
        return sample_windows(pyramid, matrices, side_px, side_px)


class Appearance:
    """One image of an instance, or of something to reject, at `pose`."""

    def __init__(self, shape: PartShape, pyramid: Pyramid, pose: Pose) -> None:
        self.shape, self._pyramid = shape, pyramid
        ((self._centre, self._rotation, *_),) = shape.box.make_hypotheses([(pose, False, False)]).tolist()
        self.get_template = cache(self._encode_template)

    def sample_image(self, x_axes: Array, y_axes: Array, side_px: int) -> Array:
        """Return windows round the box's centre; the half axes are in the part's frame."""
        centres = np.full(len(x_axes), self._centre)
        matrices = make_window_matrices(centres, x_axes * self._rotation, y_axes * self._rotation, side_px)
        return sample_windows(self._pyramid, matrices, side_px, side_px)

    def sample_crop(self, side_px: int) -> tuple[Array, Array]:
        """Return the image and the mask in the comparators' crop."""
        window = *self.shape.crop_axes, side_px
        return self.sample_image(*window)[0], self.shape.sample_mask(*window)[0]

    def _encode_template(self, name: ComparatorName) -> dict[str, Array]:
        return encode_template(name, *self.sample_crop(_SIDES_PX[name]))

    @cached_property
    def variation_model(self) -> VariationModel:
        return VariationModel(*self.sample_crop(CLASSIFIER_PX))


@dataclass(frozen=True, slots=True)
class FrameComparator:
    """Compares one or more hypotheses in a frame with a part's appearances. The best appearance answers for each."""

    pyramid: Pyramid
    request: SearchRequest
    threads: int = 1

    def compare(self, name: ComparatorName, appearances: Sequence[Appearance], hypotheses: Array) -> Comparison:
        side_px = _SIDES_PX[name]
        matrices = make_window_matrices(
            hypotheses["centre"], *appearances[0].shape.box.get_crop_axes(hypotheses), side_px
        )

        def run_batch(batch: slice) -> Comparison:
            self.request.check_deadline()
            crops, is_reversed = (
                sample_windows(self.pyramid, matrices[batch], side_px, side_px),
                hypotheses["is_reversed"][batch],
            )
            if is_reversed.any():
                crops[is_reversed] = 1 - crops[is_reversed]
            self._smooth_noisy_crops(crops, matrices[batch])
            best = run_comparator(name, crops, appearances[0].get_template(name))
            for appearance in appearances[1:]:
                if len(rows := np.flatnonzero(best.same_logit < _CONVINCING_LOGIT)):
                    other = run_comparator(name, crops[rows], appearance.get_template(name))
                    is_better = other.same_logit > best.same_logit[rows]
                    for kept, values in zip(best, other, strict=True):
                        kept[rows[is_better]] = values[is_better]
            return best

        batches = [slice(first, first + _BATCH_SIZE) for first in range(0, len(hypotheses), _BATCH_SIZE)]
        results = map_in_order(run_batch, batches, self.threads)
        return results[0] if len(results) == 1 else Comparison(*map(np.concatenate, zip(*results, strict=True)))

    def _smooth_noisy_crops(self, crops: Array, matrices: Array) -> None:
        """Blur, in place, the crops whose contrast is near the noise, which the networks would take for details."""
        noise = self.pyramid.noise / (255 if self.pyramid.images[0].dtype == np.uint8 else 65535)
        for index in np.flatnonzero(crops.std(axis=(1, 2)) < _MIN_CONTRAST_TO_NOISE * noise):
            step_px = math.sqrt(abs(np.linalg.det(matrices[index, :, :2])))
            cv2.GaussianBlur(crops[index], (0, 0), min(_SMOOTHING_PX / step_px, 4.0), crops[index])

    def sample_crop(self, box: OrientedBox, candidate: Candidate, is_reversed: bool) -> Array:
        """Return the classifier's crop at the candidate's pose, for the appearances' variation models."""
        hypotheses = box.make_hypotheses([(candidate.pose, candidate.is_mirrored, is_reversed)])
        matrices = make_window_matrices(hypotheses["centre"], *box.get_crop_axes(hypotheses), CLASSIFIER_PX)
        crop: Array = sample_windows(self.pyramid, matrices, CLASSIFIER_PX, CLASSIFIER_PX)[0]
        return 1 - crop if is_reversed else crop
