"""The library's exceptions. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class ShowOnceError(Exception):
    """The base class of the library's exceptions."""


class InputError(ShowOnceError, ValueError):
    """A value, image or file that cannot be used."""


class NoMatch(ShowOnceError):
    """The new image cannot be aligned with the base image."""


class DeadlineExceeded(ShowOnceError, TimeoutError):
    """The search ran out of time, so it is not known whether the part is there."""


class MissingExtraError(ShowOnceError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import inside the block to a MissingExtraError that gives the remedy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed; in showonce\'s source directory, run: pip install ".[{extra}]"'
        ) from error
    except ImportError as error:
        raise MissingExtraError(
            f"the {extra} extra cannot be loaded; a system library may be missing: {error}"
        ) from error
