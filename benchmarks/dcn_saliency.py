"""Where in the image each head of the comparison network is most sensitive.

python benchmarks/dcn_saliency.py FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from showonce.images import list_images, read_image, to_bgr8
from showonce.motion.dcn import DcnEstimator
from showonce.nets.dcn_coding import normalise_contrast
from showonce.nets.dcn_inside import HEADS, compute_saliency


def make_pair(photograph, size, rng):
    """A base, and the view from a camera that came 15% closer and moved a little."""
    base = cv2.resize(photograph, size, interpolation=cv2.INTER_CUBIC)
    offset = np.array(size) * (rng.uniform(-0.07, 0.07, 2) - 0.075)
    return base, cv2.warpAffine(base, np.c_[1.15 * np.eye(2), offset], size)


def report_saliency(photographs, rng):
    radius = np.hypot(*(np.indices((64, 64)) - 31.5))
    rows = []
    for base, image in (make_pair(photograph, (640, 480), rng) for photograph in photographs):
        views = [normalise_contrast(view) for view in DcnEstimator(base, (1.15, 1.15)).get_decisive_views(image)]
        down, across = (slope**2 for slope in np.gradient(views[1].mean(axis=2)))
        upright = cv2.blur(across, (12, 12)) / (cv2.blur(across + down, (12, 12)) + 1e-6)
        rows.append([[np.average(v, weights=heat[1]) for v in (radius, upright)] for heat in compute_saliency(*views)])
    for head, (distance_px, fraction) in zip(HEADS, np.mean(rows, axis=0), strict=True):
        print(f"{head}: saliency lies {distance_px:.1f} px from the centre, on edges that are {fraction:.0%} upright")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    photographs = [to_bgr8(read_image(path)) for path in list_images(Path(sys.argv[1]))[:40]]
    report_saliency(photographs, np.random.default_rng(0))
