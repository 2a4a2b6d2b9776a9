"""Scoring methods on labelled images."""
