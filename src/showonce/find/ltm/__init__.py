"""The grasping paper's method: learning-based template matching (LTM), then self-rotation learning (SRL)."""

from showonce.find.ltm.searcher import LtmSearcher
from showonce.find.ltm.template import build_model

build_searcher = LtmSearcher

__all__ = ["build_model", "build_searcher"]
