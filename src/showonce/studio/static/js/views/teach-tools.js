// What dragging does in the Teach view. `editor` is {history, viewport, getGrasps(), getBrushRadius()}.
import { getGraspPoint } from "../painter.js";

const MIN_SIDE_PX = 3;
const JAW_WIDTH_FRACTION = 0.35;
const computeDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** A drag whose changes are previewed immediately and become one undo step. */
const createDrag = (history, computeChanges) => ({
  move: (point) => history.preview(computeChanges(point)),
  finish: () => history.commit(),
  cancel: () => history.cancel(),
});

export function createRegionTool({ history, viewport }) {
  /** Returns which of left, top, right and bottom are hit: all four inside the region, null outside. */
  function hitTest(point, hitRadius) {
    if (!history.state.region) return null;
    const [x, y, width, height] = history.state.region;
    const sides = [x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5];
    if ([0, 1].some((axis) => point[axis] < sides[axis] - hitRadius || point[axis] > sides[axis + 2] + hitRadius))
      return null;
    const gaps = sides.map((side, index) => Math.abs(point[index % 2] - side));
    const near = gaps.map((gap, index) => gap < hitRadius && gap <= gaps[(index + 2) % 4]);
    return near.some(Boolean) ? near : [true, true, true, true];
  }

  function createRegionChange(sides) {
    const limits = [viewport.image.width, viewport.image.height];
    const [a, b, c, d] = sides.map((side, index) => clamp(Math.round(side), 0, limits[index % 2]));
    const region = [Math.min(a, c), Math.min(b, d), Math.abs(c - a), Math.abs(d - b)];
    return Math.min(region[2], region[3]) >= MIN_SIDE_PX ? { region } : null;
  }

  return {
    hover(point, hitRadius) {
      const [left, top, right, bottom] = hitTest(point, hitRadius) ?? [];
      if (left && right) return "move";
      const side = `${top ? "n" : bottom ? "s" : ""}${left ? "w" : right ? "e" : ""}`;
      return side ? `${side}-resize` : "crosshair";
    },

    press(start, hitRadius) {
      const activeSides = hitTest(start, hitRadius);
      if (!activeSides) {
        return createDrag(history, (point) => {
          const drawn = createRegionChange([...start, ...point].map((value) => value + 0.5));
          return drawn && { ...drawn, grasps: [] }; // the old grasps were on something else
        });
      }
      const [x, y, width, height] = history.state.region;
      const shiftLimits = [
        [-x, viewport.image.width - x - width],
        [-y, viewport.image.height - y - height],
      ];
      return createDrag(history, (point) => {
        const free = [0, 1].map((axis) => Math.round(point[axis] - start[axis]));
        const shift = activeSides.every(Boolean) ? free.map((value, axis) => clamp(value, ...shiftLimits[axis])) : free;
        return createRegionChange(
          [x, y, x + width, y + height].map((side, index) => side + activeSides[index] * shift[index % 2]),
        );
      });
    },
  };
}

export function createBrushTool({ history, getBrushRadius }, restores) {
  return {
    followsPointer: true,
    hover: () => "crosshair",
    press(start) {
      const { strokes } = history.state;
      const radius = getBrushRadius();
      let points = [];
      const drag = createDrag(history, (point) => {
        if (!points.length || computeDistance(point, points.at(-1)) > radius / 4) points = [...points, point];
        return { strokes: [...strokes, { points, radius, restores }] };
      });
      drag.move(start);
      return drag;
    },
  };
}

/** Either jaw rotates and opens the grasp, the centre moves it, and the end of a jaw sets their width. */
export const getGraspHandles = (grasp) => ({
  jaw: getGraspPoint(grasp, grasp.opening / 2, 0),
  otherJaw: getGraspPoint(grasp, -grasp.opening / 2, 0),
  middle: [grasp.x, grasp.y],
  width: getGraspPoint(grasp, grasp.opening / 2, grasp.jaw_width / 2),
});

export function createJawsTool({ history, getGrasps }) {
  function hitTest(point, hitRadius) {
    const handles = getGrasps().flatMap((grasp, index) =>
      Object.entries(getGraspHandles(grasp)).map(([name, position]) => ({
        index,
        name,
        gap: computeDistance(position, point),
      })),
    );
    return handles.filter(({ gap }) => gap < hitRadius).sort((a, b) => a.gap - b.gap)[0];
  }

  const createGraspBetween = (from, to) => ({
    x: (from[0] + to[0]) / 2,
    y: (from[1] + to[1]) / 2,
    angle: (Math.atan2(from[1] - to[1], to[0] - from[0]) * 180) / Math.PI,
    opening: Math.max(computeDistance(from, to), 1),
  });

  function applyHandleDrag(grasp, handle, start, point) {
    const opposite = grasp && [2 * grasp.x - point[0], 2 * grasp.y - point[1]];
    switch (handle) {
      case "middle":
        return { ...grasp, x: grasp.x + point[0] - start[0], y: grasp.y + point[1] - start[1] };
      case "jaw":
        return { ...grasp, ...createGraspBetween(opposite, point) };
      case "otherJaw":
        return { ...grasp, ...createGraspBetween(point, opposite) };
      case "width":
        return { ...grasp, jaw_width: Math.max(2 * computeDistance(point, getGraspHandles(grasp).jaw), 1) };
      default:
        return {
          ...createGraspBetween(start, point),
          jaw_width: grasp?.jaw_width ?? Math.max(JAW_WIDTH_FRACTION * computeDistance(start, point), 1),
        };
    }
  }

  return {
    hover: (point, hitRadius) => (hitTest(point, hitRadius) ? "move" : "crosshair"),
    press(start, hitRadius) {
      const before = getGrasps();
      const { index, name } = hitTest(start, hitRadius) ?? { index: Math.max(before.length - 1, 0) };
      return createDrag(history, (point) => ({
        grasps: before.toSpliced(index, 1, applyHandleDrag(before[index], name, start, point)),
      }));
    },
  };
}
