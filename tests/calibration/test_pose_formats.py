import numpy as np
import pytest
from robodk import robomath
from scipy.spatial.transform import Rotation
from synthetic_calibration import make_pose

from showonce import InputError
from showonce.calibration import PoseFormat, rigid

ROBODK = {
    "yaskawa": (robomath.Pose_2_Motoman, robomath.Motoman_2_Pose),
    "fanuc": (robomath.Pose_2_Fanuc, robomath.Fanuc_2_Pose),
    "kuka": (robomath.Pose_2_KUKA, robomath.KUKA_2_Pose),
    "ur": (robomath.Pose_2_UR, robomath.UR_2_Pose),
    "abb": (robomath.Pose_2_ABB, lambda v: robomath.transl(*v[:3]) * robomath.quaternion_2_pose(v[3:])),
}
RANDOM_POSES = [
    rigid.make_transform(rotation, (400, -50, 30)) for rotation in Rotation.random(100, random_state=0).as_matrix()
]
NEAR_180_DEGREES = [
    make_pose(400, -50, 30, 180 + off, 0, yaw) for yaw in range(-180, 181, 15) for off in (0, 1e-7, -0.01, 1)
]
GIMBAL_LOCKED = [make_pose(1, 2, 3, 20, pitch, 70) for pitch in (90, -90, 90 - 1e-7)]


@pytest.mark.field_report(25)
@pytest.mark.parametrize("brand", ROBODK)
def test_pose_formats_match_robodk(brand):
    pose_format, (robodk_encode, robodk_decode) = PoseFormat(brand), ROBODK[brand]
    # Robodk keeps a UR's position in mm.
    to_mm = np.array([pose_format.unit_mm] * 3 + [1] * (len(pose_format.fields) - 3))
    for expected in RANDOM_POSES + NEAR_180_DEGREES + GIMBAL_LOCKED:
        assert np.array(robodk_decode((pose_format.encode(expected) * to_mm).tolist()).rows) == pytest.approx(
            expected, abs=1e-6
        )
    for expected in RANDOM_POSES + NEAR_180_DEGREES:
        assert pose_format.decode(robodk_encode(robomath.Mat(expected.tolist())) / to_mm) == pytest.approx(
            expected, abs=1e-3
        )


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("FANUC", [400, -50, 30, 170, 10, 30]),
        ("kuka", [400, -50, 30, 30, 10, 170]),
        ("abb", [400, -50, 30, 0.106337, 0.956623, 0.264190, -0.061394]),
        ("ur", [0.4, -0.05, 0.03, 2.817458, 0.778097, -0.180818]),
    ],
)
def test_known_numbers_for_tilted_tool(name, numbers):
    assert PoseFormat(name).encode(make_pose(400, -50, 30, 170, 10, 30)) == pytest.approx(numbers, abs=1e-6)


@pytest.mark.parametrize("pose_format", PoseFormat)
def test_round_trip(pose_format):
    for expected in RANDOM_POSES[:5] + GIMBAL_LOCKED:
        assert pose_format.decode(pose_format.encode(expected)) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "numbers", "message"),
    [
        ("ur", [400, -50, 30, 3.1, 0, 0], "metres"),
        ("abb", [1, 2, 3, 0, 0, 0, 0], "length 1"),
        ("kuka", [1, 2, 3], "x, y, z, a, b, c"),
        ("matrix", make_pose(1, 2, 3).T.ravel(), "row by row"),
        ("matrix", np.diag([1, 1, -1, 1]).ravel(), "mirror"),
        ("staubli", [], "choose from"),
    ],
)
def test_invalid_pose_is_rejected(name, numbers, message):
    with pytest.raises(InputError, match=message):
        PoseFormat(name).decode(numbers)
