"""Random parts in families. A part is about two units long and lies along x."""

from __future__ import annotations

import math
from collections.abc import Callable
from random import Random
from typing import Any

from showonce.train.verifier.primitives import Operation, Primitive, measure_bounds

ADD, CUT, RELIEF, MARK = Operation.ADD, Operation.CUT, Operation.RELIEF, Operation.MARK
Family = Callable[[Random], list[Primitive]]


def make_disc(operation: int, radius: float, x: float = 0.0, y: float = 0.0, **fields: Any) -> Primitive:
    return Primitive(operation, x, y, radius, radius, roundness=1.0, **fields)


def sample_log(rng: Random, low: float, high: float) -> float:
    """Return a log-uniform sample."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _sample_surface(rng: Random, depth: float) -> dict[str, Any]:
    """Return the fields of a recess, a boss or a patch of another material."""
    operation = rng.choice([RELIEF, RELIEF, MARK])
    return {
        "operation": operation,
        "height": rng.choice([-1, -1, 1]) * depth * rng.uniform(0.15, 0.8),
        "bevel": sample_log(rng, 0.02, 0.15),
        "material": rng.randint(1, 2) if operation == MARK or rng.random() < 0.15 else 0,
    }


def sample_feature(rng: Random, body: Primitive, operation: int | None = None) -> Primitive:
    """Return a hole, slot, notch, tab, boss or mark on `body`."""
    size = math.sqrt(body.half_length * body.half_width)
    radius = min(rng.uniform(0.1, 0.35) * size, 0.7 * min(body.half_length, body.half_width))
    x, y = rng.uniform(-0.8, 0.8) * body.half_length, rng.choice([0, rng.uniform(-0.65, 0.65)]) * body.half_width
    surface = _sample_surface(rng, max(body.height, 0.15))
    operation = operation or rng.choice([CUT, CUT, surface["operation"], surface["operation"], ADD])
    if operation == ADD or (operation == CUT and rng.random() < 0.25):
        y = rng.choice([-1, 1]) * body.half_width
        x *= 1 - 0.7 * body.roundness
    if operation in (ADD, CUT):
        surface = {"operation": operation, "height": body.height, "bevel": body.bevel * rng.random()}
    cos, sin = math.cos(body.angle), math.sin(body.angle)
    is_round = rng.random() < 0.5
    return Primitive(
        x=body.x + cos * x - sin * y,
        y=body.y + sin * x + cos * y,
        half_length=radius * (1 if is_round else sample_log(rng, 0.5, 2.5)),
        half_width=radius * (1 if is_round else sample_log(rng, 0.4, 1.5)),
        roundness=1.0 if is_round else rng.choice([0.0, 0.3, 1.0]),
        angle=body.angle + rng.choice([0, math.pi / 2]),
        **surface,
    )


def sample_round_part(rng: Random) -> list[Primitive]:
    """Washers, nuts, screw heads, caps, gears, bearings and fiducials."""
    uniform, height = rng.uniform, sample_log(rng, 0.08, 1.0)
    bevel = rng.choice([0.02, uniform(0.03, 0.2), uniform(0.03, 0.2), uniform(0.3, 1.0)])
    body = make_disc(ADD, 1.0, height=height, bevel=bevel, side_count=rng.choice([0, 0, 0, 0, 0, 0, 6, 6, 6, 4, 8]))
    parts = [body]
    if not body.side_count and rng.random() < 0.35:
        count = rng.choice([rng.randint(3, 12), rng.randint(10, 24), rng.randint(20, 60)])
        width, depth = min(uniform(1.1, 1.9) / count, 0.3), min(uniform(1.2, 3.0) / count, 0.3)
        tooth = Primitive(ADD, 1.0, 0, depth, width, height, bevel, taper=-uniform(0, 0.5), polar_count=count)
        parts.append(rng.choice([tooth, tooth, tooth._replace(operation=RELIEF, x=0.9, half_length=0.1, height=-0.06)]))
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        thickness = rng.choice([0, uniform(0.05, 0.25)])
        parts.append(make_disc(radius=uniform(0.35, 0.95), thickness=thickness, **_sample_surface(rng, height)))
    bore, centre = uniform(0.18, 0.72), rng.random()
    if centre < 0.5:
        sides = rng.choice([0] * 9 + [4, 6])
        parts.append(make_disc(CUT, bore, bevel=rng.choice([0, uniform(0.02, 0.18)]), side_count=sides))
        if rng.random() < 0.3:
            parts.append(Primitive(CUT, bore, 0, uniform(0.08, 0.2), uniform(0.06, 0.16)))
    elif centre < 0.8:
        drive = {"height": -uniform(0.4, 1) * height, "bevel": uniform(0.02, 0.3), "angle": uniform(0, 1.5)}
        socket = make_disc(RELIEF, 0.7 * bore, side_count=rng.choice([0, 4, 6, 6]), **drive)
        slot = Primitive(RELIEF, 0, 0, uniform(0.45, 1.0), uniform(0.07, 0.16), drive["height"], uniform(0.02, 0.1))
        parts.append(rng.choice([socket, socket, slot._replace(polar_count=rng.choice([1, 4, 4, 6]))]))
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        surface = rng.choice([{"operation": CUT}, _sample_surface(rng, height)])
        count = rng.choice([1, 2, 2, 3, 4, 5, 6, 8])
        parts.append(make_disc(radius=uniform(0.07, 0.17), x=uniform(0.35, 0.8), polar_count=count, **surface))
    return parts


def sample_shaft(rng: Random) -> list[Primitive]:
    """Screws, bolts, pins, spacers and axial components, lying on their side."""
    uniform, radius = rng.uniform, sample_log(rng, 0.07, 0.42)
    head_radius, head_length = radius * uniform(1.3, 2.4), min(radius * uniform(0.3, 1.2), 0.4)
    shaft = Primitive(ADD, 0, 0, 1.0, radius, head_radius * 0.8, 0.03, facet_blend=0, roundness=uniform(0, 0.4))
    thread: dict[str, Any] = {
        "pitch": max(radius * uniform(0.3, 0.6), 0.05),
        "thread_depth": radius * uniform(0.08, 0.3),
    }
    parts = [shaft._replace(**thread) if rng.random() < 0.7 else shaft]
    if rng.random() < 0.85:
        head = shaft._replace(x=-1, half_length=head_length, half_width=head_radius, bevel=uniform(0, 0.08))
        style: list[dict[str, Any]] = [{"facet_blend": 1.0}, {"taper": -0.3}, {"roundness": uniform(0.3, 1)}, {}]
        parts.append(head._replace(**rng.choice(style)))
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        length = uniform(0.05, 0.45)
        section = shaft._replace(x=uniform(length - 1, 1 - length), half_length=length)
        parts.append(section._replace(half_width=radius * uniform(1.02, 2), material=rng.choice([0, 0, 1, 2])))
    if rng.random() < 0.2:
        parts.append(shaft._replace(x=1.1, half_length=0.15, half_width=radius / 2, taper=-0.9))
    if rng.random() < 0.15:
        parts.append(sample_feature(rng, shaft))
    return parts


def sample_plate(rng: Random) -> list[Primitive]:
    """Brackets, links, clips and stampings: bars and eyes with holes."""
    uniform = rng.uniform
    width, height = sample_log(rng, 0.07, 0.7), sample_log(rng, 0.03, 0.3)
    roundness, bevel = rng.choice([0, 0, uniform(0, 0.5), 1]), rng.choice([0.01, uniform(0.01, 0.06)])
    bars = [Primitive(ADD, 0, 0, 1.0, width, height, bevel, roundness=roundness, taper=rng.choice([0, 0, 0, 0.25]))]
    holes = []
    for _ in range(rng.choice([0, 1, 1, 2, 2, 3])):
        arm_width, arm_length = min(width * uniform(0.5, 1.3), 0.35), uniform(0.15, 0.8)
        x = rng.choice([-1, 1, 0, uniform(-1, 1)]) * (1 - arm_width)
        angle = rng.choice([-1, 1, 1]) * rng.choice([math.pi / 2] * 4 + [uniform(0.5, 2.5)])
        arm = bars[0]._replace(half_length=arm_length, half_width=arm_width, angle=angle, taper=0)
        bars.append(arm._replace(x=x + arm_length * math.cos(angle), y=arm_length * math.sin(angle)))
    for end in (-1, 1):
        if width < 0.3 and rng.random() < 0.35:
            radius, y = uniform(1.3 * width + 0.05, 0.5), rng.choice([0, 0, uniform(-0.3, 0.3)])
            bars.append(make_disc(ADD, radius, end * 0.85, y, height=height, bevel=bevel))
            holes += [make_disc(CUT, radius * uniform(0.4, 0.82), end * 0.85, y)] * (rng.random() < 0.8)
    if rng.random() < 0.3:
        count, bar = rng.randint(2, 6), rng.choice(bars)
        row = make_disc(CUT, min(bar.half_width * uniform(0.2, 0.55), 0.6 / count), bar.x, bar.y, angle=bar.angle)
        holes.append(row._replace(linear_count=count, pitch=1.7 * bar.half_length / count))
    if rng.random() < 0.1:
        ring = make_disc(ADD, 1.0, height=height, bevel=bevel, thickness=uniform(0.12, 0.45))
        bars = [ring, make_disc(ADD, uniform(0.12, 0.3), 0.7, height=height, polar_count=rng.randint(1, 5))]
        holes = [Primitive(CUT, -1, 0, 0.7, uniform(0.1, 0.6))]
    return bars + holes + [sample_feature(rng, rng.choice(bars)) for _ in range(rng.choice([0, 1, 2, 3, 4]))]


def sample_package(rng: Random) -> list[Primitive]:
    """Chip packages, passives and connectors: a body with rows of leads, tabs or end caps."""
    uniform, style = rng.uniform, rng.random()
    width, height = sample_log(rng, 0.15, 1.0), uniform(0.1, 0.5)
    body = Primitive(ADD, 0, 0, 1.0, width, height, uniform(0.01, 0.08), roundness=rng.choice([0, uniform(0, 0.2)]))
    parts = [body]
    count = rng.choice([rng.randint(2, 5), rng.randint(4, 10), rng.randint(6, 16)])
    pitch, reach = uniform(1.7, 2.0) / count, uniform(0.08, 0.35)
    lead = Primitive(ADD, 0, width + 0.7 * reach, min(pitch * uniform(0.12, 0.3), 0.15), reach, height / 2, 0.04)
    lead = lead._replace(pitch=pitch, linear_count=count, material=1, roundness=uniform(0, 0.6))
    if style < 0.2:
        cap = uniform(0.12, 0.3)
        parts.append(body._replace(x=1 - cap, half_length=cap, height=height + 0.02, mirror_x=True, material=1))
    elif style < 0.32:
        parts = [body._replace(half_width=1.0), lead._replace(x=1 + 0.7 * reach, y=0, angle=math.pi / 2, polar_count=4)]
    else:
        parts.append(lead := lead._replace(mirror_y=style < 0.68))
        if rng.random() < 0.5:
            foot = lead._replace(operation=RELIEF, y=width + 1.3 * reach, half_width=reach / 2, bevel=0.08)
            parts.append(foot._replace(half_length=pitch / 2, height=-height / 3, material=rng.choice([0, 2])))
        if not lead.mirror_y and rng.random() < 0.5:
            tab = body._replace(y=-width * uniform(0.4, 1), half_length=uniform(0.5, 1), half_width=uniform(0.2, 0.6))
            parts.append(tab._replace(height=height * rng.choice([0.4, 1.05]), material=1))
    return parts + [sample_feature(rng, body, rng.choice([None, RELIEF])) for _ in range(rng.choice([0, 0, 1, 2]))]


def sample_moulding(rng: Random) -> list[Primitive]:
    """Plastic blocks with studs, ribs, recesses and slots, often symmetric."""
    uniform = rng.uniform
    width, height = rng.choice([1.0, uniform(0.35, 1.0), uniform(0.35, 1.0)]), uniform(0.2, 0.9)
    body = Primitive(ADD, 0, 0, 1.0, width, height, sample_log(rng, 0.02, 0.3), roundness=sample_log(rng, 0.03, 0.7))
    parts, is_symmetric = [body], rng.random() < 0.65
    for _ in range(rng.randint(1, 5)):
        feature = sample_feature(rng, body, rng.choice([RELIEF, RELIEF, None]))
        if rng.random() < 0.35:
            feature = feature._replace(half_length=uniform(0.4, 1) * width, y=0, angle=math.pi / 2, roundness=0.2)
        elif rng.random() < 0.3:
            radius = uniform(0.2, 0.45) * width
            feature = feature._replace(half_length=radius, half_width=radius, roundness=1.0)
            feature = feature._replace(x=rng.choice([0, 0.5]), thickness=rng.choice([0, radius * uniform(0.2, 0.5)]))
        if is_symmetric:
            feature = feature._replace(x=abs(feature.x), y=abs(feature.y), mirror_x=True, mirror_y=True)
        parts.append(feature)
    return parts


def sample_blob(rng: Random) -> list[Primitive]:
    """Irregular objects, which receive a photograph as their texture."""
    uniform = rng.uniform
    parts = [Primitive(ADD, 0, 0, 1.0, uniform(0.2, 0.9), uniform(0.1, 0.5), uniform(0, 0.3), roundness=rng.random())]
    for _ in range(rng.randint(0, 4)):
        sides: dict[str, Any] = {
            "half_length": uniform(0.15, 0.7),
            "half_width": uniform(0.06, 0.4),
            "angle": uniform(0, math.pi),
        }
        parts.append(parts[0]._replace(x=uniform(-0.8, 0.8), y=uniform(-0.5, 0.5), material=rng.randint(0, 2), **sides))
    return parts


def sample_patch(rng: Random) -> list[Primitive]:
    """A region of a larger surface, such as a board or a label. The first primitive is the region."""
    body = Primitive(ADD, 0, 0, 1.0, rng.uniform(0.35, 1.0), 0.2)
    marks = [sample_feature(rng, body, rng.choice([MARK, RELIEF])) for _ in range(rng.randint(0, 8))]
    repeats: list[dict[str, Any]] = [
        {"linear_count": rng.choice([1, 1, 2, 5, 9]), "pitch": rng.uniform(0.2, 0.9)} for _ in marks
    ]
    return [body, *(mark._replace(material=rng.randint(1, 2), **r) for mark, r in zip(marks, repeats, strict=True))]


FAMILY_WEIGHTS: dict[Family, float] = {
    sample_round_part: 25,
    sample_shaft: 16,
    sample_plate: 18,
    sample_package: 16,
    sample_moulding: 14,
    sample_blob: 5,
    sample_patch: 6,
}


def make_variant(rng: Random, family: Family, primitives: list[Primitive]) -> list[Primitive]:
    """Return a near variant, or another part of the family. The change may turn out to be invisible."""
    choice = rng.random()
    if choice < 0.15:
        bounds, other = measure_bounds(primitives), family(rng)
        closest = min((family(rng) for _ in range(3)), key=lambda each: math.dist(measure_bounds(each), bounds))
        return other if rng.random() < 0.3 else closest
    if choice < 0.25:  # the other side: the same outline and holes, with another surface
        kept = [each for each in primitives if each.operation in (ADD, CUT)]
        symmetric: dict[str, Any] = {"mirror_x": True, "mirror_y": True} if rng.random() < 0.5 else {}
        added = [sample_feature(rng, primitives[0], RELIEF)._replace(**symmetric) for _ in range(rng.randint(0, 3))]
        return kept + added
    variant = _change_primitive(rng, primitives)
    return _change_primitive(rng, variant) if rng.random() < 0.15 else variant


def _change_primitive(rng: Random, primitives: list[Primitive]) -> list[Primitive]:
    index = rng.randrange(len(primitives))
    old, choice = primitives[index], rng.random()
    before, after = primitives[:index], primitives[index + 1 :]
    repeat_count = max(old.linear_count, old.polar_count)
    if repeat_count > 1 and choice < 0.4:
        return [*before, old._replace(omitted_index=rng.randrange(repeat_count)), *after]
    if repeat_count > 1 and choice < 0.8:
        return _change_repeat_count(rng, primitives, index)
    choice = rng.random()
    if choice < 0.3 and index:
        return before + after
    if choice < 0.42:
        return [*primitives[:11], sample_feature(rng, primitives[0])]
    factor = sample_log(rng, 1.08, 1.45) ** rng.choice([-1, 1])
    if old.roundness == 1 and old.half_length == old.half_width:
        resized = old._replace(half_length=old.half_length * factor**1.6, half_width=old.half_width * factor**1.6)
        reshaped = old._replace(side_count=0 if old.side_count else 6)
        reshaped = reshaped._replace(half_length=(size := old.half_length * rng.uniform(0.95, 1.12)), half_width=size)
        new = reshaped if not index or rng.random() < 0.25 else resized
    elif choice < 0.85:  # one end moves, by a fraction of the primitive or of the part
        growth = max(rng.choice([old.half_length, 0.7]) * (factor - 1), -0.7 * old.half_length)
        shift = growth if old.facet_blend >= 0 or index else rng.choice([-growth, growth])
        x, y = old.x + shift * math.cos(old.angle), old.y + shift * math.sin(old.angle)
        new = old._replace(x=x, y=y, half_length=old.half_length + growth)
    elif choice < 0.93 or not index:
        new = old._replace(half_width=old.half_width * factor**2)
    else:
        new = old._replace(x=old.x + rng.choice([-1, 1]) * rng.uniform(0.15, 0.5))
    return [*before, new, *after]


def _change_repeat_count(rng: Random, primitives: list[Primitive], index: int) -> list[Primitive]:
    """Change the number of teeth or pins. A body grows with its pins, unless the pitch changes."""
    old, step = primitives[index], rng.choice([-2, -1, -1, 1, 1, 2, 4])
    if old.linear_count == 1:
        return [
            each._replace(polar_count=max(old.polar_count + step, 1)) if each is old else each for each in primitives
        ]
    count = max(old.linear_count + step, 1)
    pitch = old.pitch if rng.random() < 0.7 else old.pitch * old.linear_count / count
    growth = (count * pitch - old.linear_count * old.pitch) / 2
    shift = rng.choice([-1, 0, 1]) * (count % 2 != old.linear_count % 2) * pitch / 2 or rng.choice([-growth, growth])
    body = primitives[0]._replace(x=shift, half_length=max(primitives[0].half_length + growth, 0.2))
    changed: dict[str, Any] = {"linear_count": count, "pitch": pitch}
    return [body] + [
        each._replace(x=each.x + shift, **changed) if each.linear_count == old.linear_count else each
        for each in primitives[1:]
    ]
