"""The complete cell: physics, two real stations behind real servers, and a robot that is their TCP client."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from showonce.calibration import Board, rigid
from showonce.errors import InputError, ShowOnceError
from showonce.find.part import teach
from showonce.find.registry import load_method
from showonce.geometry import Array, Region
from showonce.images import read_image, to_grey
from showonce.robots.client import Client
from showonce.robots.server import Server
from showonce.sim import layouts, station_files
from showonce.sim.camera import Renderer, SimulatedCamera
from showonce.sim.catalogue import PART_TYPES, Placement, get_part_type
from showonce.sim.cell import PARK_POSE, Cell
from showonce.sim.robot import BASE_VIEW_POSE, Robot, generate_held_board_poses, generate_wrist_poses, require_ok
from showonce.sim.scoring import PickAttempt, PickScorer
from showonce.station import FindResult, Reason, Station, load_config
from showonce.storage import write_atomically

_BOARD_PX_PER_MM = 6
_TEACH_POSITION_MM = (560.0, -30.0)  # below the camera, where side walls are least visible
_FALL_S = 1.0
_TEACH_MARGIN_PX = 12
_MIN_PART_CONTRAST = 40  # grey levels, against the empty table


class StationSetup(NamedTuple):
    camera: SimulatedCamera
    station: Station
    server: Server
    client: Client


class SteeringResult(NamedTuple):
    """The final pose's error from the pose at which the view was taught."""

    error_mm: float
    error_deg: float
    corrections: int


class Simulation:
    """Step by step: `calibrate`, `teach`, then `scatter` and `pick`; or `teach_view`, `stray` and `steer_back`.

    Call the steps from one thread at a time; `overview` and the stations may be used from any thread meanwhile. The
    station files, calibrations, parts and journal go in `directory`, or in a temporary one. `cell.on_tick`, if set, is
    called after every hundredth of a simulated second.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        *,
        seed: int = 0,
        method: str = "edges",
        shadows: bool = False,
        dark_parts: bool = False,
    ) -> None:
        load_method(method)
        self.method, self._shadows = method, shadows
        self.random = np.random.default_rng(seed)
        self._seed = seed
        with ExitStack() as self._stack:
            self.directory = Path(
                directory or self._stack.enter_context(tempfile.TemporaryDirectory(prefix="showonce-"))
            )
            station_files.claim_directory(self.directory)
            board = Board.parse(station_files.BOARD)
            self.cell = Cell(board.render(_BOARD_PX_PER_MM), board.sheet_mm, dark_parts)
            self._renderer = Renderer(self.cell)
            self._stack.callback(self._renderer.close)
            self._robot, self._scorer = Robot(self.cell.arm), PickScorer(self.cell)
            self._taught_types: list[str] = []
            self.overhead = self._start_station("overhead", station_files.format_overhead_config([], method))
            self._stack = self._stack.pop_all()

    @cached_property
    def wrist(self) -> StationSetup:
        return self._start_station("wrist", station_files.format_wrist_config())

    @property
    def station(self) -> Station:
        """The overhead camera's."""
        return self.overhead.station

    def _start_station(self, mount: str, text: str) -> StationSetup:
        write_atomically(path := self.directory / f"{mount}.toml", text.encode())
        camera = SimulatedCamera(self.cell, self._renderer, mount, self._seed, self._shadows)
        station = self._stack.enter_context(Station.open(path, camera))
        server = self._stack.enter_context(Server(station))
        return StationSetup(
            camera, station, server, self._stack.enter_context(Client(server.port, brand="ur", timeout_s=300))
        )

    def overview(self, size: tuple[int, int] = (640, 480)) -> Array:
        """The cell from the side, in BGR."""
        return self._renderer.render("overview", size, shadows=False)

    def calibrate(self) -> float:
        """The robot shows the board to the overhead camera, then the empty table. Returns the held-out error in mm."""
        self.cell.reset_layout([])
        self.cell.set_lighting(1, (0.1, 0.15))
        self.cell.set_board_location("held")
        try:
            error_mm = self._robot.run_calibration(self.overhead.client, generate_held_board_poses())
        finally:
            self.cell.set_board_location(None)
        require_ok(self.overhead.client.teach_background(), "teach the background")
        return error_mm

    def teach(self, part_types: Sequence[str] = tuple(PART_TYPES)) -> None:
        """Lay each part on the table alone and teach it from one frame, with the grasp that teaching proposes."""
        background = self.station.config.calibration.background
        if not background.exists():
            raise InputError("calibrate the cell before teaching its parts")
        for part_type in map(get_part_type, part_types):
            placement = Placement(part_type.name, *_TEACH_POSITION_MM, 97)
            self.cell.reset_layout([placement])
            image = self.overhead.camera.capture().image
            # The edges method detects symmetry, unless a hard shadow breaks it. Otherwise the catalogue gives it.
            symmetry = None if self.method == "edges" and not self._shadows else part_type.symmetry
            region = _find_foreground_box(image, read_image(background))
            part = teach(image, region, method=self.method, name=part_type.name, symmetry=symmetry)
            part.save(self.directory / f"{part_type.name}.part")
            self._scorer.record_grasp(
                placement, self.overhead.camera.compute_ground_truth_points(part.grasps[0].jaws, part_type.height_mm)
            )
            self._taught_types += [part_type.name] * (part_type.name not in self._taught_types)
        write_atomically(
            path := self.directory / "overhead.toml",
            station_files.format_overhead_config(self._taught_types, self.method).encode(),
        )
        status = self.station.set_recipe(load_config(path).to_recipe())
        if not status.ready:
            raise ShowOnceError(f"the station is not ready: {'; '.join(status.problems.values())}")

    def scatter(self, parts: int | Sequence[str], *, clear_count: int | None = None) -> list[Placement]:
        """Reset the table and the lighting, with `parts` random parts or the named ones.

        The first `clear_count` of them, or all, are guaranteed clearance for the fingers.
        """
        part_types = layouts.sample_part_types(self.random, parts) if isinstance(parts, int) else parts
        opening_margin_mm = self.station.config.gripper.tolerance_mm

        def compute_clearance_polygons(placement: Placement) -> list[Array]:
            return (
                self._scorer.compute_clearance_polygons(placement, opening_margin_mm)
                if placement.part_type in self._taught_types
                else []
            )

        placements = layouts.generate_scattered_layout(
            self.random, part_types, compute_clearance_polygons, len(part_types) if clear_count is None else clear_count
        )
        self._reset_table(placements)
        return placements

    def drop(self, parts: int | Sequence[str]) -> list[Placement]:
        """Reset the table and drop the parts onto it, so that some lean on others or lie under them."""
        part_types = layouts.sample_part_types(self.random, parts) if isinstance(parts, int) else parts
        self._reset_table(layouts.generate_heap_layout(self.random, part_types))
        self.cell.step_physics(_FALL_S)
        return list(self.cell.parts.values())

    def _reset_table(self, placements: Sequence[Placement]) -> None:
        self.cell.reset_layout(placements)
        self.cell.set_lighting(self.random.uniform(0.7, 1.1), self.random.uniform(-0.2, 0.2, 2).tolist())

    def pick(self, part_type: str | None = None, *, drop_in_bin: bool = True) -> PickAttempt:
        """The robot sends one FIND, for `part_type` or any part, and lifts at the reply's pose."""
        if part_type is not None and part_type not in self._taught_types:
            raise InputError(f"teach {part_type!r} first")
        if not np.allclose(self.cell.arm.pose, PARK_POSE, atol=0.5):
            self._robot.drop_in_bin()
        reply = self.overhead.client.find(0 if part_type is None else self._taught_types.index(part_type) + 1)
        result = self.station.last_result
        if not reply.ok or reply.pose is None or not isinstance(result, FindResult):
            reason = "none" if reply.outcome == "none" else Reason(reply.status).label
            return PickAttempt(part_type, reply.status, reason, cycle_ms=result.cycle_ms if result else 0)
        offered = self._taught_types[reply.part - 1]
        body, error_mm, error_deg = self._scorer.measure_pose_error(part_type or offered, reply.pose)
        self.cell.contacts.clear()
        self._robot.lift_part(reply)
        lifted, collided = self._scorer.measure_lift(body)
        if drop_in_bin:
            self._robot.drop_in_bin()
        error_bar_mm = result.picks[0].error_mm
        return PickAttempt(
            part_type, reply.status, "", offered, lifted, collided, error_mm, error_deg, error_bar_mm, result.cycle_ms
        )

    def calibrate_wrist(self) -> float:
        """The wrist camera looks at a board on the table. Returns the held-out error in millimetres."""
        self.cell.reset_layout([])
        self.cell.set_board_location("lying")
        try:
            return self._robot.run_calibration(self.wrist.client, generate_wrist_poses())
        finally:
            self.cell.set_board_location(None)

    def teach_view(self) -> None:
        """Lay some parts under the wrist camera, and teach what it sees as the base view."""
        poses = ("bracket", 485, -35, 20), ("link", 565, -35, 70), ("nut", 490, 45, 10), ("block", 555, 45, -30)
        self.cell.reset_layout([Placement(*pose) for pose in poses])
        self._robot.teach_view(self.wrist.client)

    def stray(self, max_shift_mm: float = 20.0, max_angle_deg: float = 15.0) -> None:
        """Move the arm randomly off the taught view, within these limits along each axis and about the tool's z."""
        angle_rad = np.radians(self.random.uniform(-max_angle_deg, max_angle_deg))
        self.cell.arm.move_joints(
            BASE_VIEW_POSE @ rigid.from_vector([0, 0, angle_rad, *self.random.uniform(-max_shift_mm, max_shift_mm, 3)])
        )

    def steer_back(self) -> SteeringResult:
        corrections = sum(reply.ok for reply in self._robot.steer_back(self.wrist.client))
        pose = self.cell.arm.pose
        return SteeringResult(
            float(np.linalg.norm(pose[:3, 3] - BASE_VIEW_POSE[:3, 3])),
            rigid.compute_angle_deg(pose, BASE_VIEW_POSE),
            corrections,
        )

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _find_foreground_box(image: Array, background: Array) -> Region:
    """Return the teach region that an operator would draw."""
    changed = cv2.absdiff(to_grey(image), background) > _MIN_PART_CONTRAST
    return Region(*cv2.boundingRect(changed.astype(np.uint8))).expand(_TEACH_MARGIN_PX, image.shape)
