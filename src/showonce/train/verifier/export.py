"""The verifier's networks as the seven ONNX graphs that `nets/verifier.py` runs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from torch import Tensor, nn

from showonce.nets import verifier_geometry as geometry
from showonce.train.export import Graph
from showonce.train.verifier.networks import VerifierNetworks

_TEMPLATE_NAMES = ("taught", "slopes", "bias")


class _Entry(nn.Module):
    """A function of some networks, as the module that the exporter needs."""

    def __init__(self, networks: nn.Module, function: Callable[..., Tensor | tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.networks, self._function = networks, function

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self._function(*inputs)


def list_graphs(networks: VerifierNetworks) -> list[Graph]:
    rng, locator = np.random.default_rng(0), networks.locator

    def make_inputs(side_px: int, *names: str) -> dict[str, np.ndarray]:
        return {name: rng.random((3, 1, side_px, side_px), np.float32) for name in names}

    def encode_kernels(image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        kernel, bias = locator.encode_template(image, mask)
        return kernel.permute(0, 2, 3, 1), bias

    kernel_px = geometry.LOCATOR_KERNEL_CELLS * geometry.LOCATOR_STRIDE
    features = _Entry(locator, lambda image: locator(image).permute(0, 2, 3, 1))
    graphs = [
        Graph("segmenter", networks.segmenter, make_inputs(geometry.SEGMENTER_PX, "image", "mask"), ("logits",)),
        Graph("locator", features, make_inputs(kernel_px, "image"), ("features",), has_free_size=True),
        Graph(
            "locator_template",
            _Entry(locator, encode_kernels),
            make_inputs(kernel_px, "image", "mask"),
            ("kernel", "bias"),
        ),
    ]
    for name, side_px in (("aligner", geometry.ALIGNER_PX), ("classifier", geometry.CLASSIFIER_PX)):
        comparator = getattr(networks, name)
        encoder = Graph(
            f"{name}_template",
            _Entry(comparator, comparator.encode_template),
            make_inputs(side_px, "image", "mask"),
            _TEMPLATE_NAMES,
        )
        template = {key: values[:1] for key, values in zip(_TEMPLATE_NAMES, encoder.compute_outputs(), strict=True)}
        graphs += [encoder, Graph(name, comparator, make_inputs(side_px, "image") | template, ("values", "maps"))]
    return graphs
