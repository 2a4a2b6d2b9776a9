"""Typed records for kernels. One class declares a record's fields for both mypy and NumPy."""

from __future__ import annotations

from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np

from showonce.geometry import Array


class Record:
    """Never instantiated: a kernel receives an element of an array of `make_dtype(cls)`.

    A field is a float, an int, a bool, another record, or `Annotated[Array, element type, shape]`.
    """


def make_dtype(record: type[Record]) -> np.dtype[Any]:
    fields = []
    for name, hint in get_type_hints(record, include_extras=True).items():
        if get_origin(hint) is Annotated:
            fields.append((name, *get_args(hint)[1:]))
        else:
            fields.append((name, make_dtype(hint) if issubclass(hint, Record) else hint))
    return np.dtype(fields, align=True)


def concatenate_records(arrays: list[Array]) -> Array:
    """Concatenate contiguous arrays of one record type as bytes, which is ten times faster than field by field."""
    joined: Array = np.concatenate([array.view(np.uint8) for array in arrays])
    return joined.view(arrays[0].dtype)
