"""Images of the cell: rendered, then degraded with a real camera's distortion, blur, vignetting and noise."""

from __future__ import annotations

import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np

from showonce.cameras import Camera, CameraError, Frame
from showonce.errors import ShowOnceError
from showonce.geometry import Array
from showonce.sim.cell import Cell
from showonce.sim.engine import mujoco
from showonce.sim.world import LENS_MODELS

BLUR_PX = 0.7
NOISE_SIGMA = 2.5
VIGNETTE_FRACTION = 0.15  # of the light, lost in the corners


class Renderer:
    """Thread-safe rendering. An OpenGL context belongs to one thread, so this class has a thread of its own."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._executor = ThreadPoolExecutor(1, "showonce-render")
        self._renderers: dict[tuple[int, int], Any] = {}

    def render(self, camera: str, size: tuple[int, int], shadows: bool) -> Array:
        """Return an ideal pinhole camera's image, in BGR."""
        return self._executor.submit(self._render_on_thread, camera, size, shadows).result()

    def _render_on_thread(self, camera: str, size: tuple[int, int], shadows: bool) -> Array:
        if size not in self._renderers:
            try:
                self._renderers[size] = mujoco.Renderer(self._cell.model, size[1], size[0], max_geom=500)
            except Exception as error:  # each OpenGL library raises its own exception types
                raise ShowOnceError(
                    f"MuJoCo cannot render ({error}); on Debian, install libegl1, libegl-mesa0 and libgl1-mesa-dri"
                ) from error
        renderer = self._renderers[size]
        options = mujoco.MjvOption()
        options.geomgroup[1] = camera == "overview"  # the floor, which the table hides from the others
        with self._cell.lock:
            renderer.update_scene(self._cell.data, camera, options)
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadows
        image: Array = renderer.render()
        return cv2.cvtColor(image, cv2.COLOR_RGB2BGR)

    def close(self) -> None:
        while self._renderers:
            self._executor.submit(self._renderers.popitem()[1].close).result()
        self._executor.shutdown()


class SimulatedCamera(Camera):
    """The cell's "overhead" or "wrist" camera. Set `unplugged` to make it fail."""

    def __init__(self, cell: Cell, renderer: Renderer, mount: str, seed: int, shadows: bool) -> None:
        super().__init__(f"simulated {mount} camera")
        self.unplugged = False
        self.shadows = shadows
        self._cell, self._renderer, self._mount = cell, renderer, mount
        self._random = np.random.default_rng(seed)
        self._lens_model = lens_model = LENS_MODELS[mount]
        self._matrix = np.array(
            [[lens_model.focal_px, 0, lens_model.centre[0]], [0, lens_model.focal_px, lens_model.centre[1]], [0, 0, 1]]
        )
        width, height = lens_model.size
        pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height)))
        ideal = self._undistort_pixels(pixels).reshape(height, width, 2) * lens_model.focal_px
        half_size = np.ceil(np.abs(ideal).max(axis=(0, 1))).astype(int) + 2
        self._ideal_size = 2 * int(half_size[0]), 2 * int(half_size[1])
        cell.model.camera(mount).fovy = math.degrees(2 * math.atan(half_size[1] / lens_model.focal_px))
        self._distortion_map = (ideal + half_size - 0.5).astype(np.float32)
        falloff = 1 - VIGNETTE_FRACTION * np.square(ideal).sum(axis=2) / np.square(half_size).sum()
        self._falloff = cv2.cvtColor(falloff.astype(np.float32), cv2.COLOR_GRAY2BGR)
        # Each frame uses a random slice of this: generating new noise would cost as much as rendering.
        self._noise = NOISE_SIGMA * self._random.standard_normal(2 * self._falloff.size, np.float32)

    def _undistort_pixels(self, pixels: Array) -> Array:
        points = np.asarray(pixels, np.float64).reshape(-1, 1, 2)
        return cv2.undistortPoints(points, self._matrix, np.array(self._lens_model.distortion)).reshape(-1, 2)

    def compute_ground_truth_points(self, pixels: Array, z_mm: float) -> Array:
        """Return the true robot x and y of `pixels` at `z_mm`, for scoring only."""
        robot_from_camera = self._cell.get_camera_pose(self._mount)
        rays = np.c_[self._undistort_pixels(pixels), np.ones(len(pixels))] @ robot_from_camera[:3, :3].T
        points: Array = robot_from_camera[:2, 3] + rays[:, :2] * (z_mm - robot_from_camera[2, 3]) / rays[:, 2:]
        return points

    def _grab(self) -> Frame:
        if self.unplugged:
            raise CameraError(f"the simulated {self._mount} camera is unplugged")
        ideal = self._renderer.render(self._mount, self._ideal_size, self.shadows)
        blurred = cv2.GaussianBlur(cv2.remap(ideal, self._distortion_map, None, cv2.INTER_LINEAR), (5, 5), BLUR_PX)
        start = int(self._random.integers(blurred.size))
        noise = self._noise[start : start + blurred.size].reshape(blurred.shape)
        return Frame(cv2.add(blurred * self._falloff, noise, dtype=cv2.CV_8U), time.time())
