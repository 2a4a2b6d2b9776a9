"""From torch to the ONNX files that users run, each checked against torch before it is written."""

from __future__ import annotations

import copy
import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn

from showonce.errors import ShowOnceError
from showonce.geometry import Array
from showonce.nets.session import Session
from showonce.storage import write_atomically
from showonce.train.task import Task

_TOLERANCE = 1e-3
_HALF_PRECISION_TOLERANCE = 0.03  # of an output's largest value
_MIN_HALF_PRECISION_SIZE = 1024  # smaller tensors save too little


@dataclass(frozen=True)
class Graph:
    """A module to export, with a sample of its inputs. Their first axis is the batch."""

    name: str
    module: nn.Module
    inputs: Mapping[str, Array]
    outputs: Sequence[str]
    has_free_size: bool = False  # the input may have any height and width

    @torch.no_grad()
    def compute_outputs(self) -> list[Array]:
        outputs = self.module.eval()(*map(torch.from_numpy, self.inputs.values()))
        return [each.numpy() for each in ([outputs] if isinstance(outputs, torch.Tensor) else outputs)]


@runtime_checkable
class SplitTask(Protocol):
    """A task whose network runs as several graphs. They are written into a directory, with half-precision weights."""

    def list_graphs(self, network: nn.Module) -> Sequence[Graph]: ...


def export_onnx(task: Task, network: nn.Module, directory: Path, pairs: int) -> tuple[Path, float]:
    """Write `network`, and return its path and the largest difference between its outputs and torch's."""
    network = copy.deepcopy(network).cpu().eval()
    metadata = {name: str(value) for name, value in {"network": task.name, "pairs": pairs, **task.settings}.items()}
    if isinstance(task, SplitTask):
        (directory := directory / task.name).mkdir(exist_ok=True)
        return directory, max(_write_graph(graph, directory, metadata, True) for graph in task.list_graphs(network))
    inputs = dict(zip(task.inputs, task.batch(np.random.default_rng(0), 7, True), strict=False))
    error = _write_graph(Graph(task.name, network, inputs, task.outputs), directory, metadata, False)
    return directory / f"{task.name}.onnx", error


def _write_graph(graph: Graph, directory: Path, metadata: dict[str, str], is_half_precision: bool) -> float:
    """The graph is traced at another batch size than it is checked at."""
    path, file = directory / f"{graph.name}.onnx", io.BytesIO()
    axes = {name: {0: "batch"} for name, values in graph.inputs.items() if len(values) > 1}
    if graph.has_free_size:
        axes = {name: {0: "batch", 2: "height", 3: "width"} for name in axes}
    output_axes = {0: "batch", 1: "rows", 2: "columns"} if graph.has_free_size else {0: "batch"}
    # The tracing exporter is deprecated, but needs no further package and names each node after its layer.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        warnings.filterwarnings("ignore", "Constant folding|ONNX export mode")
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        torch.onnx.export(
            graph.module.eval(),
            tuple(torch.from_numpy(values[:2]) for values in graph.inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            dynamic_axes=axes | dict.fromkeys(graph.outputs, output_axes),
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_model_from_string(file.getvalue())
    onnx.helper.set_model_props(model, metadata)
    if is_half_precision:
        _store_half_precision(model.graph)
    data, errors = model.SerializeToString(), []
    actual_outputs = Session(data, threads=1, device="cpu").run(graph.inputs)
    for actual, expected in zip(actual_outputs, graph.compute_outputs(), strict=True):
        tolerance = _HALF_PRECISION_TOLERANCE * np.abs(expected).max() if is_half_precision else _TOLERANCE
        if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=_TOLERANCE, atol=tolerance):
            raise ShowOnceError(f"the exported network does not give torch's outputs, so {path} was not written")
        errors.append(float(np.abs(actual - expected).max()))
    write_atomically(path, data)
    return max(errors)


def _store_half_precision(graph: onnx.GraphProto) -> None:
    """Halve the file. ONNX Runtime folds the casts as it loads it, and computes in float32."""
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= _MIN_HALF_PRECISION_SIZE:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
