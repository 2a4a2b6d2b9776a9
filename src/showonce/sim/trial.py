"""Trials over many random layouts or camera displacements, and their summary statistics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from showonce.sim.scoring import PickAttempt
from showonce.sim.simulation import Simulation, SteeringResult


def run_pick_trial(
    simulation: Simulation, picks: int, parts: tuple[int, int] = (1, 4), heap: bool = False
) -> Iterator[PickAttempt]:
    """Each attempt is one request on a new layout whose requested part has clearance. There is no retry.

    A `heap` guarantees no clearance, and the correct reply is often a refusal.
    """
    simulation.calibrate()
    simulation.teach()
    for _ in range(picks):
        count = int(simulation.random.integers(*parts, endpoint=True))
        requested = (
            simulation.drop(count)[int(simulation.random.integers(count))]
            if heap
            else simulation.scatter(count, clear_count=1)[0]
        )
        yield simulation.pick(requested.part_type, drop_in_bin=False)


def summarise_picks(attempts: Sequence[PickAttempt]) -> dict[str, Any]:
    """`refused` counts every request that returned no pose. Errors are over all poses sent, lifted or not."""
    sent = [attempt for attempt in attempts if attempt.error_mm is not None]
    errors_mm, errors_deg = [a.error_mm for a in sent], [a.error_deg for a in sent]
    cycles_ms = [attempt.cycle_ms for attempt in attempts]
    return {
        "picks": len(attempts),
        "lifted": sum(attempt.lifted for attempt in attempts),
        "refused": sum(bool(attempt.reason) for attempt in attempts),
        "collisions": sum(attempt.collided for attempt in attempts),
        "median_error_mm": _compute_quantile(errors_mm, 0.5),
        "median_error_deg": _compute_quantile(errors_deg, 0.5),
        "worst_error_mm": _compute_quantile(errors_mm, 1),
        "worst_error_deg": _compute_quantile(errors_deg, 1),
        "within_error_bar": sum((a.error_mm or 0) <= (a.error_bar_mm or 0) for a in sent),
        "refusals": dict(Counter(attempt.reason for attempt in attempts if attempt.reason)),
        "median_cycle_ms": _compute_quantile(cycles_ms, 0.5),
        "p99_cycle_ms": _compute_quantile(cycles_ms, 0.99),
    }


def run_steering_trial(simulation: Simulation, runs: int) -> Iterator[SteeringResult]:
    simulation.calibrate_wrist()
    simulation.teach_view()
    for _ in range(runs):
        simulation.stray()
        yield simulation.steer_back()


def summarise_steering(runs: Sequence[SteeringResult]) -> dict[str, Any]:
    errors_mm, errors_deg, corrections = zip(*runs, strict=True)
    return {
        "runs": len(runs),
        "median_error_mm": _compute_quantile(errors_mm, 0.5),
        "median_error_deg": _compute_quantile(errors_deg, 0.5),
        "worst_error_mm": _compute_quantile(errors_mm, 1),
        "worst_error_deg": _compute_quantile(errors_deg, 1),
        "most_corrections": max(corrections),
    }


def _compute_quantile(values: Sequence[Any], fraction: float) -> float | None:
    return round(float(np.quantile(values, fraction)), 4) if values else None
