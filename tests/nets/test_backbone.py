import os
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load

from showonce import ShowOnceError
from showonce.geometry import Pose
from showonce.nets import backbone_file, session
from showonce.nets.backbone import CHANNELS, STRIDE, Backbone, build_onnx_model, is_backbone_cached, load_backbone
from showonce.nets.views import ImageSampler, iter_tiles

IMAGE = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)


@pytest.fixture(scope="module")
def content():
    return backbone_file.load_weights()


@pytest.fixture
def hub(monkeypatch, tmp_path, content):
    """A stand-in for the hub, with an empty cache. It records each download."""
    cached, downloads = tmp_path / "cached.safetensors", []

    def download(repository, name, revision, force_download):
        if force_download or not cached.exists():
            downloads.append((repository, name, revision))
            cached.write_bytes(content)
        return str(cached)

    monkeypatch.delenv("SHOWONCE_MODELS", raising=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: cached.exists() and str(cached))
    return cached, downloads


def run_reference_mobilenet(weights, bgr):
    """The network as its paper gives it, with nothing folded."""

    def apply_layer(x, conv, norm, stride=1, clip=True):
        kernel = weights[f"{conv}.weight"].astype(float)
        side = kernel.shape[2]
        padded = np.pad(x, ((0, 0), (side // 2,) * 2, (side // 2,) * 2))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride]
        x = np.einsum("cyxij,cnij->cyx" if conv.endswith("dw") else "cyxij,ocij->oyx", windows, kernel)
        gain, bias, mean, variance = (
            weights[f"{norm}.{name}"][:, None, None] for name in ("weight", "bias", "running_mean", "running_var")
        )
        x = (x - mean) / np.sqrt(variance + 1e-5) * gain + bias
        return x.clip(0, 6) if clip else x

    x = ((bgr[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)
    x = apply_layer(apply_layer(x, "conv_stem", "bn1", 2), "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    stages = [x := apply_layer(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2", clip=False)]
    for stage, (blocks, stride) in enumerate([(2, 2), (3, 2), (4, 2), (3, 1)], 1):
        for block in range(blocks):
            name = f"blocks.{stage}.{block}"
            y = apply_layer(
                apply_layer(x, f"{name}.conv_pw", f"{name}.bn1"),
                f"{name}.conv_dw",
                f"{name}.bn2",
                1 if block else stride,
            )
            x = apply_layer(y, f"{name}.conv_pwl", f"{name}.bn3", clip=False) + (x if block else 0)
        stages.append(x)
    return stages


def test_graph_computes_mobilenet(content):
    outputs = load_backbone((1, 2, 3, 4, 5), threads=1)(IMAGE)
    for stage, (actual, expected) in enumerate(
        zip(outputs, run_reference_mobilenet(load(content), IMAGE), strict=True), 1
    ):
        assert actual.shape == (CHANNELS[stage], -(-45 // STRIDE[stage]), -(-70 // STRIDE[stage]))
        np.testing.assert_allclose(actual, expected, atol=1e-3 * expected.std())


def test_running_needs_no_torch_and_turns_telemetry_off():
    code = (
        "import os, sys; from showonce.nets.backbone import load_backbone; load_backbone((1,));"
        "print('torch' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == ["False", "1"]


def test_pinned_commit_is_downloaded_once(hub, content):
    assert not is_backbone_cached()
    assert backbone_file.load_weights() == backbone_file.load_weights() == content
    assert hub[1] == [("timm/mobilenetv2_100.ra_in1k", "model.safetensors", backbone_file.COMMIT)]
    assert is_backbone_cached()


def test_fetched_directory_serves_machine_with_no_network(hub, cli, tmp_path, monkeypatch):
    directory = tmp_path / "stick" / "Modelle für Zelle 3"
    assert cli("models", "fetch", "--to", directory)[:2] == (0, f"{directory / 'model.safetensors'}\n")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    monkeypatch.setenv("SHOWONCE_MODELS", str(directory))
    assert Backbone((2,), 1, "cpu")(IMAGE)[0].shape == (24, 12, 18)
    assert cli("models", "fetch")[0] == 0
    shutil.rmtree(directory)
    with pytest.raises(ShowOnceError, match=r"SHOWONCE_MODELS is set to .* no model\.safetensors"):
        backbone_file.load_weights()


@pytest.mark.parametrize("in_directory", [False, True])
def test_damaged_weights_are_rejected_and_fetch_replaces_them(hub, cli, content, tmp_path, monkeypatch, in_directory):
    if in_directory:
        monkeypatch.setenv("SHOWONCE_MODELS", str(tmp_path))
    (tmp_path / "model.safetensors" if in_directory else hub[0]).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(ShowOnceError, match=r"damaged.*showonce models fetch"):
        Backbone((2,), 1, "cpu")
    assert cli("models", "fetch")[0] == 0
    assert backbone_file.load_weights() == content


def test_failed_download_reports_offline_remedy(hub, cli, monkeypatch):
    def raise_connection_error(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_connection_error)
    code, _, message = cli("models", "fetch")
    assert code == 2
    assert "no route" in message
    assert "SHOWONCE_MODELS" in message


def test_missing_device_is_never_replaced_by_cpu(monkeypatch):
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(ShowOnceError, match=r"'tensorrt' is not available.*onnxruntime-gpu"):
        load_backbone(device="tensorrt")
    with pytest.raises(ShowOnceError, match="cpu, cuda, tensorrt"):
        load_backbone(device="gpu")
    monkeypatch.setenv("SHOWONCE_DEVICE", "CUDA")
    with pytest.raises(ShowOnceError, match="'cuda' is not available"):
        load_backbone()


def test_device_that_fails_to_start_is_reported(monkeypatch, content):
    real = session.onnxruntime.InferenceSession
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ShowOnceError, match="'cuda' did not start"):
        patch.setattr(session.onnxruntime, "InferenceSession", lambda model, *_, **__: real(model))
        session.Session(build_onnx_model(load(content), (1,)), device="cuda")


def test_invalid_model_file_is_reported(tmp_path):
    (path := tmp_path / "mine.onnx").write_text("not a network")
    with pytest.raises(ShowOnceError, match=r"mine\.onnx"):
        session.Session(path)


@pytest.mark.parametrize("shrink", [0.5, 1, 3, 7.3])
def test_view_keeps_positions_and_does_not_alias(shrink):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[None, :, None], (256, 256, 3)).copy()
    ramp[:, ::2, 1], ramp[:, 1::2, 1] = 0, 200
    view = ImageSampler(ramp).sample(Pose(40, 40, 0, shrink), 20, 4)
    np.testing.assert_allclose(view[0, :, 0], 40 + shrink * np.arange(20), atol=0.6)
    assert (np.ptp(view[..., 1]) < 5) == (shrink > 2)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (96, 97), (301, 194)])
def test_tiles_supply_each_cell_once(rows, columns):
    supplied = np.zeros((rows, columns), int)
    for row_span, column_span in iter_tiles(rows, columns, 8, 48):
        supplied[row_span.input_cells, column_span.input_cells][
            row_span.output_in_tile, column_span.output_in_tile
        ] += 1
        assert max(supplied[row_span.input_cells, column_span.input_cells].shape) <= 86
        assert row_span.input_cells.start % 2 == column_span.input_cells.start % 2 == 0
    assert (supplied == 1).all()
