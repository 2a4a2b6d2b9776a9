import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from showonce import Grasp, InputError, Pose
from showonce.geometry import Region, validate_angle_range, validate_scale_range, wrap_angle

coordinates = st.floats(-1e4, 1e4)
poses = st.builds(Pose, coordinates, coordinates, st.floats(-720, 720), st.floats(0.1, 10))
DETERMINISTIC = settings(derandomize=True, deadline=None, max_examples=60)


def is_same_pose(first, second):
    return np.allclose(first.matrix, second.matrix, atol=1e-6)


@DETERMINISTIC
@given(poses, poses, poses)
def test_products_are_associative(a, b, c):
    assert is_same_pose((a @ b) @ c, a @ (b @ c))


@DETERMINISTIC
@given(poses)
def test_inverse_undoes_pose_from_either_side(pose):
    assert is_same_pose(pose @ pose.inverse(), Pose())
    assert is_same_pose(pose.inverse() @ pose, Pose())


@DETERMINISTIC
@given(poses, poses, coordinates, coordinates)
def test_product_applies_right_pose_first(a, b, x, y):
    assert np.allclose((a @ b).apply((x, y)), a.apply(b.apply((x, y))), atol=1e-6)


@DETERMINISTIC
@given(st.floats(-180, 180), st.floats(0.1, 10))
def test_angles_have_sign_of_opencv(angle, scale):
    assert np.allclose(Pose(0, 0, angle, scale).matrix, cv2.getRotationMatrix2D((0, 0), angle, scale))


@pytest.mark.parametrize(("angle", "wrapped"), [(180, -180), (-180, -180), (539, 179), (-180 - 2e-14, -180)])
def test_angles_wrap_into_half_open_range(angle, wrapped):
    assert wrap_angle(angle) == wrapped


@DETERMINISTIC
@given(poses)
def test_grasp_moves_as_its_corners_do(pose):
    grasp = Grasp(12, -7, 35, 40, 10)
    assert np.allclose(grasp.transform(pose).corners, pose.apply(grasp.corners), atol=1e-6)


def test_jaws_close_along_angle_as_displayed():
    assert np.allclose(Grasp(10, 10, 90, 8, 2).jaws, [(10, 14), (10, 6)])


@pytest.mark.parametrize("region", [(0, 0, 0, 5), (-1, 0, 5, 5), (6, 0, 5, 5), (1, 2, 3), "1234", (0, 0, np.nan, 1)])
def test_bad_region_is_reported(region):
    with pytest.raises(InputError, match="region"):
        Region.from_bounds((10, 10), region)


def test_descending_ranges_are_rejected():
    with pytest.raises(InputError, match="170, 190"):
        validate_angle_range((170, -170))
    with pytest.raises(InputError, match="taught size is 1"):
        validate_scale_range((80, 120))
    assert validate_angle_range((0, 720)) == (-180, 180)
