"""The score of a rigid part's candidate, from all the evidence on it."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ScoreParameters:
    """The weights were chosen on the acceptance suites; docs/figures.md says which."""

    clear_logit: float = 6.0  # of a clear edge fit; everything else stays below it
    logit_tolerance: float = 0.7  # how much the logits of equally good poses differ
    # The usual case. The networks err differently from each other and from the edges, so all three count.
    bias: float = -2.3
    classifier_weight: float = 0.5
    aligner_weight: float = 0.5
    edge_weight: float = 2.0
    # Where the edges fit as unchanged ones do, the light is as taught, and the classifier's doubt means a variant.
    min_tight_logit: float = 0.5
    missing_detail_penalty: float = 4.0
    # Where something foreign explains that doubt, the edges decide.
    min_foreign_area: float = 0.04  # of the part's
    foreign_to_detail_ratio: float = 2.5  # what lies under a part also shows in its holes
    disturbed_edge_weight: float = 14.0
    min_disturbed_edge_score: float = 0.58
    disturbed_classifier_weight: float = 0.2
    max_disturbed_logit: float = 3.0
    # From these edge scores on, the networks would not change the decision on a tight fit with no competitor.
    conclusive_disturbed_score: float = 0.8
    conclusive_edge_score: float = 0.9
    negligible_detail_area: float = 0.003


PARAMETERS = ScoreParameters()


@dataclass(frozen=True, slots=True)
class Evidence:
    same_logit: float  # the classifier's
    aligner_logit: float  # at a lower resolution, and so less sensitive to the light and to details
    edge_score: float  # of an edge fit at the same pose; 0 if there is none
    coverage: float
    is_tight: bool
    is_clear: bool
    lacks_detail: bool
    detail_area: float  # of a tight fit: its largest bounded difference, as a fraction of the part's area
    foreign_area: float  # and the differences that reach beyond it

    @property
    def is_disturbed(self) -> bool:
        """Whether an occluder, a shadow or another table explains what differs."""
        return _is_disturbed(self.detail_area, self.foreign_area)


def _is_disturbed(detail_area: float, foreign_area: float) -> bool:
    return foreign_area > max(PARAMETERS.min_foreign_area, PARAMETERS.foreign_to_detail_ratio * detail_area)


def compute_conclusive_logit(
    edge_score: float, lacks_detail: bool, detail_area: float, foreign_area: float
) -> float | None:
    """Return the logit of a tight fit that needs no network, or None."""
    p = PARAMETERS
    if _is_disturbed(detail_area, foreign_area):
        return p.max_disturbed_logit * edge_score if edge_score > p.conclusive_disturbed_score else None
    is_unchanged = max(detail_area, foreign_area) < p.negligible_detail_area and not lacks_detail
    return (p.clear_logit - 1) * edge_score if is_unchanged and edge_score > p.conclusive_edge_score else None


def compute_logit(evidence: Evidence) -> float:
    if evidence.is_clear:
        return compute_clear_logit(evidence.coverage)
    p = PARAMETERS
    logit = p.bias + p.classifier_weight * evidence.same_logit + p.aligner_weight * evidence.aligner_logit
    logit += p.edge_weight * evidence.edge_score
    if evidence.is_disturbed:
        by_edges = p.disturbed_edge_weight * (evidence.edge_score - p.min_disturbed_edge_score)
        logit = max(logit, min(by_edges, p.max_disturbed_logit) + p.disturbed_classifier_weight * evidence.same_logit)
    elif evidence.is_tight:
        logit = min(logit, evidence.same_logit - p.min_tight_logit) - p.missing_detail_penalty * evidence.lacks_detail
    return min(logit, p.clear_logit - 1)


def compute_clear_logit(coverage: float) -> float:
    return PARAMETERS.clear_logit + 20 * (coverage - 0.9)


def compute_score(logit: float) -> float:
    return 1 / (1 + math.exp(-max(logit, -100)))


def compute_tolerance(logit: float) -> float:
    """Return by how much the score of an equally good pose may be lower."""
    return compute_score(logit) - compute_score(logit - PARAMETERS.logit_tolerance)
