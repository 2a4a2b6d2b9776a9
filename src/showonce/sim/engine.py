"""MuJoCo, imported so that it renders on a machine with no display."""

import os
import sys

from showonce.errors import require_extra

if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")

with require_extra("sim"):
    import mujoco

__all__ = ["mujoco"]
