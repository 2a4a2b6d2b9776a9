"""`showonce bench`: time the product on this computer."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from showonce.cli.output import CsvOption, JsonOption, RecordPrinter
from showonce.errors import InputError

_GROUPS = ("teach", "find", "variations", "parts", "motion", "calibration", "interfaces")
_COLUMNS = {"job": "<24", "by": "<14", "frame": "10", "ms": "10.2f", "answer": "<1"}


def command(
    groups: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(_GROUPS)}. Default: all.")] = None,
    threads: Annotated[int, typer.Option(min=1, help="For showonce and for OpenCV alike.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="Another seed draws other scenes.")] = 0,
    quick: Annotated[bool, typer.Option("--quick", help="Small frames only.")] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Time every job on this computer, beside OpenCV's SIFT, ORB and matchTemplate."""
    if unknown := [group for group in groups or [] if group not in _GROUPS]:
        raise InputError(f"there is no group {unknown[0]!r}; choose from {', '.join(_GROUPS)}")
    import tempfile

    import cv2

    from showonce.bench import finding, measuring
    from showonce.bench.interfaces import bench_interfaces
    from showonce.bench.timing import BenchOptions

    jobs = (finding.bench_teaching, finding.bench_frame_sizes, finding.bench_variations, finding.bench_many_parts)
    jobs_by_group = dict(
        zip(_GROUPS, (*jobs, measuring.bench_motion, measuring.bench_calibration, bench_interfaces), strict=True)
    )
    printer, threads_before = RecordPrinter(_COLUMNS, as_json, as_csv), cv2.getNumThreads()
    cv2.setNumThreads(threads)  # so that the baselines get the same cores
    try:
        for group in groups or _GROUPS:
            with tempfile.TemporaryDirectory() as directory:
                for row in jobs_by_group[group](BenchOptions(seed, threads, quick), Path(directory)):
                    printer.print(row._asdict())
    finally:
        cv2.setNumThreads(threads_before)
