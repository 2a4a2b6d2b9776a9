"""The `showonce` command: which file serves which command, and how errors end a run."""

from __future__ import annotations

import atexit
import gc
import logging
import sys
from importlib import import_module

import typer

from showonce.errors import ShowOnceError

# Each is a module of this package with a function `command`, or a `typer.Typer` named `app` for a group.
COMMANDS = [
    "demo",
    "bench",
    "teach",
    "find",
    "inspect",
    "locate",
    "studio",
    "train",
    "evaluate",
    "models",
    "calibrate",
    "serve",
    "station",
    "replay",
    "sim",
]
_SHORT_COMMANDS = (["find"], ["teach"], ["inspect"], ["locate"])
ERROR_EXIT = 2


def build_app(names: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

    @app.callback()
    def showonce() -> None:
        """Show it a part once; it finds the part again and tells a robot where to grip."""

    for name in names:
        module = import_module(f"showonce.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, no_args_is_help=True)
        else:
            app.command(name)(module.command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run a command line and exit: 0 for success, 1 for nothing found, 2 for an error."""
    if arguments is None:
        arguments = sys.argv[1:]
        if arguments[:1] in _SHORT_COMMANDS:
            # Collecting the imported libraries' objects, at start and again at exit, would be a fifth of the run.
            gc.set_threshold(400_000)
            atexit.register(gc.freeze)
    logging.basicConfig(format="showonce: %(message)s")
    selected = [name for name in arguments[:1] if name in COMMANDS]
    try:
        build_app(selected or COMMANDS)(arguments, prog_name="showonce")
    except (ShowOnceError, OSError) as error:
        print(f"showonce: {error}", file=sys.stderr)
        sys.exit(ERROR_EXIT)
