"""A finder's settings, and the arguments of one search."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

from showonce.errors import DeadlineExceeded


@dataclass(frozen=True)
class SearchConfig:
    """A finder's validated settings."""

    angle: tuple[float, float] = (-180.0, 180.0)  # may run past 180, as (170, 190)
    scale: tuple[float, float] = (1.0, 1.0)
    min_score: float | None = None  # None: the method's default; 0: the best candidate whatever its score
    max_overlap: float = 0.5
    reversed_contrast: bool = False
    threads: int = 1
    device: str | None = None

    def get_min_score(self, default: float) -> float:
        return default if self.min_score is None else self.min_score


@dataclass(frozen=True, slots=True)
class SearchRequest:
    max_matches: int | None = None
    explain: bool = False  # also collect weak candidates and images of the stages
    deadline: float = math.inf  # on the clock of time.perf_counter

    def check_deadline(self) -> None:
        if time.perf_counter() > self.deadline:
            raise DeadlineExceeded("the search passed its deadline; allow more time, or narrow the ranges or region")
