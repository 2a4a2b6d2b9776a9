"""Each kernel against a slow reference implementation."""

import itertools
import math

import cv2
import numba
import numpy as np
import pytest
from scipy import ndimage, special

from showonce.align.edges.probe import SIGMA, probe_edges
from showonce.align.edges.solver import IMPORTANCE, POINT_ROWS, POSE_DTYPE, WORKSPACE_DTYPE, fit_pose
from showonce.align.pyramid import Pyramid, remove_mosaic
from showonce.find.edges.correlation import correlate_cells
from showonce.find.edges.edge_points import _order_farthest_first, discount_straight_runs
from showonce.find.edges.response_planes import DIRECTION_COUNT, MAX_RESPONSE, fill_planes
from showonce.find.edges.scan import BLOCK_SIZE, scan_planes

pytestmark = pytest.mark.kernels
RNG = np.random.default_rng


def make_texture(shape, seed=0):
    smooth = ndimage.gaussian_filter(RNG(seed).normal(size=shape), 1.5)
    image = np.clip(128 + 40 * smooth / smooth.std(), 0, 255).astype(np.uint8)
    image.flags.writeable = False
    return image


@numba.njit
def _probe(base, coarse, layout, workspace, count):
    probe_edges((base, coarse, layout[0]), 0, workspace[0], count)


def run_probe(image, x, y, angle):
    work = np.zeros(1, WORKSPACE_DTYPE)
    for name, values in zip(("x", "y", "normal_x", "normal_y"), (x, y, np.cos(angle), np.sin(angle)), strict=True):
        work[name][0, : len(x)] = values
    _probe(*Pyramid(image, 0).buffers, work, len(x))
    return {name: work[name][0, : len(x)] for name in WORKSPACE_DTYPE.names[:9]}


def test_the_probe_gives_gaussian_gradients_up_to_the_border():
    image, rng = make_texture((20, 30)), RNG(1)
    x, y = ((rng.integers(-15, 32 * side - 17, 300) + 0.5) / 32 for side in (30, 20))  # on its table's phases
    actual = run_probe(image, x, y, np.zeros(300))
    padded = np.pad(image.astype(float), 8, mode="edge")
    rows, columns = np.mgrid[-8:28, -8:38]
    for i in range(300):
        right, down = columns - x[i], rows - y[i]
        gaussian = np.exp(-(right**2 + down**2) / (2 * SIGMA**2)) / (2 * np.pi * SIGMA**4)
        expected = (gaussian * right * padded).sum(), (gaussian * down * padded).sum()
        assert (actual["gradient_x"][i], actual["gradient_y"][i]) == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("angle", [0.0, 0.3, 0.8, 2.0, 4.5])
def test_the_probe_lands_on_a_blurred_step_in_one_step(angle):
    rows, columns = np.mgrid[:32, :32]
    across = (columns - 15.3) * math.cos(angle) + (rows - 16.1) * math.sin(angle)
    image = np.rint(20 + 200 * special.ndtr(across / 0.8)).astype(np.uint8)
    before = np.linspace(-1.5, 1.5, 31)
    actual = run_probe(image, 15.3 - before * math.cos(angle), 16.1 - before * math.sin(angle), np.full(31, angle))
    assert (np.abs(actual["offset"] - before) < 0.015 + 0.06 * np.abs(before)).all()
    assert actual["sharpness"][15] == pytest.approx(1 / (SIGMA**2 + 0.8**2), rel=0.05)


def test_probes_outside_the_image_or_at_nan_find_nothing():
    actual = run_probe(
        make_texture((9, 9)), np.array([-1, 9, 4, np.nan, 1e30]), np.array([4, 4, -1e9, 4, np.inf]), np.zeros(5)
    )
    assert not actual["strength"].any()


@numba.njit
def _fit(pose, workspace, count, scales):
    fit_pose(0, count, 100.0, pose[0], scales, 1.0, workspace[0])


def test_the_fit_is_least_squares_over_the_inliers():
    rng, work = RNG(2), np.zeros(1, WORKSPACE_DTYPE)
    (x, y), direction = rng.uniform(-70, 70, (2, 400)), rng.uniform(0, 2 * np.pi, 400)
    nx, ny = np.cos(direction), np.sin(direction)
    design = np.c_[nx, ny, nx * y - ny * x, nx * x + ny * y, nx * x - ny * y, nx * y + ny * x, np.ones(400)]
    offsets = design @ (0.2, -0.1, 0.002, 0.001, -0.001, 0.0005, 0.03) + rng.normal(0, 0.005, 400)
    expected = np.linalg.lstsq(design[40:], offsets[40:])[0]
    offsets[:40] += 1.2
    for name, values in {
        "x": x,
        "y": y,
        "normal_x": nx,
        "normal_y": ny,
        "residual": offsets,
        "is_found": 1,
        "precision": 1,
    }.items():
        work[name][0, :400] = values
    pose = np.array([(0, 0, 0, 1, (0, 0), 0, 1, 1)], POSE_DTYPE)
    _fit(pose, work, 400, np.array([0.5, 2.0]))
    actual = pose[0]
    assert (actual["x"], actual["y"], actual["edge_offset_px"]) == pytest.approx(expected[[0, 1, 6]], abs=1e-3)
    assert (actual["angle"], actual["scale"] - 1, *actual["shear"]) == pytest.approx(expected[2:6], abs=2e-5)


@pytest.mark.parametrize("sigma", [1.0, 3.0, 9.0])
def test_noise_is_measured_beside_edges(sigma):
    scene = np.kron(RNG(3).uniform(60, 190, (6, 8)), np.ones((50, 50))) + RNG(4).normal(0, sigma, (300, 400))
    assert remove_mosaic(np.rint(scene).astype(np.uint8))[1] == pytest.approx(sigma, rel=0.2)


def test_the_pyramid_is_repeated_pyrdown():
    expected = make_texture((70, 93))
    for level in Pyramid(expected, 3).images:
        assert np.array_equal(level, expected)
        expected = cv2.pyrDown(expected)


@pytest.mark.parametrize("first_row", [-4, 0, 7, 25])
def test_planes_hold_the_faded_fourth_power_of_the_cosine(first_row):
    image, floor = make_texture((30, 150)), 2.0
    planes = np.zeros((DIRECTION_COUNT, 12, 160), np.uint8)
    running = fill_planes(image, first_row, floor, planes)
    dx, dy = (ndimage.sobel(image.astype(float), axis, mode="nearest") / 8 for axis in (1, 0))
    squared = dx * dx + dy * dy
    total = 0.75 * squared + 0.25 * ndimage.maximum_filter(squared, 3, mode="nearest") + floor**2
    expected, active = np.zeros(planes.shape), np.zeros(planes.shape[1:], bool)
    for row in range(max(first_row, 0), min(first_row + 12, 30)):
        active[row - first_row, :150] = squared[row] > floor**2
        for k, angle in enumerate(np.arange(DIRECTION_COUNT) * 2 * np.pi / DIRECTION_COUNT):
            rise = np.maximum(dx[row] * np.cos(angle) + dy[row] * np.sin(angle), 0)
            expected[k, row - first_row, :150] = MAX_RESPONSE * (rise * rise / total[row]) ** 2
    assert np.abs(planes - expected).max() < 0.51
    assert np.array_equal(running, np.cumsum(active))


@pytest.mark.parametrize(("wraps", "width", "scales"), [(True, 70, 1), (False, 9, 3)])
def test_the_scan_finds_exactly_the_local_maxima(wraps, width, scales):
    rng, margin, rows, angles = RNG(5), 6, 11, 5
    stride = width + margin
    planes = rng.integers(
        0, MAX_RESPONSE + 1, (DIRECTION_COUNT, rows + 2 * margin + BLOCK_SIZE // stride + 1, stride), np.uint8
    )
    stencils = rng.integers((0, -4, -4), (DIRECTION_COUNT, 5, 5), (angles, scales, 16, 3)).astype(np.int16)
    peaks = scan_planes(planes, np.arange(planes[0].size, dtype=np.int32), stencils, margin, rows, width, wraps, 0.6)

    def get_best_sum(x, y, angle):
        flat = planes.reshape(DIRECTION_COUNT, -1)
        sums = [
            sum(int(flat[p, (margin + y + dy) * stride + x + dx]) for p, dy, dx in s.tolist()) for s in stencils[angle]
        ]
        return max(zip(sums, range(scales), strict=True))

    volume = {
        key: get_best_sum(*key) for key in itertools.product(range(-1, width + 1), range(-1, rows + 1), range(angles))
    }
    expected = set()
    for x, y, angle in itertools.product(range(width), range(rows), range(angles)):
        near = [
            (x + i, y + j, (angle + k) % angles if wraps else angle + k)
            for i, j, k in itertools.product((-1, 0, 1), repeat=3)
        ]
        winner = max((key for key in near if key in volume), key=lambda key: (volume[key], -key[1], -key[0], -key[2]))
        total, scale = volume[x, y, angle]
        if winner == (x, y, angle) and total >= 0.6 * MAX_RESPONSE * 16:
            expected.add((total, x, y, angle, scale))
    assert len(expected) > 10
    assert {(round(score * MAX_RESPONSE * 16), *rest) for score, *rest in peaks.tolist()} == expected


def test_farthest_first_matches_the_plain_loop():
    features, weights = RNG(6).normal(size=(4, 200)).astype(np.float32), RNG(7).uniform(0.2, 1, 200).astype(np.float32)
    order = [int(weights.argmax())]
    while len(order) < 40:
        distances = ((features[:, :, None] - features[:, None, order]) ** 2).sum(axis=0).min(axis=1)
        order.append(int((distances * weights).argmax()))
    assert _order_farthest_first(features, weights, 40).tolist() == order


def test_a_straight_run_counts_as_the_root_of_its_length():
    points = np.zeros((POINT_ROWS, 104), np.float32)
    points[:4, :100] = [np.arange(100), np.zeros(100), np.zeros(100), np.ones(100)]
    points[:4, 100:] = [np.arange(4), np.full(4, 9), np.zeros(4), np.ones(4)]
    points[IMPORTANCE] = 1
    discount_straight_runs(points, 1.0, 1.0, 25.0)
    assert points[IMPORTANCE] == pytest.approx([0.5] * 100 + [1] * 4)


@pytest.mark.parametrize("start_count", [0, 1, 4, 7])
def test_correlation_matches_a_matrix_product(start_count):
    rng, runs = RNG(8), np.array([(3, 16), (40, 32), (90, 5)])
    features, kernels = rng.normal(size=300).astype(np.float32), rng.normal(size=(6, 53)).astype(np.float32)
    starts = rng.integers(0, 206, start_count)
    offsets = np.concatenate([np.arange(offset, offset + length) for offset, length in runs])
    expected = features[starts[:, None] + offsets] @ kernels.T
    assert correlate_cells(features, starts, runs, kernels) == pytest.approx(expected, abs=1e-4)


def test_a_mosaic_is_removed_and_other_images_are_left_alone():
    image = make_texture((120, 160))
    assert remove_mosaic(image)[0] is image
    mosaic = np.rint(np.tile([[0.55, 1], [1, 0.35]], (60, 80)) * RNG(9).normal(200, 2, (120, 160))).astype(np.uint8)
    grey, noise = remove_mosaic(mosaic)
    assert grey.std() < 1 and noise < 3
