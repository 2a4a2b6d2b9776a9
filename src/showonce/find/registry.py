"""The finding methods, and what each provides. `Part` and `Finder` validate the input and do the rest."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from showonce.errors import InputError
from showonce.find.candidate import SearchResult
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.match import PartGeometry
from showonce.find.part_definition import PartDefinition
from showonce.find.report import Report
from showonce.geometry import Array

METHODS = {
    "edges": "Rigid parts. Fastest and most precise.",
    "features": "Things whose look changes: household objects, soft or tall things, another viewpoint.",
    "ltm": "The grasping paper's pipeline, LTM then SRL, with no extra refinement.",
}


class Model(Protocol):
    @property
    def report(self) -> Report: ...


class Searcher(Protocol):
    def search(self, frame: Array, request: SearchRequest) -> SearchResult:
        """Propose and refine candidates. The verifier decides which of them are matches.

        `frame` is as `read_image` returns it and must not be written to. Several threads may call at once.
        """


class Method(Protocol):
    """The package `showonce.find.<method>` has these two functions."""

    def build_model(self, definition: PartDefinition) -> Model:
        """Raise InputError, with the reason, for a region that cannot be taught."""

    def build_searcher(self, parts: Sequence[tuple[Any, PartGeometry]], config: SearchConfig) -> Searcher:
        """`parts` pairs each model from `build_model` with the geometry that its candidates carry."""


def load_method(name: str) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {name!r}")
    return cast(Method, import_module(f"showonce.find.{name}"))
