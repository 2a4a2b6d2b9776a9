"""A cell rendered without MuJoCo and without the product's geometry: flat shapes under a tilted, distorting camera."""

import time
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import showonce
from showonce.calibration import Calibration, Lens, rigid
from showonce.cameras import Camera, CameraError, Frame
from showonce.station import Station, load_config

SIZE = (640, 480)
MATRIX = np.array([[760.0, 0, 322], [0, 760, 236], [0, 0, 1]])
DISTORTION = np.array([-0.3, 0.1, 0.001, -0.001, 0])
LENS = Lens.from_matrix(SIZE, MATRIX, DISTORTION)
TABLE_Z = -35.0
ROBOT_FROM_CAMERA = rigid.make_transform(
    Rotation.from_euler("xyz", [180 + 18, 6, 25], degrees=True).as_matrix(), (585, -95, TABLE_Z + 420)
)
TABLE_CENTRE = (490.0, 10.0)
PX_PER_MM, HALF_MM = 4, 60

# Bars (x0, y0, x1, y1) and discs (x, y, r), in millimetres. Every part is gripped at its origin, across y.
SHAPES = {
    "ell": [(-30, -7, 36, 7), (-30, -7, -18, 28)],
    "hook": [(-30, -7, 36, 7), (-30, -7, -18, 28), (26, -18, 36, 0)],
    "bone": [(-26, -7, 26, 7), (-26, 0, 12), (26, 0, 12)],
    "cross": [(-30, -7, 30, 7), (-7, -30, 7, 30)],
    "coin": [(0, 0, 16)],
    "pebble": [(0, 0, 5)],
    "slab": [(-14, -22, 14, 22)],
}
CONFIG_TEMPLATE = """
[camera]
source = "frame.png"
[gripper]
max_opening_mm = 50
finger_width_mm = 10
finger_thickness_mm = 4
[workspace]
x_mm = [250, 750]
y_mm = [-250, 250]
[picking]
[calibration]
[journal]
"""


@dataclass(frozen=True)
class SceneObject:
    shape: str
    x: float = TABLE_CENTRE[0]
    y: float = TABLE_CENTRE[1]
    heading: float = 0.0
    height: float = 10.0
    grey: float = 200.0

    @property
    def pose(self):
        return rigid.make_transform(
            Rotation.from_euler("z", self.heading, degrees=True).as_matrix(), (self.x, self.y, 0)
        )

    def to_robot(self, x, y):
        return rigid.apply(self.pose, (x, y, TABLE_Z + self.height))


@cache
def _compute_rays():
    pixels = np.dstack(np.meshgrid(*map(np.arange, SIZE))).reshape(-1, 1, 2).astype(float)
    flat = cv2.undistortPoints(pixels, MATRIX, DISTORTION, criteria=(cv2.TERM_CRITERIA_COUNT, 20, 0))
    return np.dstack([flat.reshape(*SIZE[::-1], 2), np.ones(SIZE[::-1])]).astype(np.float32)


@cache
def _render_stencil(shape):
    y, x = (np.mgrid[: 2 * HALF_MM * PX_PER_MM, : 2 * HALF_MM * PX_PER_MM] + 0.5) / PX_PER_MM - HALF_MM
    inside = np.zeros(x.shape, bool)
    for p in SHAPES[shape]:
        inside |= (
            np.hypot(x - p[0], y - p[1]) < p[2] if len(p) == 3 else (x > p[0]) & (y > p[1]) & (x < p[2]) & (y < p[3])
        )
    return cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 0.4 * PX_PER_MM)


@cache
def _render_mat():
    """Return the table's texture, at one pixel per millimetre."""
    random = np.random.default_rng(1)
    grain = cv2.GaussianBlur(random.standard_normal((1000, 1000), np.float32), (0, 0), 2.0)
    return 70 + 4 * grain / grain.std()


def project_points(points, robot_from_camera=ROBOT_FROM_CAMERA):
    in_camera = rigid.apply(rigid.invert(robot_from_camera), np.reshape(points, (-1, 3)))
    return cv2.projectPoints(in_camera, np.zeros(3), np.zeros(3), MATRIX, DISTORTION)[0][:, 0]


class SyntheticCell(Camera):
    def __init__(self, directory, seed=0):
        super().__init__("synthetic camera")
        self.directory, self.objects = directory, []
        self.robot_from_camera = ROBOT_FROM_CAMERA
        self.gain, self.noise, self.is_plain, self.has_depth, self.unplugged = 1.0, 1.0, False, False, False
        self._random = np.random.default_rng(seed)

    def _grab(self):
        if self.unplugged:
            raise CameraError("synthetic camera: the cable is unplugged")
        camera = self.robot_from_camera.astype(np.float32)
        rays = cv2.transform(_compute_rays(), camera[:3, :3])

        def intersect_plane(z):
            depth = (np.float32(z) - camera[2, 3]) / rays[..., 2]
            return cv2.merge([camera[0, 3] + rays[..., 0] * depth, camera[1, 3] + rays[..., 1] * depth]), depth

        points, depth = intersect_plane(TABLE_Z)
        image = (
            np.full_like(depth, 70)
            if self.is_plain
            else cv2.remap(_render_mat(), points + np.float32([0, 500]), None, 1)
        )
        for scene_object in self.objects:
            points, object_depth = intersect_plane(TABLE_Z + scene_object.height)
            stencil_from_robot = rigid.invert(scene_object.pose)[:2, [0, 1, 3]] * PX_PER_MM
            stencil_from_robot[:, 2] += HALF_MM * PX_PER_MM - 0.5
            opacity = cv2.remap(_render_stencil(scene_object.shape), cv2.transform(points, stencil_from_robot), None, 1)
            image += opacity * (scene_object.grey - image)
            depth = np.where(opacity > 0.5, object_depth, depth)
        image = image * self.gain + self.noise * self._random.standard_normal(image.shape, np.float32)
        return Frame(
            image.round().clip(0, 255).astype(np.uint8), time.time(), depth_mm=depth if self.has_depth else None
        )

    def capture_scene(self, *objects):
        self.objects = list(objects)
        return self.capture()

    def write_calibration(self, **changes):
        values = {"mount": "fixed", "mount_from_camera": ROBOT_FROM_CAMERA, "error_mm": 0.03, "table_z_mm": TABLE_Z}
        Calibration(LENS, **values | changes).save(self.directory / "calibration.json")

    def teach_part(self, shape, height=10.0, opening=20.0, grasp_xy=(0, 0), method="edges"):
        scene_object = SceneObject(shape, heading=20, height=height)
        image = self.capture_scene(scene_object).image
        region = showonce.geometry.Region(*cv2.boundingRect((image > 135).astype(np.uint8))).expand(8, image.shape)
        left, right = project_points(
            [scene_object.to_robot(grasp_xy[0], grasp_xy[1] + side * opening / 2) for side in (-1, 1)],
            self.robot_from_camera,
        )
        dx, dy = right - left
        grasp = (*(left + right) / 2, np.degrees(np.arctan2(-dy, dx)), np.hypot(dx, dy), 15)
        showonce.teach(image, region, method=method, grasps=[grasp]).save(self.directory / f"{shape}.part")

    def write_config(self, parts=("ell",), extra_toml="", **tables):
        """Each keyword is a table, with lines that extend it or replace its defaults."""
        text = CONFIG_TEMPLATE
        for table, lines in tables.items():
            keys = [line.split("=")[0] for line in lines.splitlines()]
            text = "\n".join(line for line in text.splitlines() if line.split("=")[0] not in keys) + "\n"
            text = text.replace(f"[{table}]\n", f"[{table}]\n{lines}\n")
        for part in parts:
            name, _, lines = part.partition("\n")
            text += f'[[parts]]\nfile = "{name}.part"\n{lines}\n' + ("" if "height_mm" in lines else "height_mm = 10\n")
        (self.directory / "station.toml").write_text(text + extra_toml)
        return self.directory / "station.toml"

    def open_station(self, *arguments, **tables):
        return Station(load_config(self.write_config(*arguments, **tables)), self)


def measure_errors(pick, scene_object, grasp_xy=(0, 0), period=180):
    """Return the error in mm and degrees from the grasp at `grasp_xy` on the object, at half its height."""
    pose = pick.robot_from_tool
    heading = np.degrees(np.arctan2(pose[1, 0], pose[0, 0]))
    error_mm = np.linalg.norm(pose[:3, 3] - scene_object.to_robot(*grasp_xy) + (0, 0, scene_object.height / 2))
    return error_mm, abs((heading - scene_object.heading + period / 2) % period - period / 2)
