"""Camera SDKs broadcast to discover devices, so their checks run in a network namespace with nothing but loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run_isolated(require_program, require_success):
    def run(name, module=None):
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        script = '"$0" link set lo up && exec "$@"'
        namespace = [require_program("unshare"), "--net", *as_root, "sh", "-c", script, require_program("ip")]
        require_success([*namespace, "true"], "needs permission to create a network namespace")
        if module:
            # An installed SDK can still fail to load: pyrealsense2 needs the system's libusb.
            require_success([*namespace, sys.executable, "-c", f"import {module}"], f"cannot load {module}")
        checks = Path(__file__).parent / "isolated" / f"check_{name}.py"
        command = [*namespace, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", checks]
        completed = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert completed.returncode == 0 and "skipped" not in completed.stdout, completed.stdout + completed.stderr

    return run


@pytest.mark.field_report(29)
def test_basler_emulator(run_isolated):
    run_isolated("basler", "pypylon.pylon")


def test_genicam_simulated_producer(run_isolated):
    run_isolated("genicam", "harvesters.core")


def test_realsense_software_device(run_isolated):
    run_isolated("realsense", "pyrealsense2")


@pytest.mark.field_report(29)
def test_rtsp_stream(run_isolated, require_program):
    require_program("mediamtx"), require_program("ffmpeg")
    run_isolated("rtsp")
