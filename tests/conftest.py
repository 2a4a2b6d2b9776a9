import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from showonce.cli.app import main


def _skip_or_fail(reason):
    """Users may lack what CI installs, so they get a skip; CI must never skip silently."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        _skip_or_fail("needs the evaluation images in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def require_program():
    """require_program("mbpoll") gives that program's path."""
    return lambda program: shutil.which(program) or _skip_or_fail(f"needs {program} on the PATH")


@pytest.fixture(scope="session")
def require_success():
    """require_success(command, reason) skips the test unless the command exits with 0 on this machine."""

    def run(command, reason):
        completed = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if completed.returncode:
            last_line = completed.stderr.strip().rpartition("\n")[2]
            _skip_or_fail(f"{reason}: {last_line}")

    return run


@pytest.fixture(scope="session")
def opengl(require_success):
    """Skip the test unless MuJoCo can render, which needs the system's OpenGL libraries."""
    script = "from showonce.sim.engine import mujoco as m; m.Renderer(m.MjModel.from_xml_string('<mujoco/>')).close()"
    require_success([sys.executable, "-c", script], "MuJoCo cannot render")


@pytest.fixture
def cli(capsys):
    """cli("find", ...) runs a command in this process and gives (exit code, stdout, stderr)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as raised:
            main([str(argument) for argument in arguments])
        return (raised.value.code, *capsys.readouterr())

    return run
