"""Grippers: all tool geometry. `base` has the protocol, and `registry` the implementations by name."""
