"""Training of the project's own networks. This is the only package that imports torch (the `train` extra)."""
