"""Sub-pixel alignment of taught edge points with the edges of a frame."""
