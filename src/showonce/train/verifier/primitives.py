"""The primitives from which generated parts are built, and their rasterization into height maps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from showonce.geometry import Array

MAX_PRIMITIVES = 12
CANVAS_PX = 128


class Operation(IntEnum):
    NONE = 0
    ADD = 1
    CUT = 2  # a through hole
    RELIEF = 3  # adds `height`, which may be negative, to the existing surface
    MARK = 4  # changes the material only


class Primitive(NamedTuple):
    """A rounded box or regular polygon with repeats. Lengths share one unit; angles are radians."""

    operation: int
    x: float = 0.0
    y: float = 0.0
    half_length: float = 1.0
    half_width: float = 1.0
    height: float = 0.0
    bevel: float = 0.0  # the width of the edge's profile
    thickness: float = 0.0  # above 0, only a band this wide inside the outline is used
    pitch: float = 1.0  # of the linear repeats, or of the thread
    thread_depth: float = 0.0
    roundness: float = 0.0  # the corner radius divided by the smaller half side
    angle: float = 0.0
    taper: float = 0.0  # the relative change of half_width from the centre to the +x end
    side_count: int = 0  # above 2, a regular polygon with apothem half_length
    polar_count: int = 1
    linear_count: int = 1
    omitted_index: int = -1  # of the one repeat that is left out
    mirror_x: bool = False
    mirror_y: bool = False
    facet_blend: float = -1.0  # from 0 (round) to 1 (hexagonal), a shaft lying along x; -1 for a flat top
    material: int = 0


_LENGTH_FIELDS = slice(Primitive._fields.index("x"), Primitive._fields.index("thread_depth") + 1)


def measure_bounds(primitives: Sequence[Primitive]) -> tuple[float, float, float, float]:
    """Return (left, top, right, bottom) of the added primitives."""
    xs, ys = [], []
    for each in (primitive for primitive in primitives if primitive.operation == Operation.ADD):
        length = each.half_length + each.pitch * (each.linear_count - 1) / 2
        cos, sin = abs(math.cos(each.angle)), abs(math.sin(each.angle))
        reach_x, reach_y = length * cos + each.half_width * sin, length * sin + each.half_width * cos
        if each.side_count > 2 or (each.roundness == 1 and length == each.half_width):
            reach_x = reach_y = length
        x_range, y_range = [each.x - reach_x, each.x + reach_x], [each.y - reach_y, each.y + reach_y]
        if each.polar_count > 2:
            x_range = y_range = [-x_range[1], x_range[1]]
        xs += x_range + [-x for x in x_range if each.mirror_x or each.polar_count == 2]
        ys += y_range + [-y for y in y_range if each.mirror_y or each.polar_count == 2]
    return min(xs), min(ys), max(xs), max(ys)


def pack_primitives(primitives: Sequence[Primitive], zoom: float) -> Array:
    """Return a (MAX_PRIMITIVES, field) table with every length multiplied by `zoom`."""
    padding = [Primitive(Operation.NONE)] * (MAX_PRIMITIVES - len(primitives))
    table = np.array([*primitives[:MAX_PRIMITIVES], *padding], np.float32)
    table[:, _LENGTH_FIELDS] *= zoom
    return table


def rasterize(tables: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return (n, 4, h, w) maps of opacity, height and the weights of materials 1 and 2, at the points (x, y)."""
    maps = x.new_zeros(len(tables), 4, *x.shape[1:])
    apply = _get_apply_function(tables.is_cuda)
    for table in tables.permute(1, 2, 0).contiguous():
        maps = apply(maps, table[..., None, None], x, y)
    return maps


@cache
def _get_apply_function(is_cuda: bool) -> Any:
    """Fusing the hundred element-wise operations repays the compilation only on a GPU."""
    return torch.compile(_apply_primitive, dynamic=False) if is_cuda else _apply_primitive


def _apply_primitive(maps: Tensor, table: Tensor, x: Tensor, y: Tensor) -> Tensor:
    p = dict(zip(Primitive._fields, table.unbind(), strict=True))
    distance, across, thread = _compute_distance(p, x, y)
    opacity, height, first, second = maps.unbind(1)
    inside = (0.5 - distance).clamp(0, 1)
    bevel = p["bevel"].clamp(min=0.5)
    ramp = (-distance / bevel).clamp(0, 1)

    flat_top = p["height"] - torch.minimum(bevel, p["height"]) * (1 - ramp) ** 2 * 0.8
    section = torch.lerp((1 - across**2).sqrt(), ((1 - across) * 1.73).clamp(max=0.87), p["facet_blend"].clamp(min=0))
    shaft_top = p["height"] + (p["half_width"] + thread) * section - 0.6 * bevel * (1 - ramp) ** 2
    top = torch.where(p["facet_blend"] < 0, flat_top, shaft_top).clamp(min=0.3)

    added, cut = inside * (p["operation"] == Operation.ADD), inside * (p["operation"] == Operation.CUT)
    raised = added * ((top >= height - 0.05) | (opacity < 0.5))
    height = torch.lerp(height, top, raised)
    chamfer = (p["operation"] == Operation.CUT) * (p["bevel"] - distance).clamp(min=0)
    relief = (p["operation"] == Operation.RELIEF) * p["height"] * ramp
    opacity = torch.maximum(opacity, added) * (1 - cut)
    height = torch.maximum((height + relief - chamfer) * (1 - cut), 0.3 * opacity) * (opacity > 0)
    painted = raised + inside * (p["operation"] >= Operation.RELIEF) * (p["material"] > 0)
    first = torch.lerp(first, (p["material"] == 1).float().expand_as(first), painted)
    second = torch.lerp(second, (p["material"] == 2).float().expand_as(second), painted)
    return torch.stack([opacity, height, first, second], 1)


def _compute_distance(p: dict[str, Tensor], x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the signed distance, |y| / half_width in the primitive's frame, and the thread's displacement."""
    sector = math.tau / p["polar_count"]
    polar_index = (torch.atan2(y, x) / sector).round()
    x, y = _rotate(x, y, polar_index * sector)
    is_first_side = (y >= 0) | (p["mirror_y"] == 0)
    x, y = torch.where(p["mirror_x"] > 0, x.abs(), x), torch.where(p["mirror_y"] > 0, y.abs(), y)
    x, y = _rotate(x - p["x"], y - p["y"], p["angle"])
    middle = (p["linear_count"] - 1) / 2
    linear_index = torch.minimum((x / p["pitch"] + middle).round().clamp(min=0), 2 * middle)
    x = x - (linear_index - middle) * p["pitch"]
    index = torch.where(p["linear_count"] > 1, linear_index, polar_index.remainder(p["polar_count"]))

    thread = p["thread_depth"] * (torch.cos(math.tau * (x + 0.15 * y) / p["pitch"]) - 1) / 2
    half_width = (p["half_width"] * (1 + p["taper"] * (x / p["half_length"]).clamp(-1, 1)) + thread).clamp(min=0.3)
    radius = p["roundness"] * torch.minimum(p["half_length"], half_width)
    dx, dy = x.abs() - p["half_length"] + radius, y.abs() - half_width + radius
    box = torch.hypot(dx.clamp(min=0), dy.clamp(min=0)) + torch.maximum(dx, dy).clamp(max=0) - radius
    face = math.tau / p["side_count"].clamp(min=3)
    norm = torch.hypot(x, y)
    polygon = norm * torch.cos((torch.atan2(y, x) + face / 2).remainder(face) - face / 2) - p["half_length"]
    polygon = torch.maximum(polygon, norm - p["half_length"] / torch.cos(face / 2) * (1 - 0.04 * p["roundness"]))
    distance = torch.where(p["side_count"] > 2, polygon, box)
    distance = torch.where(p["thickness"] > 0, (distance + p["thickness"] / 2).abs() - p["thickness"] / 2, distance)
    distance = torch.where((index == p["omitted_index"]) & is_first_side, 1e3, distance)
    return distance, (y.abs() / half_width).clamp(max=1), thread


def _rotate(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return cos * x + sin * y, cos * y - sin * x
