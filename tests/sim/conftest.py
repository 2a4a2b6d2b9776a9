import os
from importlib.util import find_spec

# Users may lack the `sim` extra; CI must never skip silently.
collect_ignore_glob = [] if find_spec("mujoco") or os.environ.get("CI") else ["test_*"]
