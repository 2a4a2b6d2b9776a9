// Draws at image coordinates, with lines and text that keep their size on the screen.

export const COLOURS = { good: "#2ee6b8", warn: "#ffb84d", bad: "#ff5c5c", mark: "#5ab8ff", selected: "#ffffff" };
const SHADOW = "#000a";
const MIN_ROUND_DOT_PX = 2; // smaller dots come in thousands, and squares are far cheaper to draw

/** A point of a grasp, `along` its closing direction and `across` it. Angles are counter-clockwise as displayed. */
export function getGraspPoint({ x, y, angle }, along, across) {
  const [c, s] = [Math.cos((angle * Math.PI) / 180), Math.sin((angle * Math.PI) / 180)];
  return [x + c * along + s * across, y - s * along + c * across];
}

/** The two ends of each jaw. */
export const getJawSegments = (grasp) =>
  [-0.5, 0.5].map((side) =>
    [-0.5, 0.5].map((end) => getGraspPoint(grasp, side * grasp.opening, end * grasp.jaw_width)),
  );

export const getRegionCorners = ([x, y, width, height]) =>
  [
    [x, y],
    [x + width, y],
    [x + width, y + height],
    [x, y + height],
  ].map(([u, v]) => [u - 0.5, v - 0.5]);

export function containsPoint(polygon, [x, y]) {
  const crossesRay = ([ax, ay], [bx, by]) => ay > y !== by > y && x < ax + ((bx - ax) * (y - ay)) / (by - ay);
  return polygon.filter((corner, index) => crossesRay(corner, polygon.at(index - 1))).length % 2 === 1;
}

export class Painter {
  constructor(context, view) {
    Object.assign(this, { context, view });
    Object.assign(context, { lineJoin: "round", lineCap: "round", textAlign: "center", textBaseline: "middle" });
    context.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;
  }

  toScreenPoint([x, y]) {
    return [this.view.x + x * this.view.zoom, this.view.y + y * this.view.zoom];
  }

  /** Runs `draw(context)` with the context's units set to image pixels. */
  drawInImageSpace(draw) {
    const { context, view } = this;
    context.save();
    context.transform(view.zoom, 0, 0, view.zoom, view.x, view.y);
    draw(context);
    context.restore();
  }

  drawLines(lines, colour, { closed = false, width = 1.5, dashed = false, fillOpacity: tint = 0, shadow = true } = {}) {
    const { context } = this;
    const path = new Path2D();
    for (const line of lines) {
      for (const [index, point] of line.entries()) path[index ? "lineTo" : "moveTo"](...this.toScreenPoint(point));
      if (closed) path.closePath();
    }
    if (tint) {
      Object.assign(context, { fillStyle: colour, globalAlpha: tint }).fill(path);
      context.globalAlpha = 1;
    }
    context.setLineDash(dashed ? [5, 6] : []);
    if (shadow) Object.assign(context, { strokeStyle: SHADOW, lineWidth: width + 1.6 }).stroke(path);
    Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke(path);
    context.setLineDash([]);
  }

  drawPolygon(points, colour, style) {
    this.drawLines([points], colour, { closed: true, ...style });
  }

  drawDots(points, colour, radius = 1.2) {
    for (const [fillStyle, extent] of [
      [SHADOW, radius + 0.8],
      [colour, radius],
    ]) {
      const context = Object.assign(this.context, { fillStyle });
      for (const [x, y] of points.map((point) => this.toScreenPoint(point))) {
        if (radius < MIN_ROUND_DOT_PX) context.fillRect(x - extent, y - extent, 2 * extent, 2 * extent);
        else context.fill(new Path2D(`M${x - extent} ${y}a${extent} ${extent} 0 1 0 0 -0.01`));
      }
    }
  }

  /** Draws `text` above the topmost of `points`. */
  drawLabel(points, text, colour) {
    const { context } = this;
    const [x, y] = this.toScreenPoint(points.reduce((top, point) => (point[1] < top[1] ? point : top)));
    const width = context.measureText(text).width + 12;
    context.beginPath();
    context.roundRect(x - width / 2, y - 26, width, 19, 5);
    Object.assign(context, { fillStyle: "#0e1013e0" }).fill();
    Object.assign(context, { fillStyle: colour }).fillText(text, x, y - 16);
  }

  drawGrasp(grasp, colour = COLOURS.warn) {
    const along = grasp.opening / 2;
    this.drawLines([[getGraspPoint(grasp, -along, 0), getGraspPoint(grasp, along, 0)]], colour, {
      dashed: true,
      shadow: false,
    });
    this.drawLines(getJawSegments(grasp), colour, { width: 3.5 });
  }
}
