import math

import cv2
import numpy as np
import pytest
import torch

import showonce
from showonce.geometry import wrap_angle
from showonce.nets.backbone import load_backbone
from showonce.nets.srl import PART_PX, WEIGHTS, compute_principal_axis, crop_windows, load_srl, rotation_deg
from showonce.train import srl_network, srl_scenes
from showonce.train.srl import RotationTask, _rotate_feature_map


@pytest.fixture(scope="module")
def photos():
    rng = np.random.default_rng(5)
    return [cv2.resize(rng.integers(0, 255, (9, 12, 3), np.uint8), (240, 180)) for _ in range(6)]


@pytest.fixture
def image_directory(photos, tmp_path):
    (tmp_path / "pictures").mkdir()
    for index, photo in enumerate(photos):
        cv2.imwrite(str(tmp_path / "pictures" / f"{index}.png"), photo)
    return tmp_path / "pictures"


def test_objects_are_horizontal(photos):
    rng = np.random.default_rng(0)
    for _ in range(20):
        sprite = srl_scenes.generate_long_object(rng, photos)
        assert sprite.shape[1] == PART_PX
        assert abs(compute_principal_axis(sprite[..., 3])[0]) < 2


def test_feature_maps_rotate_counter_clockwise():
    features = np.zeros((64, 15, 15), np.float32)
    features[:, 7, 2:13] = 1
    assert compute_principal_axis(_rotate_feature_map(features, 30)[63])[0] == pytest.approx(30, abs=1)


def test_crops_are_centred_and_shift_by_cells():
    columns, rows = np.meshgrid(*[np.arange(15, dtype=np.float32)] * 2)
    crops = crop_windows(np.stack([[columns, rows]] * 2), np.array([(0, 0), (1, -0.5)]))
    assert crops.mean(axis=(2, 3)) == pytest.approx(np.array([(7, 7), (8, 6.5)]))


def test_equations_8_and_10():
    template, target = np.array([2.0, 0]), np.array([[3.0, 3.0], [0.5, -0.5 * math.sqrt(3)]])
    logits = np.array([[0.0, 2], [2, 0]])
    assert rotation_deg(template, target, logits) == pytest.approx([45, -60])
    size = srl_network.rotation_size(torch.tensor(template), torch.tensor(target))
    loss = srl_network.joint_loss(size, torch.tensor(logits), torch.tensor([45.0, -30.0], dtype=torch.float64))
    expected = srl_network.ANGLE_WEIGHT * math.radians(30) ** 2 / 2 + math.log(1 + math.exp(-2))
    assert loss.item() == pytest.approx(expected)


def test_shipped_weights_read_unseen_objects(photos):
    rng, backbone, srl, errors = np.random.default_rng(99), load_backbone(threads=1), load_srl(None, 1), []
    for angle in range(-170, 180, 20):
        sprite = srl_scenes.generate_long_object(rng, photos)
        representations, directions = srl(
            backbone(srl_scenes.render_windows(rng, photos, sprite, sprite, [0, angle]))[0]
        )
        errors.append(abs(wrap_angle(rotation_deg(representations[0], representations, directions)[1] - angle, 180)))
    assert np.median(errors) < 4
    assert WEIGHTS.stat().st_size < 10e6


def test_batches_depend_on_seed_alone_and_validation_always_rotates_images(image_directory, tmp_path):
    image_task, feature_task = (
        RotationTask(image_directory, tmp_path, 2, rotate) for rotate in ("pictures", "features")
    )

    def get_templates(task, unseen):
        return task.batch(np.random.default_rng(0), 5, unseen)[1].tobytes()

    assert get_templates(image_task, False) == get_templates(image_task, False) != get_templates(feature_task, False)
    assert get_templates(image_task, True) == get_templates(feature_task, True) != get_templates(image_task, False)


def test_command_trains_weights_that_part_can_use(cli, image_directory, tmp_path):
    run = tmp_path / "run"
    options = "--objects", 4, "--pairs", 600, "--batch", 12, "--checks", 2, "--validation-pairs", 6, "--out", run
    code, out, _ = cli("train", "srl", image_directory, *options)
    assert (code, (run / "curves.png").exists()) == (0, True), out
    records = np.load(max(run.glob("features-*.npy"), key=lambda path: path.stat().st_size))
    srl, errors = load_srl((run / "srl.onnx").read_bytes(), 1), []
    for record in records:
        representations, directions = srl(record["maps"].astype(np.float32))
        predicted_angles = rotation_deg(representations[0], representations, directions)
        errors += [abs(wrap_angle(error, 180)) for error in (predicted_angles - record["angles"])[1:]]
    assert np.mean(errors) < 20  # chance is 45

    image = cv2.rectangle(np.full((200, 300, 3), 200, np.uint8), (50, 80), (250, 120), (20, 20, 20), -1)
    assert showonce.teach(image, method="ltm", weights=run / "srl.onnx").definition.weights
