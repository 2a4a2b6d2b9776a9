"""The rule for where a command may write: never over an input, and never over a file of another kind."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from showonce.errors import InputError


class OutputKind(NamedTuple):
    """A kind of output file."""

    name: str
    suffixes: Collection[str] = ()  # empty: any
    is_replaceable: Callable[[Path], bool] | None = None  # whether an existing file is of this kind; None: always


def check_output_path(path: Path, inputs: Iterable[Path] = (), kind: OutputKind | None = None) -> None:
    """Raise InputError if `path` is one of `inputs` or a file in one of them, or cannot hold a file of `kind`."""
    for source in inputs if path.exists() else ():
        if source.exists() and (path.samefile(source) or (path.is_file() and path.parent.samefile(source))):
            raise InputError(f"{path} is one of the inputs; choose another path for the output")
    if kind is None:
        return
    if kind.suffixes and path.suffix.lower() not in kind.suffixes:
        suffixes = ", ".join(kind.suffixes)
        raise InputError(f"{path}: cannot save a {kind.name} as {path.suffix!r}; end its name in one of {suffixes}")
    if not path.resolve().parent.is_dir():
        raise InputError(f"{path}: cannot save: there is no directory {path.parent}")
    if kind.is_replaceable and path.exists() and not kind.is_replaceable(path):
        raise InputError(f"{path} exists and is not a {kind.name} that showonce wrote; choose another name")
