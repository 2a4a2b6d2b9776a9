"""Robot vision from one image: find parts and their grasps, and measure how a camera has moved."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from showonce.errors import DeadlineExceeded, InputError, NoMatch, ShowOnceError

if TYPE_CHECKING:
    from showonce.find.finder import Finder as Finder
    from showonce.find.match import Explanation as Explanation
    from showonce.find.match import Match as Match
    from showonce.find.part import Part as Part
    from showonce.find.part import teach as teach
    from showonce.geometry import Pose as Pose
    from showonce.grasp import Grasp as Grasp
    from showonce.motion.models.similarity import Optics as Optics
    from showonce.motion.reference import Reference as Reference
    from showonce.motion.result import Motion as Motion

# Loaded on first use, so that the command line starts without NumPy, OpenCV or Numba.
_EXPORTS = {
    "Explanation": "find.match",
    "Finder": "find.finder",
    "Grasp": "grasp",
    "Match": "find.match",
    "Motion": "motion.result",
    "Optics": "motion.models.similarity",
    "Part": "find.part",
    "Pose": "geometry",
    "Reference": "motion.reference",
    "teach": "find.part",
}
__all__ = ["DeadlineExceeded", "InputError", "NoMatch", "ShowOnceError"]
__all__ += _EXPORTS


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'showonce' has no attribute {name!r}")
    return getattr(import_module(f"showonce.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
