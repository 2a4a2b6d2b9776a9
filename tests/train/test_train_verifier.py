"""The generated parts, their labels, and the command that trains the verifier on them."""

import json
import math
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from showonce.train.verifier.labels import label_views  # noqa: E402
from showonce.train.verifier.primitives import Operation, Primitive, pack_primitives, rasterize  # noqa: E402
from showonce.train.verifier.rendering import render_views  # noqa: E402
from showonce.train.verifier.sampling import INSTANCE, VARIANT, Sampler, make_grid, select_view  # noqa: E402
from showonce.train.verifier.scene import build_scene  # noqa: E402
from showonce.train.verifier.specimens import Specimens, sample_specimens  # noqa: E402
from showonce.train.verifier.teaching import make_taught_view  # noqa: E402

TEXTURES = [cv2.resize(np.random.default_rng(seed).integers(0, 256, (9, 9), np.uint8), (90, 90)) for seed in range(4)]


def test_primitives_cover_their_analytic_area():
    disc = Primitive(Operation.ADD, 0, 0, 30, 30, height=5, roundness=1)
    holes = Primitive(Operation.CUT, 18, 0, 4, 4, polar_count=4, omitted_index=1)
    x, y = make_grid(128, torch.device("cpu")).unbind(1)
    opacity, height = rasterize(torch.from_numpy(pack_primitives([disc, holes], 1.5))[None], x, y)[0, :2]
    assert opacity.sum().item() == pytest.approx(1.5**2 * (math.pi * 30**2 - 3 * 8**2), rel=0.01)
    assert height.max().item() == pytest.approx(7.5)


def render_labelled_views(specimens):
    specimens = Specimens(*map(torch.from_numpy, specimens))
    sampler = Sampler(len(specimens.seed), torch.Generator().manual_seed(0))
    scene = build_scene(specimens, sampler)
    views = render_views(scene, sampler)
    return label_views(scene, views, make_taught_view(specimens, scene, views, sampler), sampler)


def test_only_a_visible_change_is_labelled_a_variant():
    specimens = sample_specimens(np.random.default_rng(0), 8, TEXTURES)
    assert render_labelled_views(specimens).variant_differs.sum() >= 3
    unchanged = specimens._replace(
        primitives=specimens.primitives[:, [0, 0]], variant_flip=abs(specimens.variant_flip), decal=0 * specimens.decal
    )
    views = render_labelled_views(unchanged._replace(is_textured=np.zeros(8, bool)))
    assert not views.variant_differs.any()
    assert torch.equal(select_view(views.image, INSTANCE), select_view(views.image, VARIANT))


def test_the_command_writes_graphs_that_the_finder_runs(cli, tmp_path):
    (tmp_path / "images").mkdir()
    for index, texture in enumerate(TEXTURES):
        cv2.imwrite(str(tmp_path / "images" / f"{index}.png"), texture)
    options = "--pairs", 4, "--batch", 2, "--checks", 1, "--validation-pairs", 2, "--device", "cpu"
    assert cli("train", "verifier", tmp_path / "images", "--out", tmp_path / "run", *options)[0] == 0
    directory = tmp_path / "run" / "verifier"
    assert sum(file.stat().st_size for file in directory.glob("*.onnx")) < 5e6
    program = (
        "import showonce, showonce.demo as demo; image, region = demo.teach_picture('bracket');"
        "part = showonce.teach(image, region, mask=image[..., 0] >= 0);"
        "print([match.score for match in showonce.Finder(part, min_score=0).find(image[:, :400], 1)])"
    )
    scores = [
        json.loads(
            subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"SHOWONCE_VERIFIER": path})
        )
        for path in (str(directory), "")
    ]
    assert len(scores[0]) == len(scores[1]) == 1 and scores[0] != scores[1]
