"""The SOURCE arguments of a command: their options, error reports, drawing paths and exit code."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from showonce.cli.app import ERROR_EXIT
from showonce.cli.output import escape_unprintable
from showonce.cli.progress import FrameProgress
from showonce.errors import InputError
from showonce.output_paths import check_output_path

if TYPE_CHECKING:
    from showonce.cameras import Frame

MAX_JOBS = 64
Result = TypeVar("Result")

SourcesArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="Images, directories, videos, or a camera: usb:0, rtsp://..., basler:, genicam:FILE.cti, realsense:",
    ),
]
JobsOption = Annotated[int, typer.Option("--jobs", min=1, max=MAX_JOBS, help="Frames to work on at once.")]
FramesOption = Annotated[
    int | None, typer.Option("--frames", min=1, help="Stop each source after this many frames; Ctrl+C ends a camera.")
]


class SourceRunner:
    """`map` runs a function on every frame. A frame that fails is reported on stderr, and the run continues."""

    def __init__(
        self, sources: Sequence[str], jobs: int = 1, frames: int | None = None, other_inputs: Sequence[Path] = ()
    ) -> None:
        from showonce.cameras import is_device
        from showonce.cameras.recorded import VIDEO_SUFFIXES
        from showonce.cameras.scheduler import FrameScheduler

        self._scheduler = FrameScheduler(sources, jobs, frames)
        self.input_paths = [Path(source) for source in sources if not is_device(source)] + list(other_inputs)
        self.is_live = any(map(is_device, sources))
        first = Path(sources[0])
        self._is_single_frame = len(sources) == 1 and (
            frames == 1 or not (self.is_live or first.is_dir() or first.suffix.lower() in VIDEO_SUFFIXES)
        )
        self._done_count = self._failed_count = 0
        self._drawing_names: set[str] = set()

    def map(self, process: Callable[[Frame], Result]) -> Iterator[tuple[Frame, Result]]:
        """Yield each frame with `process(frame)`, in order."""
        try:
            with closing(FrameProgress()) as progress, closing(self._scheduler.map(process)) as outcomes:
                for outcome in outcomes:
                    if isinstance(outcome, Exception):
                        self._failed_count += 1
                        print(f"showonce: {escape_unprintable(str(outcome))}", file=sys.stderr)
                    else:
                        self._done_count += 1
                        yield outcome
                    progress.update(self._done_count + self._failed_count, self._scheduler.expected_count)
        except KeyboardInterrupt:
            # Ctrl+C is the normal end of a live run, after which the command still prints its summary.
            if not self._scheduler.is_reading_live:
                raise

    def get_drawing_path(self, target: Path, frame: Frame) -> Path:
        """Return `target` if it names an image, otherwise an unused file name in the directory `target`."""
        from showonce.images import SUFFIXES

        is_file = target.suffix.lower() in SUFFIXES and not target.is_dir()
        if is_file and not self._is_single_frame:
            raise InputError(f"{target}: there are several frames to draw; name a directory")
        check_output_path(target, self.input_paths)  # drawings in an input directory would be the next run's frames
        if is_file:
            return target
        target.mkdir(parents=True, exist_ok=True)
        file, _, number = frame.name.rpartition("#")
        name = f"{Path(file).stem}-{number:0>6}" if file and number.isdigit() else Path(frame.name).stem
        stem = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:100]
        names = (f"{stem}{f'-{n}' * (n > 1)}-drawn.png" for n in itertools.count(1))
        path = target / next(
            name
            for name in names
            if name.lower() not in self._drawing_names and (target / name).resolve() not in self._resolved_inputs
        )
        self._drawing_names.add(path.name.lower())
        return path

    @cached_property
    def _resolved_inputs(self) -> set[Path]:
        return {path.resolve() for path in self.input_paths}

    def exit_command(self, found: bool = True) -> None:
        """Exit with 2 if any frame failed, otherwise with 0 if `found` and 1 if not."""
        if self._failed_count and self._done_count:
            print(f"showonce: {self._failed_count} failed, {self._done_count} done", file=sys.stderr)
        raise typer.Exit(ERROR_EXIT if self._failed_count else int(not found))
