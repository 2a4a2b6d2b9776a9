"""ImageNet MobileNet-v2 as a feature extractor, converted from safetensors to ONNX without torch."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load as parse_safetensors

from showonce.nets import backbone_file
from showonce.nets.session import Session, resolve_device

# By stage, counted from 1. Cell (row, column) of a stage's map is centred on pixel (row, column) * stride.
CHANNELS = {1: 16, 2: 24, 3: 32, 4: 64, 5: 96}
STRIDE = {1: 2, 2: 4, 3: 8, 4: 16, 5: 16}

_BLOCKS = {1: 1, 2: 2, 3: 3, 4: 4, 5: 3}
_MEAN_BGR = 255 * np.array([0.406, 0.456, 0.485])
_DEVIATION_BGR = 255 * np.array([0.225, 0.224, 0.229])
_BATCH_NORM_EPSILON = 1e-5


class Backbone:
    """The outputs of chosen stages. Get one from `load_backbone`; several threads may call it at once."""

    def __init__(self, stages: tuple[int, ...], threads: int | None, device: str) -> None:
        self.stages = stages
        model = build_onnx_model(parse_safetensors(backbone_file.load_weights()), stages)
        self._session = Session(model, threads=threads, device=device)

    def __call__(self, bgr: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """One map for each stage, (channels, ceil(H / stride), ceil(W / stride)), from an (H, W, 3) image.

        A batch (N, H, W, 3) gives maps with the same leading N.
        """
        if bgr.ndim == 3:
            return [batch[0] for batch in self(bgr[None])]
        return self._session.run({"bgr": np.ascontiguousarray(bgr)})


_shared_backbone = lru_cache(maxsize=8)(Backbone)


def load_backbone(stages: tuple[int, ...] = (4,), *, threads: int | None = None, device: str | None = None) -> Backbone:
    """Return a backbone shared by all callers with the same arguments. Downloads the weights on first use."""
    return _shared_backbone(stages, threads, resolve_device(device))


def is_backbone_cached() -> bool:
    """Return whether `load_backbone` needs no download."""
    return backbone_file.get_local_path() is not None


def build_onnx_model(weights: dict[str, NDArray[np.float32]], stages: tuple[int, ...]) -> bytes:
    """The network up to the last of `stages`, from timm's tensors, with batch norm folded into the convolutions."""
    graph = _Graph(weights)
    planes = graph.add_node("Cast", graph.add_node("Transpose", "bgr", perm=(0, 3, 1, 2)), to=TensorProto.FLOAT)
    centred = graph.add_node("Sub", planes, graph.add_constant(_MEAN_BGR[:, None, None]))
    graph.weights["conv_stem.weight"] = weights["conv_stem.weight"][:, ::-1] / _DEVIATION_BGR[:, None, None]
    x = graph.add_convolution(centred, "conv_stem", "bn1", stride=2)
    x = graph.add_convolution(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    outputs = {1: graph.add_convolution(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2", clip=False)}
    for stage in range(2, max(stages) + 1):
        x = graph.add_inverted_residual(outputs[stage - 1], f"blocks.{stage - 1}.0", STRIDE[stage] // STRIDE[stage - 1])
        for block in range(1, _BLOCKS[stage]):
            x = graph.add_node("Add", x, graph.add_inverted_residual(x, f"blocks.{stage - 1}.{block}", 1))
        outputs[stage] = x
    proto = helper.make_graph(
        graph.nodes,
        "mobilenet_v2",
        [helper.make_tensor_value_info("bgr", TensorProto.UINT8, ["n", "height", "width", 3])],
        [helper.make_tensor_value_info(outputs[s], TensorProto.FLOAT, ["n", CHANNELS[s], None, None]) for s in stages],
        graph.constants,
    )
    return bytes(
        helper.make_model(proto, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    )


class _Graph:
    """Collects nodes; each method returns the name of the value that it made."""

    def __init__(self, weights: dict[str, NDArray[np.float32]]) -> None:
        self.weights: dict[str, NDArray[np.floating]] = dict(weights)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_constant(self, value: NDArray[np.floating] | float) -> str:
        self.constants.append(numpy_helper.from_array(np.array(value, np.float32), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add_node(self, operator: str, *inputs: str, **attributes: int | tuple[int, ...]) -> str:
        name = f"value{len(self.nodes)}"
        node = helper.make_node(operator, inputs, [name])
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return name

    def add_convolution(self, x: str, conv: str, norm: str, *, stride: int = 1, clip: bool = True) -> str:
        kernel = self.weights[f"{conv}.weight"]
        gain = self.weights[f"{norm}.weight"] / np.sqrt(self.weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        bias = self.weights[f"{norm}.bias"] - gain * self.weights[f"{norm}.running_mean"]
        x = self.add_node(
            "Conv",
            x,
            self.add_constant(kernel * gain[:, None, None, None]),
            self.add_constant(bias),
            strides=(stride, stride),
            pads=(kernel.shape[2] // 2,) * 4,
            group=len(kernel) if conv.endswith("_dw") else 1,
        )
        return self.add_node("Clip", x, self.add_constant(0.0), self.add_constant(6.0)) if clip else x

    def add_inverted_residual(self, x: str, block: str, stride: int) -> str:
        x = self.add_convolution(x, f"{block}.conv_pw", f"{block}.bn1")
        x = self.add_convolution(x, f"{block}.conv_dw", f"{block}.bn2", stride=stride)
        return self.add_convolution(x, f"{block}.conv_pwl", f"{block}.bn3", clip=False)
