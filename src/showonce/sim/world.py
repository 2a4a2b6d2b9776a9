"""The cell as a MuJoCo model, built from primitives. MuJoCo works in metres, and everything else in millimetres."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from showonce.geometry import Array
from showonce.images import encode_image
from showonce.sim.catalogue import PART_TYPES, PartType
from showonce.sim.engine import mujoco
from showonce.sim.kinematics import LINK_MM, SHOULDER_MM, TOOL_MM
from showonce.sim.mesh import triangulate_part

TABLE_X_MM, TABLE_Y_MM = (370.0, 670.0), (-200.0, 200.0)  # where parts lie
BIN_MM = (400.0, 440.0)
COPY_COUNT = 3  # of each part type
MAX_OPENING_MM, FINGER_WIDTH_MM, FINGER_THICKNESS_MM = 70.0, 12.0, 4.0
FINGERTIP_MM = 1.5  # how far the fingers reach past the tool centre
HELD_BOARD_MM = 170.0  # from the tool's axis to the middle of the board that it holds
SERVO_LAG_S = 0.02  # damping over stiffness, for every joint
HIDDEN_GROUP = 4  # a geom group that is never drawn
_PLATE_MM = (480, 620)


@dataclass(frozen=True)
class LensModel:
    """A camera's true lens, which the station must estimate by calibration."""

    size: tuple[int, int]
    focal_px: float
    centre: tuple[float, float]
    distortion: tuple[float, float, float, float]


LENS_MODELS = {
    "overhead": LensModel((1280, 960), 2250.0, (646.3, 474.1), (-0.28, 0.12, 0.0004, -0.0003)),
    "wrist": LensModel((800, 600), 900.0, (402.6, 296.9), (-0.12, 0.03, -0.0003, 0.0002)),
}


def _format_metres(*millimetres: float) -> str:
    return " ".join(f"{value / 1000:.7f}" for value in millimetres)


def _render_table_texture(mat_grey: int) -> Array:
    """A worn rubber mat on a plate with tapped holes, at 2 pixels a millimetre."""
    random = np.random.default_rng(0)
    width, height = (2 * side for side in _PLATE_MM)

    def generate_noise(cell: int) -> Array:
        coarse = random.standard_normal((height // cell, width // cell), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    plate = np.full((height, width), 128, np.float32)
    for x in range(30, width, 50):
        for y in range(20, height, 50):
            cv2.circle(plate, (x + int(random.integers(-6, 7)), y + int(random.integers(-6, 7))), 6, 40, -1)
    plate[height // 2 - 450 : height // 2 + 450, width // 2 - 350 : width // 2 + 350] = mat_grey
    texture = cv2.GaussianBlur(plate, (0, 0), 0.8) * (1 + 0.025 * generate_noise(4) + 0.025 * generate_noise(40))
    return np.dstack([texture * 1.08, texture * 1.02, texture * 0.94]).clip(0, 255).astype(np.uint8)


def _format_part_body(part_type: PartType, copy: int, dark: bool) -> str:
    half_height = part_type.height_mm / 2
    geoms = [
        f'<geom class="solid" type="box" pos="{_format_metres(x, y, half_height)}" euler="0 0 {heading_deg}" '
        f'size="{_format_metres(length / 2, width / 2, half_height)}"/>'
        for x, y, length, width, heading_deg in part_type.bars
    ]
    geoms += [
        f'<geom class="solid" type="cylinder" pos="{_format_metres(x, y, half_height)}" '
        f'size="{_format_metres(r, half_height)}"/>'
        for x, y, r in part_type.discs
    ]
    name, (red, green, blue) = f"{part_type.name}{copy}", np.multiply(part_type.colour, 0.3 if dark else 1)
    geoms.append(
        f'<geom name="{name}" class="mark" type="mesh" mesh="{part_type.name}" rgba="{red} {green} {blue} 1"/>'
    )
    return f'<body name="{name}" gravcomp="1"><freejoint/>{"".join(geoms)}</body>'


def _format_mesh(part_type: PartType) -> str:
    """No two triangles share a vertex, so each is shaded flat."""
    corners = triangulate_part(part_type).reshape(-1, 3)
    faces = " ".join(map(str, range(len(corners))))
    return f'<mesh name="{part_type.name}" inertia="shell" vertex="{_format_metres(*corners.ravel())}" face="{faces}"/>'


def _format_finger(name: str, side: int) -> str:
    centre = _format_metres(0, side * FINGER_THICKNESS_MM / 2, TOOL_MM + FINGERTIP_MM - 25)
    size = _format_metres(FINGER_WIDTH_MM / 2, FINGER_THICKNESS_MM / 2, 25)
    return f"""<body name="{name}" gravcomp="1">
      <joint name="{name}" type="slide" axis="0 {side} 0" range="0 {_format_metres(MAX_OPENING_MM / 2)}"
        armature=".2" damping="40"/>
      <geom type="box" pos="{centre}" size="{size}" rgba=".85 .85 .88 1" friction=".8" priority="1"/></body>"""


def build_model(board_image: Array, board_mm: tuple[float, float], dark_parts: bool) -> Any:
    """`board_image` is the calibration board, whose printed size is `board_mm`."""
    centre_x = sum(TABLE_X_MM) / 2
    board_size = _format_metres(*np.divide(board_mm, 2), 1)
    board = f'class="mark" type="box" material="board" group="{HIDDEN_GROUP}" size="{board_size}"'
    parts = "".join(
        _format_part_body(part_type, copy, dark_parts)
        for part_type in PART_TYPES.values()
        for copy in range(COPY_COUNT)
    )
    servos = "".join(
        f'<position joint="j{number}" kp="{stiffness}" kv="{stiffness * SERVO_LAG_S}"/>'
        for number, stiffness in enumerate([60000, 60000, 40000, 6000, 6000, 3000], 1)
    )
    walls = "".join(
        f'<geom type="box" pos="{_format_metres(BIN_MM[0] + x, BIN_MM[1] + y, 20)}" '
        f'size="{_format_metres(*size, 20)}" rgba=".2 .42 .75 1"/>'
        for x, y, size in [(-100, 0, (3, 103)), (100, 0, (3, 103)), (0, -100, (103, 3)), (0, 100, (103, 3))]
    )
    xml = f"""<mujoco>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <statistic extent="1" center=".45 .1 .1"/>
  <visual>
    <global offwidth="1600" offheight="1200"/><quality offsamples="4" shadowsize="2048" numslices="40" numstacks="4"/>
    <map znear=".05" zfar="8" shadowclip=".75"/><headlight ambient=".36 .36 .36" diffuse="0 0 0" specular="0 0 0"/>
  </visual>
  <default>
    <geom solref=".005 1" solimp=".95 .99 .0005" friction=".5"/>
    <default class="solid"><geom density="2700" group="{HIDDEN_GROUP}"/></default>
    <default class="mark"><geom contype="0" conaffinity="0" mass="0"/></default>
    <default class="arm">
      <geom contype="2" conaffinity="1" density="400" rgba="1.25 .68 .18 1"/><joint armature=".5"/>
    </default>
  </default>
  <asset>
    <texture name="table" type="2d" file="table.png"/><material name="table" texture="table" specular="0"/>
    <texture name="board" type="2d" file="board.png"/><material name="board" texture="board" specular="0"/>
    {"".join(map(_format_mesh, PART_TYPES.values()))}
  </asset>
  <worldbody>
    <light name="lamp" type="directional" pos=".45 .1 1.5" dir=".1 .15 -1" diffuse=".6 .6 .6" specular="0 0 0"/>
    <camera name="overhead" pos="{_format_metres(centre_x + 82, -48, 900)}" euler="3 5.2 91.5"/>
    <camera name="overview" pos="1.25 -.3 .6" xyaxes=".46 .888 0 -.46 .238 .855" fovy="35"/>
    <geom name="floor" type="plane" size="3 3 1" pos="0 0 -.003" rgba=".93 .94 .95 1" class="mark" group="1"/>
    <geom name="table" type="plane" pos="{_format_metres(centre_x, 0, 0)}"
      size="{_format_metres(*np.divide(_PLATE_MM, 2), 500)}" material="table"/>
    <geom name="lying board" {board} pos="{_format_metres(centre_x, 0, 1)}" euler="0 0 94"/>
    {walls}
    <geom class="mark" type="cylinder" size=".085 .06" pos="0 0 .06" rgba=".25 .26 .29 1"/>
    <body name="turret" childclass="arm" gravcomp="1" pos="{_format_metres(0, 0, SHOULDER_MM)}">
      <joint name="j1" axis="0 0 1"/>
      <geom type="cylinder" size=".065 .05" pos="0 0 -.04"/>
      <body gravcomp="1"><joint name="j2" axis="0 1 0"/>
        <geom type="cylinder" size=".06 .07" euler="90 0 0" rgba=".25 .26 .29 1"/>
        <geom type="capsule" size=".042" fromto="0 0 0 {_format_metres(0, 0, LINK_MM)}"/>
        <body gravcomp="1" pos="{_format_metres(0, 0, LINK_MM)}"><joint name="j3" axis="0 1 0"/>
          <geom type="cylinder" size=".05 .055" euler="90 0 0" rgba=".25 .26 .29 1"/>
          <geom type="capsule" size=".032" fromto="0 0 0 {_format_metres(0, 0, LINK_MM)}"/>
          <body name="hand" gravcomp="1" pos="{_format_metres(0, 0, LINK_MM)}">
            <joint name="j4" axis="0 0 1"/><joint name="j5" axis="0 1 0"/><joint name="j6" axis="0 0 1"/>
            <geom type="sphere" size=".038" rgba=".25 .26 .29 1"/>
            <geom type="cylinder" size=".026 .045" pos="0 0 .05"/>
            <geom type="box" size=".018 .046 .016" pos="{_format_metres(0, 0, TOOL_MM - 62)}" rgba=".25 .26 .29 1"/>
            <geom type="box" size=".022 .016 .018" pos="-.055 0 .06" rgba=".1 .1 .12 1"/>
            <camera name="wrist" pos="-.062 .002 .08" euler="181.1 -.8 90.6"/>
            <geom name="held board" {board} pos="{_format_metres(-HELD_BOARD_MM, 3, TOOL_MM - 4)}"
              euler="180.7 -.5 91"/>
            <geom name="board handle" class="mark" type="box" size=".05 .015 .002" group="{HIDDEN_GROUP}"
              pos="{_format_metres(-40, 0, TOOL_MM + 1)}" rgba=".6 .6 .63 1"/>
            <site name="tool" pos="{_format_metres(0, 0, TOOL_MM)}" group="{HIDDEN_GROUP}"/>
            {_format_finger("left", 1)}{_format_finger("right", -1)}
          </body>
        </body>
      </body>
    </body>
    {parts}
  </worldbody>
  <equality><joint joint1="left" joint2="right" solref=".005 1"/></equality>
  <tendon><fixed name="opening"><joint joint="left" coef="1"/><joint joint="right" coef="1"/></fixed></tendon>
  <actuator>{servos}<position tendon="opening" kp="2000" forcerange="-12 12"/></actuator>
</mujoco>"""
    assets = {
        "table.png": encode_image(_render_table_texture(210 if dark_parts else 58)),
        "board.png": encode_image(board_image),
    }
    return mujoco.MjModel.from_xml_string(xml, assets)
