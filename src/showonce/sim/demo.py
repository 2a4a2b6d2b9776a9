"""The cell from calibration to a cleared table, recorded as an animation."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.sim.catalogue import PART_TYPES
from showonce.sim.simulation import Simulation
from showonce.station import Result, Station
from showonce.station.drawing import draw_result
from showonce.storage import open_atomic

_PANEL_SIZE = (400, 300)
_CAPTION_PX = 28
_FRAME_MS = 80
_PALETTE_SIZE = 160


class AnimationRecorder:
    """The cell on the left, and on the right the last frame that a station captured."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._frames: list[Image.Image] = []
        self._durations_ms: list[int] = []
        self._tick_count = 0
        self._drawn_result: Result | None = None
        self._inset: Array = np.zeros((*_PANEL_SIZE[::-1], 3), np.uint8)
        self.set_scene("", simulation.station, 0)
        simulation.cell.on_tick = self._on_tick

    def set_scene(self, caption: str, station: Station, ticks_per_frame: int) -> None:
        """With `ticks_per_frame` 0, only `record_frame` adds frames."""
        self._caption, self._station, self._ticks_per_frame = caption, station, ticks_per_frame

    def _on_tick(self) -> None:
        self._tick_count += 1
        if self._ticks_per_frame and self._tick_count % self._ticks_per_frame == 0:
            self.record_frame()

    def record_frame(self, duration_ms: int = _FRAME_MS) -> None:
        if (result := self._station.last_result) is None:
            return
        if result is not self._drawn_result:
            drawing = draw_result(result, _PANEL_SIZE[0])
            # Sensor noise would change every pixel of every frame, which defeats compression.
            changed = cv2.absdiff(drawing, self._inset).max(axis=2, keepdims=True) > 6
            self._drawn_result, self._inset = result, np.where(changed, drawing, self._inset)
        caption = np.full((_CAPTION_PX, 2 * _PANEL_SIZE[0], 3), (48, 40, 36), np.uint8)
        cv2.putText(caption, self._caption, (10, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
        frame = np.vstack([np.hstack([self._simulation.overview(_PANEL_SIZE), self._inset]), caption])
        self._frames.append(Image.fromarray(frame[..., ::-1]))
        self._durations_ms.append(duration_ms)

    def save_animation(self, path: Path) -> None:
        frames = self._frames
        if path.suffix.lower() == ".gif":
            sample = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames[:: len(frames) // 12 + 1]]))
            palette = sample.quantize(_PALETTE_SIZE, Image.Quantize.MAXCOVERAGE, kmeans=2)
            frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
        with open_atomic(path) as file:
            part_type = path.suffix[1:].upper()
            frames[0].save(
                file, part_type, save_all=True, append_images=frames[1:], duration=self._durations_ms, loop=0
            )


def run_demo(output_path: Path, directory: Path | None, seed: int) -> Iterator[str]:
    """Yields a line for each step as it is done."""
    if output_path.suffix.lower() not in (".gif", ".webp") or not output_path.absolute().parent.is_dir():
        raise InputError(f"{output_path}: name a .gif or .webp file in an existing directory")
    with Simulation(directory, seed=seed) as simulation:
        recorder, station = AnimationRecorder(simulation), simulation.station
        recorder.set_scene("1  The robot calibrates the camera through the TCP protocol", station, 60)
        yield f"calibrated: held-out error {simulation.calibrate():.3f} mm"

        recorder.set_scene("2  Each part is taught from one image", station, 0)
        for part_type in PART_TYPES:
            simulation.teach([part_type])
            station.find(part_type)
            recorder.record_frame(400)
        yield f"taught: {', '.join(PART_TYPES)}"

        recorder.set_scene("3  It clears the table", station, 24)
        for _ in simulation.scatter(list(PART_TYPES)):
            attempt = simulation.pick()
            if attempt.reason:
                yield f"no pick: {attempt.reason}"
                break
            outcome = "lifted" if attempt.lifted and not attempt.collided else "FAILED"
            yield f"{outcome} the {attempt.offered}: {attempt.error_mm:.3f} mm and {attempt.error_deg:.3f} degrees off"

        yield f"asked once more: {simulation.pick().reason or 'a part was left'}"
        recorder.record_frame(800)

        recorder.set_scene("", station, 0)
        yield f"calibrated the wrist camera: held-out error {simulation.calibrate_wrist():.3f} mm"
        simulation.teach_view()
        recorder.set_scene("4  A wrist camera is taught a view", simulation.wrist.station, 0)
        recorder.record_frame(1200)
        recorder.set_scene("4  ... is moved off it, and steers back", simulation.wrist.station, 6)
        simulation.stray(35, 30)
        simulation.wrist.station.capture_frame()
        recorder.record_frame(1200)
        steering = simulation.steer_back()
        summary = f"back within {steering.error_mm:.3f} mm and {steering.error_deg:.4f} degrees"
        recorder.set_scene(f"4  It is {summary}", simulation.wrist.station, 0)
        recorder.record_frame(2000)
        yield f"steered {summary}, in {steering.corrections} corrections"
        recorder.save_animation(output_path)
    yield f"saved {output_path}"
