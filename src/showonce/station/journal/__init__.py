"""The journal: every request's frame and result on disk, and their replay."""
