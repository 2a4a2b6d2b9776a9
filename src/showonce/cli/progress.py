"""Progress on stderr: a Rich progress bar on a terminal, and a periodic line in a log."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

START_DELAY_S = 2.0  # a shorter run shows no progress, and does not import Rich
_LOG_INTERVAL_S = 10.0


class FrameProgress:
    """Shows the frame count, the rate and the remaining time. Call `close` at the end."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._next_time = self._start_time + START_DELAY_S
        self._progress: Progress | None = None

    def update(self, count: int, total: int | None) -> None:
        now = time.monotonic()
        if now < self._next_time or count == total:
            return
        progress = self._progress = self._progress or _start_progress()
        rate = count / (now - self._start_time)
        remaining = " frames"
        if total is not None and count < total:
            remaining = f" of {total} frames, {(total - count) / rate:.0f} s left"
        description = f"{count}{remaining}, {rate:.1f} a second"
        if progress.disable:
            progress.console.print(description)
            self._next_time = now + _LOG_INTERVAL_S
        else:
            progress.update(progress.task_ids[0], description=description, completed=count, total=total)

    def close(self) -> None:
        if self._progress and not self._progress.disable:
            self._progress.stop()


def _start_progress() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    # Rich redirects to its own console, so results that go to a file or pipe must not be redirected.
    progress = Progress(
        "{task.description}",
        BarColumn(),
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )
    progress.add_task("", total=None)
    progress.start()
    return progress
