"""Calibration quality, measured by cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from showonce.calibration import coverage
from showonce.calibration.camera import Calibration
from showonce.calibration.lens import Lens
from showonce.errors import InputError
from showonce.geometry import Array

OUTLIER_PROBLEM = "disagrees with the others"
NO_BOARD_PROBLEM = "board not found"


@dataclass(frozen=True)
class _ReportParameters:
    """Thresholds for outlier rejection and warnings."""

    outlier_ratio: float = 5.0  # times the median error; Gaussian noise does not reach that
    batch_removal_count: int = 50  # with more samples than this, one outlier cannot bias the others' errors
    low_coverage_fraction: float = 0.5  # of the image: below this, the report warns


_PARAMETERS = _ReportParameters()


class Underdetermined(InputError):
    """The samples do not determine the calibration, or are inconsistent. The message says what to collect."""


@dataclass(frozen=True, eq=False)
class SampleCheck:
    """One sample's error under a fit that excluded it."""

    name: str
    error: float | None = None  # RMS, in the report's unit
    problem: str = ""  # why the sample was excluded
    pixels: Array = field(default_factory=lambda: np.empty((0, 2)), repr=False)
    misses_px: Array = field(default_factory=lambda: np.empty((0, 2)), repr=False)  # predicted minus observed


@dataclass(frozen=True, eq=False)
class Report:
    lens: Lens
    covered: coverage.Polygon
    unit: str
    checks: tuple[SampleCheck, ...]
    figures: Mapping[str, float]
    notes: tuple[str, ...]

    @property
    def error(self) -> float:
        return compute_rms([check.error or 0 for check in self.checks if not check.problem])

    @property
    def outliers(self) -> tuple[str, ...]:
        return tuple(check.name for check in self.checks if check.problem == OUTLIER_PROBLEM)

    @property
    def warnings(self) -> tuple[str, ...]:
        covered_fraction = coverage.compute_area_fraction(self.covered, self.lens.size)
        low_coverage = [f"the samples cover only {covered_fraction:.0%} of the image"] * (
            covered_fraction < _PARAMETERS.low_coverage_fraction
        )
        excluded = [f"{check.name} was left out: {check.problem}" for check in self.checks if check.problem]
        return (*excluded, *low_coverage, *self.notes)

    def to_dict(self) -> dict[str, Any]:
        error = f"error_{self.unit}"
        return {
            **self.lens.to_dict(),
            "covered": self.covered,
            "covered_fraction": coverage.compute_area_fraction(self.covered, self.lens.size),
            error: self.error,
            **self.figures,
            "used": sum(not check.problem for check in self.checks),
            "outliers": self.outliers,
            "warnings": self.warnings,
            "samples": [{"name": c.name, error: c.error, "problem": c.problem or None} for c in self.checks],
        }


@dataclass(frozen=True, eq=False)
class Result(Report):
    """A table or hand-eye calibration with its report."""

    calibration: Calibration

    @property
    def error(self) -> float:
        return self.calibration.error_mm

    @property
    def error_mm(self) -> float:
        return self.calibration.error_mm

    def to_dict(self) -> dict[str, Any]:
        placement = {
            key: value for key, value in self.calibration.to_dict().items() if key not in ("lens", "arm_error")
        }
        return super().to_dict() | placement


def compute_rms(values: Sequence[float] | Array) -> float:
    """Return the root mean square of numbers, or of the norms of an array's rows."""
    return float(np.sqrt(np.square(values).sum() / len(values)))


def iter_folds(indices: Sequence[int], max_fold_count: int) -> Iterator[tuple[list[int], list[int]]]:
    """Yield (training, held-out) indices, with each index held out once."""
    count = min(max_fold_count, len(indices))
    for fold in range(count):
        yield [m for position, m in enumerate(indices) if position % count != fold], list(indices[fold::count])


def select_inliers(
    compute_errors: Callable[[list[int]], Array],
    indices: Sequence[int],
    *,
    min_outlier_error: float,
    min_count: int,
    max_trial_removals: int = 1,
) -> list[int]:
    """Return at least `min_count` of `indices`. An error under `min_outlier_error` is never an outlier.

    A second outlier raises the median and masks the first. So up to `max_trial_removals` samples are removed
    tentatively, and all of them stay excluded once one exceeds the outlier ratio.
    """
    inliers, trial = list(indices), list(indices)
    errors = compute_errors(trial)
    while (
        len(trial) > min_count and len(inliers) - len(trial) < max_trial_removals and errors.max() > min_outlier_error
    ):
        max_error = errors.max()
        # With many samples, all gross outliers are removed in one iteration.
        is_gross = errors > max(min_outlier_error, max_error / 2, _PARAMETERS.outlier_ratio * np.median(errors))
        count = (
            int(np.clip(is_gross.sum(), 1, len(trial) - min_count))
            if len(trial) > _PARAMETERS.batch_removal_count
            else 1
        )
        trial = np.delete(trial, np.argsort(errors)[-count:]).tolist()
        errors = compute_errors(trial)
        if max_error > _PARAMETERS.outlier_ratio * np.median(errors):
            inliers = trial.copy()
    return inliers
