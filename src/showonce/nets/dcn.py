"""The trained comparison network, run with ONNX Runtime."""

from __future__ import annotations

from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.nets.dcn_coding import decode_logits
from showonce.nets.session import Session, resolve_device


class Predictions(NamedTuple):
    """For N pairs: (N, 3) moves, their (N, 3) standard deviations, and (N,) log odds that the scene is the same."""

    moves: Array
    sigmas: Array
    same_scene: Array


def read_shipped_weights() -> bytes:
    return (files("showonce.nets") / "weights" / "dcn.onnx").read_bytes()


class ComparisonNet:
    """`weights` is the content of a file from `showonce train dcn`; None is the one in the package."""

    def __init__(self, weights: bytes | None = None, threads: int | None = None, device: str | None = None) -> None:
        self._session = get_dcn_session(weights, threads, device)

    def compare(self, base: Array, inquiry: Array) -> Predictions:
        """Predict the moves between two (N, 64, 64, 3) batches from `normalise_contrast`."""
        logits, same_scene = self._session.run({"base": base, "inquiry": inquiry})
        return Predictions(*decode_logits(logits), same_scene)


def get_dcn_session(weights: bytes | None, threads: int | None = None, device: str | None = None) -> Session:
    """Return the session that all callers with the same weights and settings share."""
    return _load_session(weights, threads, resolve_device(device))


@lru_cache(maxsize=4)
def _load_session(weights: bytes | None, threads: int | None, device: str) -> Session:
    session = Session(read_shipped_weights() if weights is None else weights, threads=threads, device=device)
    if session.metadata.get("network") != "dcn":
        raise InputError("these weights are not a comparison network's; use the dcn.onnx from `showonce train dcn`")
    return session
