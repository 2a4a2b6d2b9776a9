"""Perception: from a camera frame to detected parts in the robot's coordinates."""
