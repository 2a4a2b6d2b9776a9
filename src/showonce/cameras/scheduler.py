"""Frame scheduling: run a function on every frame of several sources, in parallel and in order."""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from showonce.cameras import open_camera
from showonce.cameras.camera import Camera, CameraError, EndOfFrames, Frame
from showonce.cameras.recorded import DirectoryCamera, ImageFileCamera
from showonce.errors import ShowOnceError

RECONNECT_DELAYS_S = (0.5, 1.0, 2.0, 4.0, 8.0)
Result = TypeVar("Result")
SourceError = ShowOnceError | OSError
# An image file is passed as its camera, so that a worker decodes it. Errors are queued to keep their order.
_WorkItem = Frame | ImageFileCamera | SourceError


class FrameScheduler:
    """Reads up to `max_frames` frames from each of `sources`, and processes `job_count` frames at once."""

    def __init__(self, sources: Sequence[str], job_count: int = 1, max_frames: int | None = None) -> None:
        self._sources, self._job_count, self._max_frames = sources, job_count, max_frames
        self.expected_count: int | None = len(sources)  # an unopened source counts as one frame; None: unknown
        self.is_reading_live = False

    def map(self, process: Callable[[Frame], Result]) -> Generator[tuple[Frame, Result] | SourceError]:
        """Yield each frame with `process(frame)`, or its error, in order. At most 2 * `job_count` frames are held."""
        pool = ThreadPoolExecutor(self._job_count)
        pending: deque[Future[tuple[Frame, Result] | SourceError]] = deque()
        try:
            with closing(self._iter_items()) as items:
                for item in items:
                    pending.append(pool.submit(_process_item, item, process))
                    # A live frame must not wait in a queue, nor its result for the next frame.
                    max_pending = 0 if self.is_reading_live else 2 * self._job_count - 1
                    while pending and (len(pending) > max_pending or pending[0].done()):
                        yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _iter_items(self) -> Generator[_WorkItem]:
        for source in self._sources:
            self.is_reading_live = False
            try:
                camera = open_camera(source)
                if isinstance(camera, ImageFileCamera):
                    yield camera
                elif isinstance(camera, DirectoryCamera):
                    self._add_expected_frames(camera.length)
                    yield from map(ImageFileCamera, camera.paths[: self._max_frames])
                else:
                    with camera:
                        self._add_expected_frames(camera.length)
                        self.is_reading_live = camera.live
                        yield from self._iter_captures(camera)
            except (ShowOnceError, OSError) as error:
                yield error

    def _add_expected_frames(self, source_length: int | None) -> None:
        limits = [limit for limit in (source_length, self._max_frames) if limit]
        self.expected_count = self.expected_count + min(limits) - 1 if self.expected_count and limits else None

    def _iter_captures(self, camera: Camera) -> Iterator[Frame | CameraError]:
        frame_count = failure_count = 0
        while frame_count < (self._max_frames or sys.maxsize):
            try:
                frame = camera.capture()
            except EndOfFrames:
                return
            except CameraError as error:
                if not camera.live or failure_count == len(RECONNECT_DELAYS_S):
                    raise
                yield error
                time.sleep(RECONNECT_DELAYS_S[failure_count])
                failure_count += 1
            else:
                frame_count, failure_count = frame_count + 1, 0
                yield frame


def _process_item(item: _WorkItem, process: Callable[[Frame], Result]) -> tuple[Frame, Result] | SourceError:
    if isinstance(item, SourceError):
        return item
    try:
        frame = item if isinstance(item, Frame) else item.capture()
        try:
            return frame, process(frame)
        except ShowOnceError as error:
            raise ShowOnceError(f"{frame.name}: {error}") from error
    except (ShowOnceError, OSError) as error:
        return error
