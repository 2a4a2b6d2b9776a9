"""Dense sub-pixel alignment of two images by their grey levels."""
