"""Frame pairs from the Object Tracking Benchmark (Wu, Lim and Yang), in its original layout."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from showonce.errors import InputError
from showonce.evaluate.trials import TeachRegion, Trial
from showonce.geometry import Array, Region
from showonce.images import list_images, read_image
from showonce.tables import read_number_rows

# In these the boxes cover only some of the frames; the value is the first frame that has one.
_FIRST_LABELLED = {"david": 300, "diving": 1, "football1": 1, "freeman3": 1, "freeman4": 1}
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def load_otb_trials(directory: Path, gaps: Sequence[int] = (25, 50, 100), pair_count: int = 3) -> list[Trial]:
    """Return `pair_count` evenly spaced frame pairs from each sequence at each gap, deterministically."""
    if min(*gaps, pair_count) < 1:
        raise InputError("each gap, and the number of pairs, must be at least 1")
    files = [file for depth in ("", "*/", "*/*/") for file in sorted(directory.glob(f"{depth}groundtruth_rect*.txt"))]
    if not files:
        raise InputError(f"{directory}: no OTB sequence here; each is a directory with img/ and groundtruth_rect.txt")
    trials = [trial for file in files for trial in _iter_sequence_trials(file, sorted(set(gaps)), pair_count)]
    if not trials:
        raise InputError(f"{directory}: no sequence has labelled frames {min(gaps)} apart; use a smaller --gap")
    return trials


def _iter_sequence_trials(file: Path, gaps: Sequence[int], pair_count: int) -> Iterator[Trial]:
    boxes = read_number_rows(file, "x, y, width, height") - (1, 1, 0, 0)  # OTB counts pixels from 1
    if not len(boxes):  # as Human4's first file is
        return
    frames = _list_labelled_frames(file, len(boxes))
    name = file.resolve().parent.name + file.stem.removeprefix("groundtruth_rect")
    size = read_image(frames[0]).shape[1::-1]
    top_left, bottom_right = np.clip(np.rint([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), 0, size)
    in_view = np.isfinite(boxes).all(axis=1) & (bottom_right > top_left).all(axis=1)
    for gap in gaps:
        starts = np.flatnonzero(in_view[:-gap] & in_view[gap:])
        selected = (
            np.unique(((np.arange(pair_count) + 0.5) * len(starts) / pair_count).astype(int)) if len(starts) else starts
        )
        for first in starts[selected]:
            region = Region(*map(int, (*top_left[first], *(bottom_right[first] - top_left[first]))))
            yield Trial(
                f"{name} {frames[first].name} > {frames[first + gap].name}",
                f"gap {gap}",
                TeachRegion(frames[first], region),
                region.corners,
                frames[first + gap],
                (_compute_corners(boxes[first + gap])[None],),
            )


def _list_labelled_frames(file: Path, count: int) -> list[Path]:
    directory = file.resolve().parent
    frames = list_images(directory / "img") if (directory / "img").is_dir() else []
    if len(frames) > count and directory.name.lower() in _FIRST_LABELLED:
        frames = frames[_FIRST_LABELLED[directory.name.lower()] - 1 :][:count]
    if len(frames) != count:
        raise InputError(f"{file}: {count} boxes for {len(frames)} frames in img/; there must be one for each")
    return frames


def _compute_corners(box: Array) -> Array:
    corners: Array = box[:2] + box[2:] * _UNIT_SQUARE - 0.5
    return corners
