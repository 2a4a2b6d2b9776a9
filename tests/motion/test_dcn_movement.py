import cv2
import numpy as np
import onnx
import pytest

import showonce
from showonce.cli.inspect_pair import inspect_pair
from showonce.errors import InputError
from showonce.images import read_image, write_image
from showonce.motion.dcn import DcnEstimator
from showonce.nets.dcn import get_dcn_session, read_shipped_weights
from showonce.nets.dcn_coding import normalise_contrast
from showonce.nets.dcn_inside import compute_feature_maps, compute_saliency


def generate_scene(seed):
    rng, image = np.random.default_rng(seed), np.full((900, 900, 3), 128, np.uint8)
    for radius in np.geomspace(90, 4, 2500):
        cv2.circle(image, rng.integers(0, 900, 2).tolist(), int(radius), rng.integers(0, 256, 3).tolist(), -1)
    return cv2.GaussianBlur(image, (0, 0), 1)


SCENE = generate_scene(0)


def render_view(dx=0, dy=0, scale=1.0, size=(400, 300), scene=SCENE):
    offset = (np.array(size) - 1) / 2 - scale * (np.array([dx, dy]) + 449.5)
    return cv2.warpAffine(scene, np.c_[scale * np.eye(2), offset], size)


@pytest.mark.field_report(32)
@pytest.mark.parametrize(
    ("dx", "dy", "scale", "size"),
    [
        (0, 0, 1, (400, 300)),
        (90, -60, 1.2, (400, 300)),
        (-70, 40, 0.72, (400, 300)),
        (150, 20, 1, (400, 300)),
        (-120, 85, 2.9, (400, 300)),
        (100, -70, 1, (161, 157)),
        (-60, 30, 1, (641, 479)),
    ],
)
def test_network_measures_movement_with_documented_signs(dx, dy, scale, size):
    estimate = DcnEstimator(render_view(), (0.7, 3.0), threads=1).estimate(render_view(dx, dy, scale, size))
    assert (estimate.dx, estimate.dy) == pytest.approx((dx, dy), abs=1)
    assert estimate.scale == pytest.approx(scale, rel=0.01)
    assert 0 < estimate.sigma_x < 5 and 0 < estimate.sigma_y < 5 and 0 < estimate.sigma_scale < 0.05 * scale


@pytest.mark.field_report(31)
def test_depth_is_not_biased():
    estimator = DcnEstimator(render_view(), (0.7, 1.4), threads=1)
    moves = np.random.default_rng(0).uniform((-80, -60, 0.8), (80, 60, 1.25), (30, 3))
    errors = [estimator.estimate(render_view(*move)).scale / move[2] - 1 for move in moves]
    assert abs(np.mean(errors)) < 0.001


def test_two_images_need_not_share_depth_or_colour():
    deep_grey = cv2.cvtColor(render_view(31, -17, 1.1), cv2.COLOR_BGR2GRAY).astype(np.uint16) * 16
    estimate = DcnEstimator(render_view(), (0.7, 1.4), threads=1).estimate(deep_grey)
    assert estimate[:3] == pytest.approx((31, -17, 1.1), rel=0.015)


def test_reference_returns_network_estimate_unchanged():
    motion = showonce.Reference(render_view(), method="dcn", threads=1).measure(render_view(40, -25, 1.1))
    estimate = DcnEstimator(render_view(), (0.7, 1.4), threads=1).estimate(render_view(40, -25, 1.1))
    assert (motion.dx, motion.dy, motion.scale, motion.angle) == pytest.approx((*estimate[:3], 0), abs=1e-9)


CHESSBOARD = (np.indices((900, 900)) // 25).sum(axis=0).astype(np.uint8) % 2 * 200 + 20


@pytest.mark.field_report(31)
@pytest.mark.parametrize(
    ("base", "image"),
    [
        (render_view(), render_view(scene=generate_scene(1))),
        (render_view(), np.full((300, 400), 90, np.uint8)),
        (render_view(scene=CHESSBOARD), render_view(62, 9, scene=CHESSBOARD)),
    ],
    ids=["unrelated", "featureless", "repeating"],
)
def test_unalignable_views_are_rejected(base, image):
    with pytest.raises(showonce.NoMatch):
        showonce.Reference(base, method="dcn", threads=1).measure(image)


@pytest.mark.parametrize(
    ("scale", "size", "message"),
    [((0.3, 1), (400, 300), "covers scales"), ((1, 1), (20, 300), "32 px"), ((1, 1), (40, 40), "1/8 of the other")],
)
def test_unsupported_scale_or_size_is_reported(scale, size, message):
    with pytest.raises(InputError, match=message):
        DcnEstimator(render_view(), scale).estimate(render_view(size=size))


def test_another_networks_weights_are_rejected():
    model = onnx.load_model_from_string(read_shipped_weights())
    onnx.helper.set_model_props(model, {"network": "srl"})
    with pytest.raises(InputError, match="not a comparison network"):
        DcnEstimator(render_view(), (1, 1), weights=model.SerializeToString())


def test_shipped_weights_saw_as_many_pairs_as_papers():
    assert int(get_dcn_session(None).metadata["pairs"]) >= 1_760_000
    assert len(read_shipped_weights()) < 25e6


def make_network_input(dx=0, dy=0):
    return normalise_contrast(
        cv2.resize(render_view(dx, dy, size=(256, 256)), (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
    )


def test_feature_maps_cover_every_layer_and_correlation_peaks_at_move():
    maps = compute_feature_maps(make_network_input(), make_network_input(40, -24))
    assert list(maps)[:7] == ["base1", "base2", "inquiry1", "inquiry2", "correlation", "votes", "stem"]
    assert list(maps)[7:] == [f"trunk{n}" for n in range(1, 17)]
    assert (maps["base1"].shape, maps["base2"].shape) == ((16, 32, 32), (32, 16, 16))
    peak = np.unravel_index(maps["correlation"].sum(axis=0).argmax(), (16, 16))
    assert peak == (7.5 - 24 / 16, 7.5 + 40 / 16)


def test_saliency_lies_where_texture_is():
    base, inquiry = make_network_input(), make_network_input(4, 8)
    base[:, 28:] = inquiry[:, 28:] = 0
    heat = compute_saliency(base, inquiry)
    assert np.all(heat[..., :28].mean(axis=(2, 3)) > 1e-4) and abs(heat[..., 40:]).max() < 1e-5


def test_inspecting_pair_draws_chosen_layers(tmp_path):
    base, image, out = (tmp_path / name for name in ("base.png", "image.png", "out.png"))
    write_image(base, render_view())
    write_image(image, render_view(30, 10, 1.1))
    inspect_pair(base, image, out, ["base2"])
    one_layer = read_image(out)
    inspect_pair(base, image, out, ["base2", "trunk16"])
    assert read_image(out).shape[0] > one_layer.shape[0] and one_layer.std() > 30
    with pytest.raises(InputError, match=r"no layer 'conv3'.*correlation"):
        inspect_pair(base, image, out, ["conv3"])
