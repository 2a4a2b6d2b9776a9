"""Camera movement from the comparison network alone.

One pass of the network covers a third of a frame, and is more precise for smaller moves. So a grid of frames that
covers the base is evaluated first, and the best one is cropped again around the prediction until it converges.

A pose here is (dx, dy, scale), as in `Motion`.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import to_bgr8
from showonce.nets.dcn import ComparisonNet, Predictions
from showonce.nets.dcn_coding import FrameSampler, normalise_contrast

SCALE_RANGE = (0.7, 3.0)
MIN_SIDE_PX = 32
MAX_SIZE_RATIO = 8


@dataclass(frozen=True)
class _GridOptions:
    spacing: float  # the largest distance, in frames, from any movement to the nearest initial pose
    depth_spacing: float  # the same for the logarithm of the scale
    min_shift: float  # the smallest movement to cover, as a fraction of the base
    max_candidates: int  # initial poses that get a second pass
    margin: float  # how far their log odds may lie below the best


@dataclass(frozen=True)
class _DcnParameters:
    """Constants of the iterative search."""

    # As sparse as one pass's range allows.
    quick_grid: _GridOptions = _GridOptions(
        spacing=0.35, depth_spacing=0.24, min_shift=0.25, max_candidates=3, margin=5.0
    )
    # Used when the quick grid's result is not confident.
    dense_grid: _GridOptions = _GridOptions(
        spacing=0.2, depth_spacing=0.15, min_shift=0.4, max_candidates=6, margin=math.inf
    )
    confident_log_odds: float = 7.0  # correct results score about 11, and above 7 even under blending
    max_passes: int = 5  # bounds the time of a pair that does not converge
    tolerance: float = 0.006  # of the frame: a smaller move ends the iteration
    duplicate_distance: float = 0.06  # of the frame: nearer candidates are duplicates
    max_shift: float = 0.7  # of the frame, so that some overlap always remains
    batch_size: int = 32  # bounds the memory of a dense grid


_PARAMETERS = _DcnParameters()


class DcnEstimate(NamedTuple):
    """A movement in base pixels. The standard deviations are the widths of the network's class outputs."""

    dx: float
    dy: float
    scale: float
    sigma_x: float
    sigma_y: float
    sigma_scale: float


class DcnEstimator:
    """Estimates movement against one base image. Several threads may call `estimate` at once."""

    def __init__(
        self,
        base: Array,
        scale: tuple[float, float],
        *,
        threads: int | None = None,
        device: str | None = None,
        weights: bytes | None = None,
    ) -> None:
        if scale[0] < SCALE_RANGE[0] or scale[1] > SCALE_RANGE[1]:
            raise InputError(
                f'method "dcn" covers scales from {SCALE_RANGE[0]:g} to {SCALE_RANGE[1]:g}, '
                f'not {scale[0]:g} to {scale[1]:g}; narrow the range or use method "align"'
            )
        self._base, self._scale = _make_frame_sampler(base), scale
        self._net = ComparisonNet(weights, threads, device)

    def estimate(self, image: Array) -> DcnEstimate:
        """Return the network's best estimate. The caller validates it against the images."""
        pair = self._make_pair(image)
        pose, prediction = self._find_best_pose(pair)
        frame_px = pair.compute_overlap(pose)[1]
        return DcnEstimate(*pose.tolist(), *(prediction.sigmas[0] * (*frame_px, pose[2])).tolist())

    def get_decisive_views(self, image: Array) -> tuple[Array, Array]:
        """Return the 64x64 BGR base frame and inquiry of the initial pose nearest to the estimate."""
        pair = self._make_pair(image)
        pose, _ = self._find_best_pose(pair)
        initial_poses = pair.make_initial_poses(self._scale, _PARAMETERS.quick_grid)
        in_base, in_inquiry = pair.compute_frames(
            initial_poses[[_compute_distances(initial_poses, pose, pair).argmin()]]
        )
        return pair.sample_view(pair.base, in_base[0]), pair.sample_view(pair.inquiry, in_inquiry[0])

    def _make_pair(self, image: Array) -> _ImagePair:
        inquiry = _make_frame_sampler(image)
        ratios = self._base.size / inquiry.size
        if (ratios * self._scale[1]).max() > MAX_SIZE_RATIO or (self._scale[0] * ratios).min() < 1 / MAX_SIZE_RATIO:
            raise InputError(
                f'method "dcn" needs each image to show at least 1/{MAX_SIZE_RATIO} of the other, across and down; '
                'crop the larger one or use method "align"'
            )
        return _ImagePair(self._base, inquiry)

    def _find_best_pose(self, pair: _ImagePair) -> tuple[Array, Predictions]:
        quick = self._search(pair, _PARAMETERS.quick_grid)
        if quick[1].same_scene[0] > _PARAMETERS.confident_log_odds:
            return quick
        return max(quick, self._search(pair, _PARAMETERS.dense_grid), key=lambda found: float(found[1].same_scene[0]))

    def _search(self, pair: _ImagePair, options: _GridOptions) -> tuple[Array, Predictions]:
        poses, same_scene = self._run_pass(pair, pair.make_initial_poses(self._scale, options))
        candidates = _select_candidates(poses, same_scene, options, pair)
        pose = candidates[0]
        if len(candidates) > 1:
            poses, same_scene = self._run_pass(pair, candidates)
            pose = poses[same_scene.argmax()]
        for _ in range(_PARAMETERS.max_passes):
            prediction = self._compare_symmetrically(pair, pose)
            pose = pair.apply_moves(pose[None], prediction.moves)[0]
            if abs(prediction.moves).max() < _PARAMETERS.tolerance:
                break
        return pose, prediction

    def _run_pass(self, pair: _ImagePair, poses: Array) -> tuple[Array, Array]:
        """Return each pose after the network's correction, and the log odds that it shows the same scene."""
        updated, same_scene = [], []
        for first in range(0, len(poses), _PARAMETERS.batch_size):
            batch = poses[first : first + _PARAMETERS.batch_size]
            predictions = self._net.compare(*pair.make_inputs(batch))
            updated.append(pair.apply_moves(batch, predictions.moves))
            same_scene.append(predictions.same_scene)
        return np.concatenate(updated), np.concatenate(same_scene)

    def _compare_symmetrically(self, pair: _ImagePair, pose: Array) -> Predictions:
        """Average the prediction with the negated one for swapped views, which cancels bias."""
        views = np.concatenate(pair.make_inputs(pose[None]))
        moves, sigmas, same_scene = self._net.compare(views, views[::-1].copy())
        return Predictions((moves[:1] - moves[1:]) / 2, sigmas.mean(0, keepdims=True), same_scene.mean(keepdims=True))


class _ImagePair:
    """The geometry of two images. Offsets are in base pixels from the base's centre."""

    def __init__(self, base: FrameSampler, inquiry: FrameSampler) -> None:
        self.base, self.inquiry = base, inquiry
        self._inquiry_inputs: dict[tuple[float, ...], Array] = {}

    def make_initial_poses(self, scales: tuple[float, float], options: _GridOptions) -> Array:
        """Return a grid of poses with one within `options.spacing` of any movement."""
        poses = []
        low, high = np.log(scales)
        for scale in np.exp((low + high) / 2 + _make_grid((high - low) / 2, options.depth_spacing)):
            view_size = self.inquiry.size / scale
            frame = np.minimum(view_size, self.base.size)
            extent = np.maximum(abs(self.base.size - view_size) / 2, options.min_shift * frame)
            xs, ys = map(_make_grid, extent, options.spacing * frame)
            poses += [(dx, dy, scale) for dx, dy in itertools.product(xs, ys)]
        return np.array(poses)

    def compute_overlap(self, poses: Array) -> tuple[Array, Array]:
        """Return the centre and size of the images' overlap, for one pose or for each of many."""
        shift, half, edge = poses[..., :2], self.inquiry.size / (2 * poses[..., 2:]), self.base.size / 2
        low, high = np.maximum(shift - half, -edge), np.minimum(shift + half, edge)
        return (low + high) / 2, high - low

    def compute_frames(self, poses: Array) -> tuple[Array, Array]:
        """Return the overlaps as rows of (centre x, centre y, width, height), in base and inquiry."""
        centre, size = self.compute_overlap(poses)
        in_base = np.hstack([centre + (self.base.size - 1) / 2, size])
        in_inquiry = np.hstack([centre - poses[:, :2], size]) * poses[:, 2:]
        in_inquiry[:, :2] += (self.inquiry.size - 1) / 2
        return in_base, in_inquiry.round(6)  # rounded, so that equal frames share a cache key

    def sample_view(self, sampler: FrameSampler, frame: Array) -> Array:
        """Sample one image's frame. Colour is dropped unless both images have it."""
        view = sampler.sample(frame[:2], np.diag(frame[2:]))
        if self.base.is_grey == self.inquiry.is_grey:
            return view
        return cv2.cvtColor(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)

    def make_inputs(self, poses: Array) -> tuple[Array, Array]:
        """Return both images' normalised views of each pose's overlap."""
        in_base, in_inquiry = self.compute_frames(poses)
        base = [normalise_contrast(self.sample_view(self.base, frame)) for frame in in_base]
        return np.stack(base), np.stack([self._get_inquiry_input(frame) for frame in in_inquiry])

    def _get_inquiry_input(self, frame: Array) -> Array:
        """Return a cached view: an inquiry that lies inside the base is the same in every pass."""
        if (key := tuple(frame.tolist())) not in self._inquiry_inputs:
            self._inquiry_inputs[key] = normalise_contrast(self.sample_view(self.inquiry, frame))
        return self._inquiry_inputs[key]

    def apply_moves(self, poses: Array, moves: Array) -> Array:
        """Return `poses` corrected by the predicted `moves`, clipped so that some overlap remains."""
        centre, size = self.compute_overlap(poses)
        size_ratio = np.exp(moves[:, 2:])
        shift, scale = centre + moves[:, :2] * size + (poses[:, :2] - centre) * size_ratio, poses[:, 2:] / size_ratio
        view_size = self.inquiry.size / scale
        limit = abs(self.base.size - view_size) / 2 + _PARAMETERS.max_shift * np.minimum(view_size, self.base.size)
        return np.hstack([np.clip(shift, -limit, limit), scale])


def _make_frame_sampler(image: Array) -> FrameSampler:
    if min(image.shape[:2]) < MIN_SIDE_PX:
        raise InputError(f'method "dcn" needs images of at least {MIN_SIDE_PX} px a side')
    return FrameSampler(to_bgr8(image))


def _make_grid(extent: float, spacing: float) -> Array:
    """Return the fewest evenly spaced points such that all of [-extent, extent] is within `spacing` of one."""
    count = max(1, math.ceil(extent / spacing - 1e-9))
    return extent * (2 * np.arange(count) + 1 - count) / count


def _compute_distances(poses: Array, pose: Array, pair: _ImagePair) -> Array:
    """Return the size of the move from `pose` to each of `poses`."""
    shifts = abs(poses[:, :2] - pose[:2]) / pair.compute_overlap(pose)[1]
    return np.asarray(np.maximum(shifts.max(axis=1), abs(np.log(poses[:, 2] / pose[2])) / 2))


def _select_candidates(poses: Array, same_scene: Array, options: _GridOptions, pair: _ImagePair) -> Array:
    """Return the best pose and its competing candidates, after non-maximum suppression."""
    order = np.argsort(-same_scene)
    poses = poses[order[same_scene[order] >= same_scene.max() - options.margin]]
    kept: list[Array] = []
    while len(poses) and len(kept) < options.max_candidates:
        kept.append(poses[0])
        poses = poses[_compute_distances(poses, poses[0], pair) > _PARAMETERS.duplicate_distance]
    return np.array(kept)
