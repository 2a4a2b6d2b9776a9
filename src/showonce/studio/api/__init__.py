"""The routes, one file for each view of the page."""
