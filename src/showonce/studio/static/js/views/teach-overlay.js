// The draft and what was learned from it, drawn over the teach image.
import { COLOURS, getRegionCorners } from "../painter.js";
import { getGraspHandles } from "./teach-tools.js";

const layer = new OffscreenCanvas(1, 1);

/** Strokes erase one another, so they are drawn on a layer of their own, which is then tinted. */
function drawMask(context, strokes, stored) {
  const layerContext = Object.assign(layer, { width: context.canvas.width, height: context.canvas.height }).getContext(
    "2d",
  );
  layerContext.setTransform(context.getTransform());
  Object.assign(layerContext, { lineCap: "round", lineJoin: "round", imageSmoothingEnabled: false });
  if (stored) layerContext.drawImage(stored.bitmap, ...getRegionCorners(stored.region)[0]);
  for (const { points, radius, restores } of strokes) {
    Object.assign(layerContext, {
      lineWidth: 2 * radius,
      globalCompositeOperation: restores ? "destination-out" : "source-over",
    });
    layerContext.beginPath();
    layerContext.moveTo(points[0][0] + 0.01, points[0][1]); // a line of no length is not drawn
    for (const point of points) layerContext.lineTo(...point);
    layerContext.stroke();
  }
  layerContext.resetTransform();
  Object.assign(layerContext, { globalCompositeOperation: "source-in", fillStyle: "#ff4d6d80" });
  layerContext.fillRect(0, 0, layer.width, layer.height);
  context.resetTransform();
  context.drawImage(layer, 0, 0);
}

function dimOutside(context, image, region) {
  const path = new Path2D();
  path.rect(-0.5, -0.5, image.width, image.height);
  path.rect(...getRegionCorners(region)[0], region[2], region[3]);
  Object.assign(context, { fillStyle: "#0007" }).fill(path, "evenodd");
}

export function drawDraft(painter, { viewport, draft, teachResult, grasps, storedMask, toolName, brushRadius }) {
  const { region, strokes } = draft;
  if (region) painter.drawInImageSpace((context) => dimOutside(context, viewport.image, region));
  if (strokes.length || storedMask) painter.drawInImageSpace((context) => drawMask(context, strokes, storedMask));
  if (teachResult) {
    painter.drawPolygon(teachResult.outline, COLOURS.mark, { width: 1, dashed: true });
    painter.drawDots(teachResult.points, COLOURS.good);
  }
  if (region) painter.drawPolygon(getRegionCorners(region), COLOURS.selected, { width: 1 });
  if (region && toolName === "region") painter.drawDots(getRegionCorners(region), COLOURS.selected, 4.5);
  grasps.forEach((grasp, index) => {
    painter.drawGrasp(grasp);
    const handles = Object.values(getGraspHandles(grasp));
    if (toolName === "jaws") painter.drawDots(handles, COLOURS.selected, 4.5);
    if (grasps.length > 1) painter.drawLabel(handles, String(index + 1), COLOURS.warn);
  });
  if (viewport.tool.followsPointer && viewport.pointer) {
    const [x, y] = viewport.pointer;
    const angles = Array.from({ length: 48 }, (_, step) => (step * Math.PI) / 24);
    painter.drawPolygon(
      angles.map((angle) => [x + brushRadius * Math.cos(angle), y + brushRadius * Math.sin(angle)]),
      COLOURS.selected,
      { width: 1 },
    );
  }
}
