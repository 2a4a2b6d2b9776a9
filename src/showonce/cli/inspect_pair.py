"""`showonce inspect BASE IMAGE`: the comparison network's feature maps for two images."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

LayerOption = Annotated[
    list[str] | None,
    typer.Option(
        "--layer",
        help="For two images, a layer of the network to draw; repeat it for several. "
        "One of base1, base2, inquiry1, inquiry2, correlation, votes, stem, trunk1 to trunk16, all.",
    ),
]


def inspect_pair(
    base: Path, image: Path, output_path: Path, layers: Sequence[str] | None = None, weights: Path | None = None
) -> None:
    """Write each head's saliency and the layers' feature maps to the image `output_path`."""
    from showonce.images import read_image, write_drawing
    from showonce.motion.dcn import SCALE_RANGE, DcnEstimator
    from showonce.motion.dcn_drawing import DEFAULT_LAYERS, draw_comparison

    model = weights.read_bytes() if weights else None
    views = DcnEstimator(read_image(base), SCALE_RANGE, weights=model).get_decisive_views(read_image(image))
    write_drawing(output_path, draw_comparison(*views, layers or DEFAULT_LAYERS, model))
    print(f"saliency and feature maps: {output_path}")
