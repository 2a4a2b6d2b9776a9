"""The candidates of one search so far, and which objects they have settled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from showonce.find.candidate import Candidate, Defect
from showonce.find.config import SearchConfig
from showonce.find.edges.model import RigidModel
from showonce.find.footprint import Affine
from showonce.find.match import PartGeometry, RejectionCode
from showonce.find.verification.colour import has_colour
from showonce.find.verification.scoring import PARAMETERS, compute_score
from showonce.find.verification.suppression import find_overlaps
from showonce.find.verification.verifier import verify_candidates
from showonce.geometry import Array

_SETTLED_SCORE = compute_score(1.0)  # an object with such a candidate is not searched for again
_CLEAR_SCORE = compute_score(PARAMETERS.clear_logit)  # nor does another part compete for it
_EXPLAINED_OVERLAP = 0.6
_COLOUR_DEFECT = Defect(
    RejectionCode.COLOUR, "its colours are not the taught ones; if it is a good part, add it as an example"
)


class CandidatePool:
    def __init__(self, frame: Array, config: SearchConfig) -> None:
        self._frame, self._config = frame, config
        self.candidates: list[Candidate] = []
        self._settled: list[Candidate] = []

    def add_candidates(self, model: RigidModel, candidates: list[Candidate]) -> None:
        """Check the candidates' colours, and keep them."""
        self.candidates += candidates
        passing = [each for each in candidates if each.score >= each.min_score]
        if passing and model.colour and has_colour(self._frame):
            matrices = np.array([each.matrix for each in passing]).reshape(-1, 2, 3)
            for candidate, differs in zip(passing, model.colour.find_mismatches(self._frame, matrices), strict=True):
                candidate.defect = _COLOUR_DEFECT if differs else candidate.defect
        self._settled += [each for each in passing if each.score > _SETTLED_SCORE]

    def has_matches(self, count: int | None) -> bool:
        """Whether at least `count` settled candidates would pass the verifier."""
        if count is None or len(self._settled) < count:
            return False
        decisions = verify_candidates(self.candidates, self._config)
        return sum(not each.defect and each.candidate.score > _SETTLED_SCORE for each in decisions) >= count

    def _list_settled(self, geometry: PartGeometry) -> list[Candidate]:
        """Return the candidates with which this part need not compete. A larger part could contain another."""
        return [
            each
            for each in self._settled
            if each.geometry is geometry
            or (each.score > _CLEAR_SCORE and not each.defect and each.geometry.radius > 0.9 * geometry.radius)
        ]

    def list_explained_outlines(self, geometry: PartGeometry) -> list[Array]:
        """Return the outlines inside which this part need not be searched for."""
        settled = self._list_settled(geometry) if self._config.max_overlap <= _EXPLAINED_OVERLAP else []
        return [each.pose.apply(each.geometry.outline) for each in settled if not each.is_mirrored]

    def find_unexplained(self, geometry: PartGeometry, matrices: Sequence[Affine] | Array) -> list[int]:
        """Return the indices of the part's placements that do not lie on a settled candidate."""
        settled, count = self._list_settled(geometry), len(matrices)
        if not (settled and count):
            return list(range(count))
        overlaps = find_overlaps(
            [geometry] * count + [each.geometry for each in settled],
            np.vstack([np.reshape(matrices, (-1, 6)), [each.matrix for each in settled]]),
            first_row=count,
        )
        limit = max(_EXPLAINED_OVERLAP, self._config.max_overlap)
        return [index for index in range(count) if all(each.fraction <= limit for each in overlaps[index])]
