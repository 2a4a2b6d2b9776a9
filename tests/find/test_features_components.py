import cv2
import numpy as np
import pytest

from showonce.find.config import SearchRequest
from showonce.find.features import descriptors
from showonce.find.features.appearance import AppearanceModel, OrientedBox
from showonce.find.features.coarse_search import ANGLE_STEP_DEG, FilterBank, list_angles
from showonce.find.features.linear_algebra import multiply_planes, normalize_cells, sum_weighted_slices
from showonce.find.features.scale_planning import choose_cell_sizes, list_scales
from showonce.find.part_definition import PartDefinition
from showonce.geometry import Pose, Region
from showonce.images import write_image
from showonce.nets.views import ImageSampler
from showonce.train.features_projection import fit_projection

pytestmark = pytest.mark.kernels


def make_random_texture(seed, size):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (size[1] // 12, size[0] // 12, 3), np.uint8), size)


@pytest.mark.parametrize(("term_count", "length"), [(1, 1), (8, 1024), (21, 2500)])
def test_kernel_matches_the_reference_implementation(term_count, length):
    rng = np.random.default_rng(term_count)
    values, weights = rng.standard_normal(length + 50, np.float32), rng.standard_normal((3, term_count), np.float32)
    starts = rng.integers(0, 51, (3, term_count))
    expected = [
        sum(w * values[s : s + length] for s, w in zip(*row, strict=True)) for row in zip(starts, weights, strict=True)
    ]
    np.testing.assert_allclose(sum_weighted_slices(values, starts, weights, length), expected, atol=1e-4)
    planes = rng.standard_normal((term_count, 4, 7))[:, ::2]
    np.testing.assert_allclose(multiply_planes(weights, planes), np.tensordot(weights, planes, 1), atol=1e-4)


def test_tiled_descriptors_match_untiled_ones():
    extractor, sampler = descriptors.DescriptorExtractor(1), ImageSampler(make_random_texture(0, (1000, 120)))
    untiled = extractor.describe_view(sampler, Pose(scale=8), 15, 125)
    assert (untiled * extractor.describe_tiled(sampler, Pose(scale=8), 15, 125, SearchRequest())).sum(
        axis=0
    ).min() > 0.97


@pytest.mark.parametrize("band_cells", [40, 20_000])
def test_correlation_matches_the_reference_implementation(monkeypatch, band_cells):
    monkeypatch.setattr("showonce.find.features.coarse_search._BAND_CELLS", band_cells)
    image, extractor = make_random_texture(1, (96, 96)), descriptors.DescriptorExtractor(1)
    definition = PartDefinition(image, Region(16, 32, 64, 32), None, "features", "part", ())
    bank = FilterBank(
        AppearanceModel(image, OrientedBox.from_definition(definition), extractor), extractor, (20, 50), 1.0, 8.0
    )
    cells = normalize_cells(np.random.default_rng(0).standard_normal((64, 31, 5), np.float32))
    planes = np.pad(
        multiply_planes(bank._basis, normalize_cells(bank.appearance.whiten(cells))), ((0, 0), (20, 20), (20, 20))
    )
    for scores, (row_offsets, column_offsets), weights in zip(
        bank.correlate(cells, SearchRequest(), 1), bank._offsets, bank._filters, strict=True
    ):
        expected = [
            [planes[:, 20 + y + row_offsets, 20 + x + column_offsets].ravel() @ weights[0] for x in range(5)]
            for y in range(31)
        ]
        np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.parametrize("limits", [(-180, 180), (0, 0), (170, 190), (-100, 101)])
def test_the_angles_cover_their_range(limits):
    differences = (np.linspace(*limits, 200)[:, None] - list_angles(*limits) + 180) % 360 - 180
    assert np.abs(differences).min(axis=1).max() <= ANGLE_STEP_DEG / 2 + 1e-9


@pytest.mark.parametrize("limits", [(1, 1), (0.8, 1.25), (0.05, 20), (2, 3), (0.3, 0.5)])
def test_the_scales_cover_their_range(limits):
    scales = list_scales(*limits)
    assert limits[0] <= min(scales) <= max(scales) <= limits[1]
    assert np.abs(np.log(np.geomspace(*limits, 200)[:, None] / scales)).min(axis=1).max() < np.log(1.45)


def test_a_tiny_part_cannot_enlarge_a_frame_without_bound():
    for pixel_count in (1e4, 5e6, 20e6):
        (cell_px,) = choose_cell_sizes([5.0], int(pixel_count))
        assert pixel_count * (8 / cell_px) ** 2 <= max(16e6, pixel_count)


def test_a_fitted_projection_discriminates_positions(tmp_path):
    for seed in range(3):
        write_image(tmp_path / f"{seed}.png", make_random_texture(seed, (300, 300)))
    fitted = fit_projection(tmp_path, pairs=40)
    backbone, image = descriptors.load_backbone(descriptors.STAGES, threads=1), make_random_texture(9, (160, 160))
    views = []
    for view in (image, cv2.GaussianBlur(image, (0, 0), 2) // 4 * 3):
        fine, deep = descriptors.compute_raw_planes(backbone, view)
        raw = np.concatenate([fine, descriptors.upsample_planes(deep, 20, 20)]).reshape(-1, 400)
        views.append(normalize_cells(fitted["matrix"] @ raw + fitted["offset"][:, None]))
    assert ((views[0].T @ views[1]).argmax(axis=1) == np.arange(400)).mean() > 0.9
