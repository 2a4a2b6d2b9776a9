import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.cluster import DBSCAN

from showonce.find.config import SearchRequest
from showonce.find.ltm import coarse_search, scaled_image
from showonce.nets.backbone import load_backbone


def compute_dbscan_members(is_high):
    members = np.zeros_like(is_high)
    if is_high.any():
        members[is_high] = DBSCAN(eps=1.5, min_samples=8).fit_predict(np.argwhere(is_high)) >= 0
    return members


@pytest.mark.parametrize("density", [0.3, 0.6, 0.75, 0.9])
def test_clusters_are_those_of_scikit_learn(density):
    is_high = np.random.default_rng(0).random((30, 41)) < density
    assert (coarse_search.find_clustered_cells(is_high) == compute_dbscan_members(is_high)).all()


def test_the_likelihood_map_matches_the_papers_equations(monkeypatch):
    monkeypatch.setattr(coarse_search, "_MAX_BATCH_SCORE_COUNT", 500)
    rng = np.random.default_rng(1)
    template = rng.normal(size=(64, 8, 8)).astype(np.float32)
    frame = rng.normal(size=(64, 12, 15)).astype(np.float32)
    frame[:, 2:10, 3:11] += 0.1 * template
    maps = []
    for cell in template.reshape(64, -1).T:
        cosines = np.einsum("c,cyx->yx", cell, frame) / np.linalg.norm(cell) / np.linalg.norm(frame, axis=0)
        scores = softmax(cosines / 0.04)
        maps.append(scores * (scores > scores.mean()))
    groups = [np.max(maps[16 * r : 16 * (r + 1)], axis=0) for r in range(4)]
    expected = np.max([group * compute_dbscan_members(group > 0) for group in groups], axis=0)
    result = coarse_search.compute_likelihood([coarse_search.normalize_cells(template)], frame)
    assert result.kept.any() and result.removed.any()
    assert result.kept == pytest.approx(expected, abs=1e-4)
    assert result.kept + result.removed == pytest.approx(np.max(maps, axis=0), abs=1e-4)


@pytest.mark.field_report(17)
def test_memory_does_not_grow_with_the_template():
    rng = np.random.default_rng(0)
    template = coarse_search.normalize_cells(rng.standard_normal((64, 40, 50), np.float32))
    frame = rng.standard_normal((64, 120, 160), np.float32)  # all the scores at once would take 154 MB
    tracemalloc.start()
    coarse_search.compute_likelihood([template], frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_windows_are_sorted_by_sum_and_finite():
    scores = np.zeros((20, 30), np.float32)
    scores[3:6, 20:23], scores[12:15, 4:7], scores[10, 15] = 1, 0.5, 2
    windows = list(itertools.islice(coarse_search.iter_best_windows(scores, np.array([3, 3])), 9))
    assert windows[:2] == [(21, 4, 9), (5, 13, 4.5)]
    assert len(windows) == 3


def test_refinement_finds_a_centre_between_cells():
    rows, columns = np.indices((20, 20))
    scores = np.exp(-((columns - 9.5) ** 2 + (rows - 7.25) ** 2) / 8).astype(np.float32)
    assert coarse_search.refine_centre(scores, 9, 7, np.ones((13, 13)), 1) == pytest.approx((9.5, 7.25), abs=0.13)


def test_tiled_features_match_untiled_ones(monkeypatch):
    image = scaled_image.ScaledImage(np.random.default_rng(0).integers(0, 255, (330, 500, 3), np.uint8), 1.0)
    untiled = image.compute_features(load_backbone(threads=1), SearchRequest())
    monkeypatch.setattr(scaled_image, "_TILE_CELLS", 10)
    assert image.compute_features(load_backbone(threads=1), SearchRequest()) == pytest.approx(untiled, abs=1e-3)
