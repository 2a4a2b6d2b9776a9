"""The dense kernels against slow reference implementations."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

from showonce.align.dense import sampling, solver
from showonce.align.dense.aligner import Warp
from showonce.align.dense.pyramid import EMPTY_MASK, ImagePyramid, build_tiling, compute_noise_energy
from showonce.motion.peaks import find_peaks

pytestmark = pytest.mark.kernels

RNG = np.random.default_rng(0)
BASE, NEW = (cv2.GaussianBlur(RNG.integers(0, 65535, (70, 90), np.uint16), (0, 0), 1.2) for _ in range(2))
WARP = Warp(45 + 35j, 47.3 + 33.1j, 40, 25, 1.1).to_matrix()


def run_compare_tiles(corners, size, new=NEW, warp=WARP, masks=(EMPTY_MASK, EMPTY_MASK)):
    records = np.zeros((len(corners), sampling.COLUMN_COUNT))
    return records[
        : sampling.compare_tiles(BASE, masks[0], new, masks[1], np.array(corners, np.int64), size, warp, records)
    ]


def compute_reference_record(left, top, size, masks):
    y, x = np.mgrid[top : top + size + 1, left : left + size + 1]
    u, v = np.tensordot(WARP[:2], [x, y, np.ones_like(x)], 1)

    def sample(image, x, y, order):
        return ndimage.map_coordinates(image.astype(float), [y, x], order=order, prefilter=False)

    def compute_cells(grid):
        a, b, c, d = (part.ravel() for part in (grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]))
        return np.array([(a + b + c + d) / 4, (b + d - a - c) / 2, (c + d - a - b) / 2])

    def regress_out(values, nuisances):
        return values - (nuisances.T @ np.linalg.lstsq(nuisances.T, values.T)[0]).T

    usable = (x >= 1) & (x < 89) & (y >= 1) & (y < 69) & (u >= 1) & (u < 88) & (v >= 1) & (v < 68)
    usable &= (sample(masks[0], x, y, 0) == 0) & (sample(masks[1], np.floor(u), np.floor(v), 0) == 0)
    used = compute_cells(usable.astype(float))[0] == 1
    base, raw, new = (
        compute_cells(sample(*args) / 257)[:, used] for args in ((BASE, x, y, 3), (BASE, x, y, 0), (NEW, u, v, 3))
    )
    illumination = np.array([np.ones(used.sum()), compute_cells(x)[0, used], compute_cells(y)[0, used]])
    appearance = np.vstack([illumination, base[:1], raw[:1]])
    g, h = regress_out(base[1:], illumination), regress_out(new[1:], illumination)
    g2, h2 = regress_out(base[1:], appearance), regress_out(new[1:], appearance)
    noise = np.mean(regress_out(new[:1], np.vstack([appearance, base[1:]])) ** 2)
    forms = [((a @ b.T + b @ a.T) / 2).ravel()[[0, 1, 3]] for a, b in ((g2, g2), (g2, h2), (g, g), (g, h))]
    head = left + size / 2, top + size / 2, used.sum(), (g**2).sum(), (h**2).sum(), noise
    return np.concatenate([head, g2 @ new[0], *forms])


@pytest.mark.parametrize("size", [8, 16])
def test_tile_records_inside_at_borders_and_under_masks(size):
    masks = np.zeros((2, 70, 90), np.uint8)
    masks[0, 30:33, 40:44], masks[1, 20:22, 30:50] = 1, 1
    corners = [(50, 40), (37, 27), (34, 14), (22, -2), (74, 46), (8, 24)]
    records = run_compare_tiles(corners, size, masks=masks)
    assert len(records) >= 5 and len(set(records[:, sampling.PIXEL_COUNT])) > 2
    for record in records:
        expected = compute_reference_record(*(record[:2] - size / 2).astype(int), size, masks)
        assert record == pytest.approx(expected, rel=2e-3, abs=0.3)


def test_invalid_warps_read_no_pixels():
    for warp in (WARP * np.nan, WARP * [[1e30], [1], [1]], np.zeros((3, 3))):
        assert len(run_compare_tiles([(0, 0), (30, 30), (-500, 9999)], 16, warp=warp)) == 0


def test_step_is_weighted_least_squares_solution_and_undoes_known_warp():
    expected = Warp(45 + 35j, 45.05 + 34.96j, 40, 0.05, 1.001, (0.001 - 0.0005j, 0.0008 + 0.001j))
    y, x = np.indices(BASE.shape)
    u, v, depth = np.tensordot(np.linalg.inv(expected.to_matrix()), [x, y, np.ones_like(x)], 1)
    new = ndimage.map_coordinates(BASE, [v / depth, u / depth], order=5, mode="mirror")
    records = run_compare_tiles([(x, y) for x in range(4, 76, 8) for y in range(4, 58, 8)], 8, new, np.eye(3))
    step, hessian, tile_stats = np.zeros(8), np.zeros((8, 8)), np.zeros((len(records), solver.COLUMN_COUNT))
    solved, score, *_ = solver.solve_robust_step(
        records, 0.0, 1.0, 45 + 35j, 40.0, np.ones(8, bool), 0.0, step, hessian, tile_stats
    )
    assert solved and score > 0.99
    assert step == pytest.approx(-np.linalg.solve(hessian, tile_stats[:, solver.GRADIENT :].sum(axis=0)))
    stepped = Warp(45 + 35j, 45 + 35j, 40, 0, 1, (0j, 0j)).apply_step(step.tolist())
    for point in (0j, 89 + 0j, 89 + 69j, 40 + 30j):
        assert stepped.map_to_base(point) == pytest.approx(expected.map_to_base(point), abs=0.03)


def test_noise_model():
    image = ImagePyramid(np.random.default_rng(1).normal(128, 5, (512, 512)).astype(np.uint8))
    assert image.estimate_noise() == pytest.approx(5, rel=0.1)
    for level in range(3):
        assert np.median(build_tiling(image, level, 16, 5).energy) == pytest.approx(
            compute_noise_energy(5, level), rel=0.2
        )


def test_peaks_are_highest_weighted_local_maxima():
    rng = np.random.default_rng(2)
    maps, weights = (
        rng.normal(0, 1, (3, 20, 24, 2)).astype(np.float32),
        rng.uniform(0.5, 1, (20, 24)).astype(np.float32),
    )
    peaks, count = np.zeros((6, 4)), 0
    for index, pair in enumerate(maps):
        count = find_peaks(pair, weights, 2 * index, peaks, count)
    flat = maps.transpose(0, 3, 1, 2).reshape(6, 20, 24)
    cross = ndimage.generate_binary_structure(2, 1)[None]
    heights = flat * weights * (flat == ndimage.maximum_filter(flat, footprint=cross, mode="wrap"))
    label, y, x = np.unravel_index(np.argsort(-heights, axis=None)[:6], heights.shape)
    assert count == 6 and peaks.round()[:, 1:] == pytest.approx(np.column_stack([x, y, label]))
    assert peaks[:, 0] == pytest.approx(heights[label, y, x])
