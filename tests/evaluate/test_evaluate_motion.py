import itertools
import json

import cv2
import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

from showonce.evaluate.motion import LabelResult, evaluate_motion
from showonce.evaluate.motion_scenes import CONDITIONS, compute_label
from showonce.images import read_image, write_image
from showonce.nets.dcn_coding import LABEL_SETS, LabelSet


@pytest.fixture(scope="module")
def scenes():
    coarse = np.random.default_rng(0).integers(0, 256, (2, 50, 50, 3), np.uint8)
    return [cv2.resize(image_array, (400, 400), interpolation=cv2.INTER_CUBIC) for image_array in coarse]


def write_images(images, directory):
    directory.mkdir()
    for n, image_array in enumerate(images):
        write_image(directory / f"{n}.png", image_array)
    return directory


def test_recall_and_precision_match_scikit_learn():
    rng = np.random.default_rng(0)
    expected = rng.integers(0, 5, 300)
    predicted = np.where(rng.random(300) < 0.7, expected, rng.integers(0, 7, 300))
    confusion = np.zeros((5, 7), int)
    np.add.at(confusion, (expected, predicted), 1)
    result = LabelResult("still", LabelSet("x5", "x", 5, 10), confusion, 1.0)
    assert result.recall == pytest.approx(100 * recall_score(expected, predicted, labels=range(5), average="macro"))
    assert result.precision == pytest.approx(
        100 * precision_score(expected, predicted, labels=range(5), average="macro")
    )
    assert result.refused == pytest.approx(100 * np.mean(predicted == 6))


@pytest.mark.parametrize("condition", ["still", "hand-held"])
@pytest.mark.parametrize("labels", LABEL_SETS[::2])
def test_labels_agree_with_independent_measurement(scenes, condition, labels):
    sift = cv2.SIFT_create()
    for base, image, label in itertools.islice(CONDITIONS[condition](np.random.default_rng(1), scenes, labels), 2, 4):
        (in_image, image_descriptors), (in_base, base_descriptors) = (
            sift.detectAndCompute(image_array, None) for image_array in (image, base)
        )
        matches = cv2.BFMatcher(crossCheck=True).match(image_descriptors, base_descriptors)
        points = np.array([(in_image[m.queryIdx].pt, in_base[m.trainIdx].pt) for m in matches]) - 199.5
        warp, _ = cv2.estimateAffinePartial2D(points[:, 0].copy(), points[:, 1].copy(), ransacReprojThreshold=1)
        assert compute_label(labels, warp[0, 2], 1 / np.hypot(*warp[0, :2])) == label


def test_blended_pair_is_still_one_with_another_scene_laid_over_it(scenes):
    dim = [scene // 2 for scene in scenes]
    still, blended = (next(CONDITIONS[c](np.random.default_rng(3), dim, LABEL_SETS[0])) for c in ("still", "blended"))
    ingredients = np.stack([still.image, *dim]).reshape(3, -1).T
    (rho, *mus), *_ = np.linalg.lstsq(ingredients, blended.image.ravel())
    assert 0.5 <= rho <= 1.2 and abs(min(mus)) < 0.02 < max(mus) <= 0.7


def test_command_reports_every_label_set(cli, scenes, tmp_path):
    directory, plot = write_images(scenes, tmp_path / "scenes"), tmp_path / "plot.png"
    code, output, _ = cli(
        "evaluate", "motion", directory, "--count", 6, "--condition", "still", "--plot", plot, "--json"
    )
    rows = [json.loads(line) for line in output.splitlines()]
    assert code == 0 and [row["labels"] for row in rows] == ["x21", "x51", "z13", "z31"]
    assert [np.trace(row["confusion"]) for row in rows[:3]] == [6, 6, 6] and rows[0]["recall"] == 100
    assert read_image(plot).std() > 0


def test_rejections_count_as_misses(tmp_path):
    directory = write_images([np.full((90, 90), grey, np.uint8) for grey in (60, 160)], tmp_path / "blank")
    result = next(evaluate_motion(directory, count=2))
    assert (result.recall, result.refused) == (0, 100)


def test_directory_without_images_is_reported(cli, tmp_path):
    code, _, errors = cli("evaluate", "motion", tmp_path)
    assert code == 2 and "at least two images" in errors
