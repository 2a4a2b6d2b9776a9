"""Evaluation of finding methods on trials."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from showonce.errors import InputError
from showonce.evaluate.baselines import BASELINES, KeypointFinder
from showonce.evaluate.metrics import TrialResult, assign_matches
from showonce.evaluate.trials import Trial, load_definition
from showonce.find.finder import Finder
from showonce.find.part import Part
from showonce.find.part_definition import PartDefinition
from showonce.find.registry import METHODS
from showonce.geometry import Array, Pose, validate_angle_range, validate_scale_range
from showonce.images import read_image

SearchFunction = Callable[[Array], list[Pose]]


@dataclass(frozen=True)
class Settings:
    """The finder's settings. With `min_score=0` each method gives its best match, as benchmarks need."""

    angle: Sequence[float] = (-180, 180)
    scale: Sequence[float] = (1, 1)
    min_score: float | None = None
    threads: int | None = None
    device: str = "cpu"


def evaluate(trials: Iterable[Trial], methods: Sequence[str], settings: Settings) -> Iterator[TrialResult]:
    """An outcome for each trial and method. A part that a method cannot be taught counts as missed."""
    known = (*METHODS, *BASELINES)
    if unknown := [method for method in methods if method not in known]:
        raise InputError(f"a method must be one of {', '.join(known)}, not {unknown[0]!r}")
    settings = replace(settings, angle=validate_angle_range(settings.angle), scale=validate_scale_range(settings.scale))
    example = None
    for trial in trials:
        if trial.example != example:
            example, definition = trial.example, load_definition(trial.example)
            searches = {method: _build_search(method, definition, settings) for method in methods}
        frame = read_image(trial.scene)
        rectangle = trial.rectangle - definition.region.centre
        aspect = max(definition.region[2:]) / min(definition.region[2:])
        for method, search in searches.items():
            started = time.perf_counter()
            poses = [] if isinstance(search, str) else search(frame)
            ms, refusal = (None, search) if isinstance(search, str) else (1e3 * (time.perf_counter() - started), "")
            hits, extra = assign_matches([pose.apply(rectangle) for pose in poses], trial.targets, trial.directed)
            yield TrialResult(trial.name, trial.group, method, aspect, hits, extra, ms, refusal)


def _build_search(method: str, definition: PartDefinition, settings: Settings) -> SearchFunction | str:
    """Return the method's search function, or the message of the error that prevents teaching it."""
    best_only = settings.min_score == 0
    try:
        if method in BASELINES:
            return KeypointFinder(method, definition, best_only)
        part = Part(replace(definition, method=method))
    except InputError as refusal:
        return str(refusal)
    finder = Finder(part, **vars(settings))
    return lambda frame: [match.pose for match in finder.find(frame, 1 if best_only else None)]
