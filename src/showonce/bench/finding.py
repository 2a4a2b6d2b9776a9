"""Teaching, loading and finding, through Python."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2

from showonce.bench.timing import DEFAULT_SIZE, BenchOptions, BenchRow, Size, make_skipped_row, time_call
from showonce.demo import PARTS, generate_cluttered_scene, render_scene, teach_picture
from showonce.errors import InputError
from showonce.evaluate.baselines import BASELINES, KeypointFinder
from showonce.find.finder import Finder
from showonce.find.match import Match
from showonce.find.part import Part, teach
from showonce.geometry import Array, Pose
from showonce.images import to_grey
from showonce.nets.backbone import is_backbone_cached

_NAMES = ("bracket", "spanner", "gear", "nut")
_MAX_BASELINE_PIXELS = 6e6  # SIFT needs several gigabytes at 20 megapixels


class Workload:
    """A bracket among other parts. Everything grows with the frame, as when one table is seen by a finer camera."""

    def __init__(self, size: Size, seed: int, names: Sequence[str] = _NAMES, scale: float | None = None) -> None:
        self.scale = scale or size[0] / DEFAULT_SIZE[0]
        self.placed = generate_cluttered_scene(names, size, seed, self.scale)
        self.colour = render_scene(self.placed, size, seed)
        self.frame = to_grey(self.colour)
        self.size, self.seed = size, seed

    def render_teach_image(self, name: str = "bracket", zoom: float = 1.0) -> tuple[Array, Sequence[int]]:
        scale = self.scale * zoom
        return teach_picture(name, scale, (round(400 * scale) + 32, round(300 * scale) + 32))

    def describe_accuracy(self, found: Iterable[Match | Pose], names: Iterable[str] = ("bracket",)) -> str:
        expected_poses = [placed.pose for placed in self.placed if placed.name in names]
        errors = [min(math.hypot(match.x - pose.x, match.y - pose.y) for pose in expected_poses) for match in found]
        correct = [error for error in errors if error < 30 * self.scale]
        worst = f", worst {max(correct):.3f} px" if correct else ""
        return f"{len(correct)} of {len(expected_poses)} found, {len(errors) - len(correct)} wrong{worst}"


def _iter_methods(job: str) -> Iterator[str | BenchRow]:
    yield "edges"
    for method in ("features", "ltm"):
        yield method if is_backbone_cached() else make_skipped_row(job, method, "run `showonce models fetch`")


def _teach_and_build_finder(image: Array, region: Sequence[int], method: str) -> Finder:
    return Finder(teach(image, region, method=method))


def bench_teaching(options: BenchOptions, directory: Path) -> Iterator[BenchRow]:
    image, region = Workload(options.default_size, options.seed).render_teach_image()
    for method in _iter_methods("teach"):
        if isinstance(method, BenchRow):
            yield method
            continue
        part = teach(image, region, method=method)
        part.save(file := directory / f"{method}.part")
        pickled = pickle.dumps(Finder(part))
        calls: dict[str, Callable[[], object]] = {
            "teach, make finder": partial(_teach_and_build_finder, image, region, method),
            "load": partial(Part.load, file),
            "unpickle finder": partial(pickle.loads, pickled),
        }
        sizes = {"load": file.stat().st_size, "unpickle finder": len(pickled)}
        for job, call in calls.items():
            row = time_call(job, method, image, call, lambda _: "")
            yield row._replace(answer=f"{sizes[job] / 1e6:.2f} MB" if job in sizes else "")


def bench_frame_sizes(options: BenchOptions, directory: Path) -> Iterator[BenchRow]:
    for size in options.sizes:
        workload = Workload(size, options.seed)
        for method in _iter_methods("find"):
            if isinstance(method, BenchRow):
                yield method
                continue
            finder = Finder(teach(*workload.render_teach_image(), method=method), threads=options.threads)
            yield time_call(
                "find", method, workload.frame, partial(finder.find, workload.colour), workload.describe_accuracy
            )
        yield from _bench_baselines(workload)


def _bench_baselines(workload: Workload) -> Iterator[BenchRow]:
    definition = teach(*workload.render_teach_image()).definition
    for name in BASELINES if workload.frame.size <= _MAX_BASELINE_PIXELS else ():
        try:
            baseline = KeypointFinder(name, definition, always_match=False)
        except InputError as error:
            yield make_skipped_row("find", f"OpenCV {name}", str(error))
        else:
            yield time_call(
                "find", f"OpenCV {name}", workload.frame, partial(baseline, workload.colour), workload.describe_accuracy
            )
    correlate = partial(
        cv2.matchTemplate, workload.frame, to_grey(definition.region.crop(definition.image)), cv2.TM_CCOEFF_NORMED
    )
    yield time_call("find", "matchTemplate", workload.frame, correlate, lambda _: "one angle only")


def bench_variations(options: BenchOptions, directory: Path) -> Iterator[BenchRow]:
    """What a frame or a setting adds to the usual search."""
    workload = Workload(options.default_size, options.seed)
    part = teach(*workload.render_teach_image())
    finder, scaling = (Finder(part, scale=scale, threads=options.threads) for scale in ((1, 1), (0.8, 1.25)))
    empty = to_grey(render_scene([], workload.size, options.seed))
    yield time_call(
        "grey frame", "edges", workload.frame, partial(finder.find, workload.frame), workload.describe_accuracy
    )
    yield time_call(
        "scale 0.8 to 1.25", "edges", workload.frame, partial(scaling.find, workload.frame), workload.describe_accuracy
    )
    yield time_call("empty table", "edges", empty, partial(finder.find, empty), lambda found: f"{len(found)} wrong")
    yield time_call(
        "explain", "edges", workload.frame, lambda: finder.explain(workload.frame).matches, workload.describe_accuracy
    )
    for count in (1, 10) if options.quick else (1, 20, 500):
        many = Workload((640, 480) if options.quick else (3200, 2400), options.seed, ["bracket"] * count, 0.38)
        yield _time_finder(f"{count} instances, 100 px", many, [teach(*many.render_teach_image())], options)
    small = Workload(options.sizes[-1], options.seed, scale=0.38)
    yield _time_finder("100 px part", small, [teach(*small.render_teach_image())], options)


def bench_many_parts(options: BenchOptions, directory: Path) -> Iterator[BenchRow]:
    """Six shapes, each in sizes 8% apart."""
    workload = Workload(options.default_size, options.seed, list(PARTS))
    zooms = [1.08**step for step in (0, 1, -1, 2, -2, 3, -3, 4, -4)][: 1 if options.quick else None]
    parts = [teach(*workload.render_teach_image(name, zoom), name=name) for zoom in zooms for name in PARTS][:50]
    for count in sorted({1, len(PARTS), len(parts)}):
        yield _time_finder(f"{count} parts, one finder", workload, parts[:count], options, list(PARTS)[:count])
    finders = [Finder(part, threads=options.threads) for part in parts]

    def run_each_finder() -> int:
        return sum(len(finder.find(workload.frame)) for finder in finders)

    yield time_call(f"{len(parts)} finders", "edges", workload.frame, run_each_finder, lambda count: f"{count} matches")


def _time_finder(
    job: str, workload: Workload, parts: list[Part], options: BenchOptions, names: Sequence[str] = ("bracket",)
) -> BenchRow:
    finder = Finder(parts, threads=options.threads)
    return time_call(
        job,
        "edges",
        workload.frame,
        partial(finder.find, workload.frame),
        partial(workload.describe_accuracy, names=names),
    )
