"""Finding taught parts in frames."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

from showonce.errors import InputError
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.match import Explanation, Match
from showonce.find.part import Part
from showonce.find.registry import load_method
from showonce.find.verification.results import list_rejections, make_match
from showonce.find.verification.verifier import verify_candidates
from showonce.geometry import Region, validate_angle_range, validate_integer, validate_scale_range
from showonce.images import ImageLike, read_image


class Finder:
    """Finds every instance of one part or of several. Several threads may call one finder at once.

    `angle` and `scale` are (lowest, highest), relative to the teach image. `min_score=None` is each method's tested
    default, and 0 returns the best candidate whatever its score. `max_overlap` is the fraction of a match's area that
    a better match may cover. `reversed_contrast` also finds the part's exact negative.
    """

    def __init__(
        self,
        part: Part | Sequence[Part],
        angle: Sequence[float] = (-180, 180),
        scale: Sequence[float] = (1, 1),
        min_score: float | None = None,
        threads: int | None = None,
        *,
        max_overlap: float = SearchConfig.max_overlap,
        reversed_contrast: bool = False,
        device: str | None = None,
    ) -> None:
        self.parts: tuple[Part, ...] = tuple(part) if isinstance(part, Sequence) else (part,)
        if not self.parts or not all(isinstance(each, Part) for each in self.parts):
            raise InputError(f"a finder needs a part or a list of parts, from teach or Part.load, not {part!r:.60}")
        self.settings = SearchConfig(
            validate_angle_range(angle),
            validate_scale_range(scale),
            None if min_score is None else _validate_fraction("min_score", min_score),
            _validate_fraction("max_overlap", max_overlap),
            bool(reversed_contrast),
            (os.cpu_count() or 1) if threads is None else validate_integer("threads", threads),
            device,
        )
        self._searchers = [
            load_method(method).build_searcher(
                [(each.model, each.geometry) for each in self.parts if each.method == method], self.settings
            )
            for method in dict.fromkeys(each.method for each in self.parts)
        ]

    def find(
        self,
        image: ImageLike,
        max_matches: int | None = None,
        *,
        region: Sequence[float] | None = None,
        deadline_s: float | None = None,
    ) -> list[Match]:
        """The matches, best first; [] when there is none.

        Only `region` (x, y, width, height) is searched, and a part that reaches past it counts as cut.
        After `deadline_s` seconds the search raises DeadlineExceeded.
        """
        return self._search(image, max_matches, region, deadline_s, explain=False).matches

    def explain(
        self,
        image: ImageLike,
        max_matches: int | None = None,
        *,
        region: Sequence[float] | None = None,
        deadline_s: float | None = None,
    ) -> Explanation:
        """The matches that `find` gives, and the best rejected candidates with the reason for each."""
        return self._search(image, max_matches, region, deadline_s, explain=True)

    def _search(
        self,
        image: ImageLike,
        max_matches: int | None,
        region: Sequence[float] | None,
        deadline_s: float | None,
        explain: bool,
    ) -> Explanation:
        if deadline_s is not None and not (isinstance(deadline_s, Real) and deadline_s > 0):
            raise InputError(f"deadline_s must be a number of seconds above 0, not {deadline_s!r}")
        limit = None if max_matches is None else validate_integer("max_matches", max_matches)
        request = SearchRequest(limit, explain, math.inf if deadline_s is None else time.perf_counter() + deadline_s)
        frame = read_image(image)
        box = Region.from_bounds(frame.shape, region)
        results = [searcher.search(box.crop(frame), request) for searcher in self._searchers]
        request.check_deadline()
        decisions = verify_candidates([each for result in results for each in result.candidates], self.settings)
        matches = [make_match(each, self.settings, box) for each in decisions if not each.defect]
        matches.sort(key=lambda match: -match.score)
        if not explain:
            return Explanation(matches[:limit])
        # Candidates from outside the settings only explain: they must not change the matches.
        diagnosed = verify_candidates(
            [each for result in results for each in result.candidates + result.diagnostics], self.settings
        )
        rejected = list_rejections(diagnosed, self.settings, box)
        stages = {title: stage for result in results for title, stage in result.stages.items()}
        advice = "" if matches else " ".join(result.advice for result in results if result.advice)
        return Explanation(matches[:limit], rejected, stages, advice)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Finder, **vars(self.settings)), (self.parts,)


def _validate_fraction(name: str, value: object) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)
