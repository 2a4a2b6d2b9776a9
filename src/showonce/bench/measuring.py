"""Camera movement and calibration, through Python."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2

from showonce.bench.finding import Workload
from showonce.bench.timing import BenchOptions, BenchRow, time_call
from showonce.calibration import Result, Session, TableSetup, calibrate_lens, calibrate_table, read_points
from showonce.calibration.session import read_sample_pose
from showonce.demo import PARTS, render_scene
from showonce.errors import NoMatch
from showonce.geometry import Array, Pose
from showonce.images import list_images, read_image
from showonce.motion.reference import Reference
from showonce.motion.watch import Watch
from showonce.studio.sample_calibration import BOARD, LENS, write_board_images, write_touched_points


def bench_motion(options: BenchOptions, directory: Path) -> Iterator[BenchRow]:
    for size in options.sizes:
        workload = Workload(size, options.seed, list(PARTS) * 2)
        centre, shift = Pose((size[0] - 1) / 2, (size[1] - 1) / 2), Pose(31.3 * workload.scale, -17.7 * workload.scale)
        new_from_base = centre @ Pose(scale=1.06) @ shift.inverse() @ centre.inverse()
        moved = render_scene(
            [part._replace(pose=new_from_base @ part.pose) for part in workload.placed], size, options.seed + 1
        )
        for method in ("align", "dcn"):
            reference = Reference(workload.colour, method, threads=options.threads)
            yield time_call("measure", method, moved, partial(_describe_error, reference, moved, shift), str)
        make_reference = partial(Reference, workload.colour, threads=options.threads)
        yield time_call("make reference", "align", moved, make_reference, lambda _: "")
        check = partial(Watch(workload.colour).check, render_scene(workload.placed, size, options.seed + 1))
        yield time_call("check a still frame", "watch", moved, check, lambda result: result.state)
        if size == options.default_size:
            describe = partial(cv2.SIFT.create().detectAndCompute, moved, None)
            yield time_call("describe one image", "OpenCV sift", moved, describe, lambda _: "")


def _describe_error(reference: Reference, image: Array, expected: Pose) -> str:
    try:
        motion = reference.measure(image)
    except NoMatch as error:
        return f"refused: {error}"
    return f"{math.hypot(motion.dx - expected.x, motion.dy - expected.y):.3f} px off"


def bench_calibration(options: BenchOptions, directory: Path) -> Iterator[BenchRow]:
    write_board_images(directory / "boards")
    write_touched_points(directory / "table")
    paths, image = list_images(directory / "boards"), read_image(directory / "table" / "table.png")
    lens = partial(calibrate_lens, [(path.name, path) for path in paths], BOARD)
    yield time_call(f"calibrate, {len(paths)} views", "lens", image, lens, lambda r: f"fx {r.lens.fx:.1f} of {LENS.fx}")

    def run_hand_eye() -> Result:
        session = Session(BOARD, "fixed")
        for path in paths:
            session.add(path, read_sample_pose(path))
        return session.solve()

    def run_table() -> Result:
        return calibrate_table(read_points(directory / "table" / "points.csv"), TableSetup(lens=LENS))

    def describe_held_out_error(result: Result) -> str:
        return f"{result.error:.3f} mm held out"

    yield time_call(f"calibrate, {len(paths)} views", "hand-eye", image, run_hand_eye, describe_held_out_error)
    yield time_call("calibrate, 12 points", "table", image, run_table, describe_held_out_error)
