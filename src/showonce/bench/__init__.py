"""Timing the product on this computer, on freshly drawn scenes, beside OpenCV's own matchers."""
