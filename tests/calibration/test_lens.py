import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from synthetic_calibration import LENS, project_board, sample_board_poses

from showonce import InputError
from showonce.calibration import Board, Lens, Underdetermined, calibrate_lens
from showonce.calibration.lens_fit import fit_lens, require_views


def generate_views(count=12, tilt=30, **options):
    rng = np.random.default_rng(0)
    return [project_board(pose, rng, f"v{n}", **options) for n, pose in enumerate(sample_board_poses(count, rng, tilt))]


@pytest.mark.parametrize("terms", [5, 8, 14])
def test_projection_matches_opencv_and_unproject_inverts_it(terms):
    distortion = (-0.3, 0.1, 0.002, -0.001, -0.01, 0.02, 0.01, 0.003, 1e-3, 2e-3, 1e-3, 0, 0.01, 0.02)[:terms]
    lens = replace(LENS, fx=900, fy=900, distortion=distortion)
    pixels = np.array([[0, 0], [1279, 959], [640, 100.5]])
    rays = lens.unproject(pixels)
    assert cv2.projectPoints(rays, np.zeros(3), np.zeros(3), lens.matrix, np.array(distortion))[0].reshape(
        -1, 2
    ) == pytest.approx(pixels, abs=1e-4)
    assert lens.distort(lens.undistort(pixels)) == pytest.approx(pixels, abs=1e-4)


def test_known_lens_is_recovered_and_outlier_reported():
    good = generate_views()
    distorted = replace(good[4], pixels=good[4].pixels + 3 * np.sin(good[4].points[:, 1::-1] / 25))
    report = fit_lens([*good[:4], distorted, *good[5:]])
    assert report.outliers == ("v4",)
    assert report.lens.fx == pytest.approx(LENS.fx, abs=3 * report.figures["fx_sigma"])
    assert report.figures["fx_sigma"] < 1
    assert report.lens.error_px == pytest.approx(0.05 * 2**0.5, rel=0.1)


def test_views_that_do_not_fix_focal_length_are_rejected():
    with pytest.raises(Underdetermined, match="tilt"):
        fit_lens(generate_views(8, tilt=0))
    with pytest.raises(Underdetermined, match="tilt"):
        fit_lens(generate_views(1) * 8)
    with pytest.raises(Underdetermined, match="uncertain"):
        fit_lens(generate_views(6, tilt=7, noise_px=1.0))


def test_images_of_two_sizes_or_without_board_are_rejected():
    board, good = Board.parse("charuco:9x7:20"), generate_views(6)
    with pytest.raises(InputError, match="v0 is 960x1280 but v1 is 1280x960"):
        require_views([*good[1:], replace(good[0], size=(960, 1280))], [], board, 5)
    with pytest.raises(Underdetermined, match=r"0 of 1 images.*inner corners"):
        calibrate_lens([("blank", np.zeros((100, 100), np.uint8))], board)


def test_real_images_give_published_focal_length(cli, shared_data, tmp_path):
    directory, output = shared_data / "calibration" / "sony-chessboard", tmp_path / "lens.json"
    code, text, _ = cli("calibrate", "lens", directory, "--board", "chessboard:4x6:30", "-o", output, "--json")
    record = json.loads(text)
    assert (code, record["used"], record["width"]) == (0, 13, 640)
    assert record["fx"] == Lens.load(output).fx == pytest.approx(701.0, rel=0.005)
    assert (tmp_path / "lens.errors.png").read_bytes().startswith(b"\x89PNG")
