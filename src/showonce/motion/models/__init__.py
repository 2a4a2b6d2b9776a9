"""Geometric models that convert image motion to camera movement."""
