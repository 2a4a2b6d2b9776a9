"""The edge points of a teach image at one pyramid level."""

from __future__ import annotations

import cv2
import numpy as np

from showonce.align.edges.probe import MAX_POINTS, SIGMA, probe_edges
from showonce.align.edges.solver import (
    IMPORTANCE,
    NORMAL_X,
    NORMAL_Y,
    POINT_ROWS,
    SHARPNESS,
    STRENGTH,
    WORKSPACE_DTYPE,
    X,
    Y,
)
from showonce.align.pyramid import Pyramid
from showonce.geometry import Array
from showonce.kernels import kernel

_MIN_GRADIENT_TO_NOISE = 6.0
_MIN_GRADIENT_FRACTION = 0.07
_MAX_PIXEL_COUNT = 6000


def compute_gradients(image: Array) -> tuple[Array, Array]:
    smooth = cv2.GaussianBlur(image.astype(np.float32), (5, 5), 0.8 * SIGMA, borderType=cv2.BORDER_REPLICATE)
    return (
        cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8, borderType=cv2.BORDER_REPLICATE),
        cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8, borderType=cv2.BORDER_REPLICATE),
    )


def trace_edges(dx: Array, dy: Array, allowed: Array, noise: float) -> tuple[Array, float]:
    """One-pixel-wide edges, as 0 or 1, and the gradient below which there is none."""
    size = cv2.magnitude(dx, dy)
    inside = size[allowed]
    # Any outline is at least the root of the area long, so that many pixels are strong, however large the region.
    strongest = (
        float(np.quantile(inside[:: len(inside) // 50_000 + 1], 1 - len(inside) ** -0.5)) if len(inside) else 0.0
    )
    floor = max(_MIN_GRADIENT_TO_NOISE * noise, _MIN_GRADIENT_FRACTION * strongest)
    gain = 30_000 / max(float(size.max()), 2 * floor)  # Canny takes 16-bit derivatives
    edges = cv2.Canny(
        (dx * gain).astype(np.int16), (dy * gain).astype(np.int16), floor * gain, 1.4 * floor * gain, L2gradient=True
    )
    return edges & allowed, floor


def extract_edge_points(pyramid: Pyramid, level: int, edges: Array, dx: Array, dy: Array) -> tuple[Array, float]:
    """Edge pixels moved onto their edges by the probe that will look for them, which cancels that probe's bias.

    Positions are in level-0 pixels. Also returns the edges' length in level pixels.
    """
    pixels = np.flatnonzero(edges)
    chosen = pixels[np.random.default_rng(0).permutation(len(pixels))[:_MAX_PIXEL_COUNT]]
    points = np.zeros((POINT_ROWS, len(chosen)), np.float32)
    points[Y], points[X] = np.divmod(chosen, edges.shape[1])
    points[NORMAL_X], points[NORMAL_Y] = dx.ravel()[chosen], dy.ravel()[chosen]
    _snap_to_edges(*pyramid.buffers, level, points, np.empty(1, WORKSPACE_DTYPE))
    points = points[:, points[STRENGTH] > 0]
    points[[X, Y]] *= 1 << level
    if points.size:
        points[IMPORTANCE] = np.sqrt(np.minimum(points[STRENGTH] / np.quantile(points[STRENGTH], 0.8), 1))
    return points, len(pixels) * points.shape[1] / max(len(chosen), 1)


@kernel
def _snap_to_edges(base: Array, coarse: Array, layout: Array, level: int, points: Array, workspace: Array) -> None:
    """Strength stays 0 for a point that does not converge on a clear edge."""
    probes = workspace[0]
    for first in range(0, points.shape[1], MAX_POINTS):
        count = min(MAX_POINTS, points.shape[1] - first)
        for i in range(count):
            probes.x[i], probes.y[i], probes.offset[i] = points[X, first + i], points[Y, first + i], 0
            probes.gradient_x[i], probes.gradient_y[i] = points[NORMAL_X, first + i], points[NORMAL_Y, first + i]
            probes.normal_x[i] = probes.normal_y[i] = 0
        for _ in range(4):
            for i in range(count):
                step = min(max(probes.offset[i], -0.6), 0.6)
                probes.x[i] += step * probes.normal_x[i]
                probes.y[i] += step * probes.normal_y[i]
                size = max(np.hypot(probes.gradient_x[i], probes.gradient_y[i]), 1e-6)
                probes.normal_x[i], probes.normal_y[i] = probes.gradient_x[i] / size, probes.gradient_y[i] / size
            probe_edges((base, coarse, layout[0]), level, probes, count)
        for i in range(count):
            at, offset = first + i, probes.offset[i]
            points[X, at], points[Y, at] = (
                probes.x[i] + offset * probes.normal_x[i],
                probes.y[i] + offset * probes.normal_y[i],
            )
            points[NORMAL_X, at], points[NORMAL_Y, at] = probes.normal_x[i], probes.normal_y[i]
            points[STRENGTH, at] = probes.strength[i] if abs(offset) < 0.02 and probes.sharpness[i] > 0.06 else 0
            points[SHARPNESS, at] = probes.sharpness[i]


def order_by_spread(points: Array, radius: float, max_count: int) -> Array:
    """The points in an order in which any leading run is spread over the part and over the directions."""
    features = points[:4] * np.array([[1], [1], [radius / 4], [radius / 4]], np.float32)
    return points[
        :,
        _order_farthest_first(np.ascontiguousarray(features), points[IMPORTANCE] ** 2, min(max_count, points.shape[1])),
    ]


@kernel
def _order_farthest_first(features: Array, weights: Array, count: int) -> Array:
    """Each next point is the one whose weighted squared distance from all the earlier ones is greatest."""
    order = np.empty(count, np.int64)
    distances = np.empty(len(weights), np.float32)
    for i in range(len(weights)):
        distances[i] = weights[i] * np.float32(1e30)
    ranks = distances.view(np.int32)  # positive floats order as their bits do, and an integer maximum vectorises
    for k in range(count):
        largest, chosen = np.int32(ranks[0]), 0
        for i in range(len(ranks)):
            largest = max(largest, ranks[i])
        while ranks[chosen] != largest:
            chosen += 1
        order[k] = chosen
        a, b, c, d = features[0, chosen], features[1, chosen], features[2, chosen], features[3, chosen]
        for i in range(len(distances)):
            da, db, dc, dd = features[0, i] - a, features[1, i] - b, features[2, i] - c, features[3, i] - d
            distance = (da * da + db * db + dc * dc + dd * dd) * weights[i]
            distances[i] = distance if distance < distances[i] else distances[i]
        distances[chosen] = -1
    return order


@kernel
def discount_straight_runs(points: Array, spacing: float, tolerance: float, full_length: float) -> None:
    """Weight a long straight edge by the square root of its length, since any straight edge in a frame matches it."""
    x, y, nx, ny = points[X], points[Y], points[NORMAL_X], points[NORMAL_Y]
    for i in range(len(x)):
        collinear_count = np.int32(0)
        for j in range(len(x)):
            offset = (x[j] - x[i]) * (nx[i] + nx[j]) + (y[j] - y[i]) * (ny[i] + ny[j])
            parallel = nx[i] * nx[j] + ny[i] * ny[j] > np.float32(0.99)
            collinear_count += np.int32(parallel & (abs(offset) < np.float32(2 * tolerance)))
        points[IMPORTANCE, i] *= np.sqrt(min(full_length / (max(float(collinear_count), 1.0) * spacing), 1.0))
