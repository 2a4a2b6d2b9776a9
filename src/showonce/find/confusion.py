"""Whether one part could be mistaken for another, so that both must be searched for together."""

from __future__ import annotations

from collections.abc import Sequence

from showonce.find.finder import Finder
from showonce.find.part import Part


def select_confusable_parts(part: Part, others: Sequence[Part], scale: Sequence[float]) -> list[Part]:
    """Return those of `others` in whose teach image `part` is found within the `scale` range."""
    finder = Finder(part, scale=scale)
    margin = max(part.region[2:]) // 2
    return [
        other for other in others if finder.find(other.image, 1, region=other.region.expand(margin, other.image.shape))
    ]
