"""The scales and cell sizes of a search. Parts of similar size share one descriptor map of the frame."""

from __future__ import annotations

import math
from collections.abc import Sequence

from showonce.find.features.appearance import COARSE_SIZE_CELLS
from showonce.find.features.descriptors import CELL_PX

_SCALE_STEP = 1.45
_MAX_SHARING_RATIO = 1.45  # a part is searched at up to this factor from its ideal size
_TYPICAL_PIXEL_COUNT, _MAX_PIXEL_COUNT = 2e6, 16e6  # to which a frame is enlarged for a small part
_MIN_SIZE_CELLS = 4.0  # a part with fewer cells has the frame enlarged past _TYPICAL_PIXEL_COUNT


def list_scales(low: float, high: float) -> list[float]:
    """Return steps from the scale nearest 1. The cell fit converges from a whole step, so the ends need none."""
    anchor = min(max(1.0, low), high)
    steps_below, steps_above = (math.floor(abs(math.log(end / anchor, _SCALE_STEP))) for end in (low, high))
    return [anchor * _SCALE_STEP**step for step in range(-steps_below, steps_above + 1)]


def choose_cell_sizes(sizes: Sequence[float], frame_pixel_count: int) -> list[float]:
    """Return, for each part size, the side in frame pixels of the cells in which it is searched for."""
    typical_px = CELL_PX * math.sqrt(frame_pixel_count / _TYPICAL_PIXEL_COUNT)
    min_px = CELL_PX * min(math.sqrt(frame_pixel_count / _MAX_PIXEL_COUNT), 1)
    # Rounded up to a quarter octave, so that frames of nearly one size use the same banks.
    typical_px, min_px = (2 ** (math.ceil(4 * math.log2(limit)) / 4) for limit in (typical_px, min_px))
    ideal_sizes_px = [max(size / COARSE_SIZE_CELLS, min(typical_px, size / _MIN_SIZE_CELLS), min_px) for size in sizes]
    assigned: dict[float, float] = {}
    while unassigned := [cell_px for cell_px in ideal_sizes_px if cell_px not in assigned]:
        chosen = max(cell_px for cell_px in unassigned if cell_px <= _MAX_SHARING_RATIO * min(unassigned))
        assigned |= {cell_px: chosen for cell_px in unassigned if cell_px <= _MAX_SHARING_RATIO * chosen}
    return [assigned[cell_px] for cell_px in ideal_sizes_px]
