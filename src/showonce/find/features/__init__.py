"""`method="features"`: objects whose appearance changes, located by an ImageNet network's descriptor of each cell."""

from showonce.find.features.searcher import FeatureSearcher
from showonce.find.features.template import build_model

build_searcher = FeatureSearcher

__all__ = ["build_model", "build_searcher"]
