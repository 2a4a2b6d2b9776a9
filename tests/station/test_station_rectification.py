import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from synthetic_cell import LENS, ROBOT_FROM_CAMERA, TABLE_Z, project_points

from showonce import InputError
from showonce.station.perception.rectification import Rectifier
from showonce.station.perception.warp import Warp

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (37, 53), (64, 17)])
@pytest.mark.parametrize("roughness", [0.02, 5])
def test_the_kernel_agrees_with_scipy(dtype, shape, roughness):
    random = np.random.default_rng(0)
    image = random.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    rows, columns = np.mgrid[-3:70, -3:60] + np.cumsum(random.normal(0, roughness, (2, 73, 63)), axis=2)
    rows, columns = np.float32([rows, columns])
    sources = np.dstack([columns, rows])
    sources[0, 0] = np.nan, np.inf
    warp = Warp(sources, shape)
    warped = warp(image)
    expected = map_coordinates(image.astype(float), np.round([rows * 128, columns * 128]) / 128, order=1)
    nearest = map_coordinates(image, [rows, columns], order=0, mode="nearest")
    inside = (rows > 0.01) & (columns > 0.01) & (rows < shape[0] - 3) & (columns < shape[1] - 1.01)
    outside = (rows < -0.01) | (columns < -0.01) | (rows > shape[0] - 1) | (columns > shape[1] - 1)
    inside[0, 0] = outside[0, 0] = False
    assert (np.abs(warped - expected)[inside] <= 0.52).all() and (warped == nearest)[outside].all()
    assert np.array_equal(warp(image, (5, 7, 29, 60)), warped[7:67, 5:34])


def test_square_grid_on_the_table_is_square_after_rectification():
    rectifier = Rectifier(LENS, ROBOT_FROM_CAMERA[2, :3])
    grid = np.mgrid[400:580:30, -60:120:30].reshape(2, -1).T
    pixels = project_points(np.c_[grid, np.full(len(grid), TABLE_Z)])
    rectified = rectifier.rectify_points(pixels)
    similarity = cv2.estimateAffinePartial2D(grid * (1.0, -1.0), rectified)[0]
    assert np.abs(np.c_[grid * (1, -1), np.ones(len(grid))] @ similarity.T - rectified).max() < 1e-3
    assert np.abs(rectifier.unrectify_points(rectified) - pixels).max() < 1e-3
    ramp = np.tile(np.arange(640, dtype=np.uint16) * 100, (480, 1))
    assert (
        np.abs(map_coordinates(rectifier.rectify_image(ramp) / 100, rectified.T[::-1], order=1) - pixels[:, 0]).max()
        < 0.02
    )
    colour = rectifier.rectify_image(np.dstack([ramp, ramp // 2, ramp]))
    assert np.abs(colour[..., 0].astype(int) - rectifier.rectify_image(ramp)).max() <= 50


def test_camera_tilt_over_the_limit_is_rejected():
    with pytest.raises(InputError, match="tilted"):
        Rectifier(LENS, np.array([0.96, 0, 0.28]))
