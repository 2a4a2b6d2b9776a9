"""Pyramids, sub-pixel refinement and uncertainty, shared by finding parts and measuring motion."""
