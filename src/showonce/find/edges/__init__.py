"""`method="edges"`: rigid parts, located by their edges and verified by networks where the edges leave doubt."""

from showonce.find.edges.model import build_model
from showonce.find.edges.searcher import RigidSearcher

build_searcher = RigidSearcher

__all__ = ["build_model", "build_searcher"]
