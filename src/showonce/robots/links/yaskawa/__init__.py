"""Yaskawa controllers, which are servers. Variables are read and written; no motion is ever commanded."""
