import itertools

import cv2
import numpy as np
import pytest
import torch
from torch import nn

from showonce.nets.dcn_coding import MAX_MOVE, decode_logits, make_soft_labels
from showonce.train.dcn_network import ComparisonNetwork, Correlation
from showonce.train.dcn_pairs import UNRELATED_FRACTION, PairGenerator, blend


@pytest.fixture(scope="module")
def generator():
    coarse = np.random.default_rng(0).integers(0, 256, (3, 70, 90, 3), np.uint8)
    return PairGenerator([cv2.resize(image, (540, 420), interpolation=cv2.INTER_CUBIC) for image in coarse])


def compute_correlation(base, inquiry, move):
    """Correlation of the inquiry's middle with the part of the base that `move` says it shows."""
    growth = np.exp(move[2])
    warp = np.c_[growth * np.eye(2), 31.5 * (1 - growth) + 64 * move[:2]]
    expected = cv2.warpAffine(base, warp, (64, 64), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return np.corrcoef(expected[24:40, 24:40].ravel(), inquiry[24:40, 24:40].ravel())[0, 1]


def test_pairs_carry_their_true_movement(generator):
    pairs = generator.generate(np.random.default_rng(1), 300, augment=False)
    scores = np.array(list(map(compute_correlation, pairs.base, pairs.inquiry, pairs.moves)))
    related = pairs.same_scene == 1
    assert np.quantile(scores[related], 0.05) > 0.85
    assert np.median(scores[~related]) < 0.2
    assert (~related).mean() == pytest.approx(UNRELATED_FRACTION, abs=0.06)
    assert np.all(abs(pairs.moves).max(axis=0) > 0.9 * MAX_MOVE) and np.all(abs(pairs.moves) <= MAX_MOVE + 1e-6)


def test_augmented_pairs_are_harder_but_keep_labels(generator):
    def compute_median_correlation(augment):
        pairs = generator.generate(np.random.default_rng(2), 100, augment=augment)
        return np.median(list(map(compute_correlation, pairs.base, pairs.inquiry, pairs.moves)))

    assert 0.7 < compute_median_correlation(True) < compute_median_correlation(False)


def test_blending_is_equation_6():
    view, other = np.full((2, 2, 3), 100, np.float32), np.full((2, 2, 3), 10, np.float32)
    assert blend(view, other, mu=0.7, rho=0.5) == pytest.approx(57)


def test_soft_labels_decode_to_their_move():
    moves = (np.linspace(-1, 1, 201)[:, None] ** 3 * MAX_MOVE).astype(np.float32)
    decoded, _ = decode_logits(np.log(make_soft_labels(moves) + 1e-12))
    assert np.allclose(decoded, moves, rtol=0.06, atol=1e-4)


def test_correlation_matches_reference_implementation():
    rng = np.random.default_rng(0)
    base, inquiry = rng.standard_normal((32, 16, 16), np.float32), rng.standard_normal((32, 8, 8), np.float32)
    expected = np.zeros((16, 16, 16))
    for y, x, offset_y, offset_x in itertools.product(range(8), range(8), range(16), range(16)):
        base_y, base_x = 2 * y + offset_y - 7, 2 * x + offset_x - 7
        if 0 <= base_y < 16 and 0 <= base_x < 16:
            expected[4 * (y // 2) + x // 2, offset_y, offset_x] += base[:, base_y, base_x] @ inquiry[:, y, x]
    actual = Correlation()(torch.from_numpy(base)[None], torch.from_numpy(inquiry)[None])
    assert np.allclose(actual[0], expected, atol=1e-4)


@pytest.mark.parametrize(("trunk", "depth"), [("resnet18", 2 + 1 + 17), ("plain11", 11)])
def test_layers_match_paper(trunk, depth):
    network = ComparisonNetwork(trunk)
    layers = {n: m for n, m in network.named_modules() if isinstance(m, nn.Conv2d) and "skip" not in n}
    assert sum(not name.startswith("inquiry") for name in layers) == depth
    for branch in (network.base, network.inquiry):
        assert (branch.first.out_channels, branch.second.out_channels) == (16, 32)
    assert network.base.first.weight is not network.inquiry.first.weight
