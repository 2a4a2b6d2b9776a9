"""The one place where ONNX Runtime is imported and configured."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from showonce.errors import ShowOnceError

# ONNX Runtime reports usage by default, and reads this switch as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()

DEVICE_VARIABLE = "SHOWONCE_DEVICE"
# The first provider must be there; those after it run the operators that it lacks.
PROVIDERS = {
    "cpu": ("CPUExecutionProvider",),
    "cuda": ("CUDAExecutionProvider", "CPUExecutionProvider"),
    "tensorrt": ("TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"),
}


def resolve_device(device: str | None = None) -> str:
    """Return `device`, else the SHOWONCE_DEVICE setting, else "cpu"; refuse one that is not installed."""
    name = (device or os.environ.get(DEVICE_VARIABLE) or "cpu").strip().lower()
    if name not in PROVIDERS:
        raise ShowOnceError(f"There is no device called {name!r}. Choose one of: {', '.join(PROVIDERS)}.")
    if PROVIDERS[name][0] not in onnxruntime.get_available_providers():
        raise ShowOnceError(
            f"The device {name!r} is not available: this ONNX Runtime has no {PROVIDERS[name][0]}. "
            "Replace the onnxruntime package with onnxruntime-gpu (on a Jetson, NVIDIA's build of it), "
            "or use the device 'cpu'."
        )
    return name


class Session:
    """An ONNX model ready to run. Several threads may call `run` at once.

    `model` is a file or its bytes. `threads=None` lets ONNX Runtime use every core.
    """

    def __init__(self, model: bytes | Path, *, threads: int | None = None, device: str | None = None) -> None:
        self.device = resolve_device(device)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.inter_op_num_threads = 1
        options.log_severity_level = 3
        # A plan is kept for every input shape, and our shapes follow the part and the frame.
        options.enable_mem_pattern = False
        # Spinning workers would hold the cores that the rest of the search needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        providers = PROVIDERS[self.device]
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
        except Exception as error:  # its errors share no narrower base
            name = model if isinstance(model, Path) else "the network"
            raise ShowOnceError(f"ONNX Runtime cannot load {name} on the device {self.device!r}: {error}") from error
        # With a driver or library missing, ONNX Runtime only logs it and carries on with the CPU.
        if providers[0] not in self._session.get_providers():
            raise ShowOnceError(
                f"The device {self.device!r} did not start. Check that the NVIDIA driver and the CUDA, cuDNN and "
                "TensorRT libraries match this ONNX Runtime, or use the device 'cpu'."
            )

    @property
    def inputs(self) -> dict[str, list[int | str | None]]:
        """Each input's shape; a free dimension is a name or None."""
        return {value.name: value.shape for value in self._session.get_inputs()}

    @property
    def outputs(self) -> list[str]:
        """The outputs' names, in the order in which `run` returns them."""
        return [value.name for value in self._session.get_outputs()]

    @property
    def metadata(self) -> dict[str, str]:
        """The model's own `metadata_props`."""
        return dict(self._session.get_modelmeta().custom_metadata_map)

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """Compute every output."""
        return list(self._session.run(None, dict(inputs)))
