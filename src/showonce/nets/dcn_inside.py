"""Introspection of the comparison network, as in the paper's section IV. It needs no torch."""

from __future__ import annotations

import itertools

import numpy as np
import onnx
from scipy.special import log_softmax

from showonce.geometry import Array
from showonce.nets.dcn import get_dcn_session, read_shipped_weights
from showonce.nets.dcn_coding import SIDE_PX
from showonce.nets.session import Session

HEADS = ("x", "y", "depth")
_PATCH_PX = 12
_PATCH_STEP_PX = 4


def compute_feature_maps(base: Array, inquiry: Array, weights: bytes | None = None) -> dict[str, Array]:
    """Return every layer's (channels, height, width) output for two normalised views, in order."""
    get_dcn_session(weights)  # refuses a file that is not such a network
    model = onnx.load_model_from_string(read_shipped_weights() if weights is None else weights)
    layers = _map_layer_outputs(model.graph)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=output) for output in layers.values())
    maps = Session(model.SerializeToString(), threads=1).run({"base": base[None], "inquiry": inquiry[None]})
    return {name: batch[0] for name, batch in zip(layers, maps, strict=True)}


def compute_saliency(base: Array, inquiry: Array, weights: bytes | None = None) -> Array:
    """Return the KL divergence of each head's output when a patch of a normalised view is zeroed.

    The shape is (head, view, 64, 64), with the base as view 0.
    """
    session = get_dcn_session(weights)

    def compute_log_probabilities(views: Array) -> Array:
        logits, _ = session.run({"base": views[0], "inquiry": views[1]})
        return np.asarray(log_softmax(logits, axis=-1))

    intact = np.stack([base, inquiry])[:, None]
    before = compute_log_probabilities(intact)
    # Patches overhang the border, so that every pixel is blanked equally often.
    starts = range(_PATCH_STEP_PX - _PATCH_PX, SIDE_PX, _PATCH_STEP_PX)
    spans = [slice(max(start, 0), start + _PATCH_PX) for start in starts]
    total = np.zeros((len(HEADS), 2, SIDE_PX, SIDE_PX))
    for view, rows in itertools.product(range(2), spans):
        blanked = np.repeat(intact, len(spans), axis=1)
        for n, columns in enumerate(spans):
            blanked[view, n, rows, columns] = 0
        divergences = (np.exp(before) * (before - compute_log_probabilities(blanked))).sum(axis=-1)
        for columns, divergence in zip(spans, divergences, strict=True):
            total[:, view, rows, columns] += divergence[:, None, None]
    return total / (_PATCH_PX // _PATCH_STEP_PX) ** 2


def _map_layer_outputs(graph: onnx.GraphProto) -> dict[str, str]:
    """Map each layer's name to its tensor. The exporter names a node by the modules that hold it."""

    def list_outputs(module: str, operator: str | None = None) -> list[str]:
        inside = (node for node in graph.node if node.name.startswith(f"/{module}/"))
        return [node.output[0] for node in inside if operator in (None, node.op_type)]

    layers: dict[str, str] = {}
    for branch in ("base", "inquiry"):
        layers |= {f"{branch}1": list_outputs(branch, "Relu")[0], f"{branch}2": list_outputs(branch)[-1]}
    layers |= {module: list_outputs(module)[-1] for module in ("correlation", "votes", "stem")}
    return layers | {f"trunk{n}": output for n, output in enumerate(list_outputs("trunk", "Relu"), 1)}
