"""How a camera has moved from a base image."""
