// Mouse, pen and touch on a viewport. Two fingers, the wheel, other buttons and a held space bar always move the view.

const MAX_TAP_DISTANCE_PX = 5;
const TOUCH_HIT_RADIUS_PX = 22;
const MOUSE_HIT_RADIUS_PX = 9;

let isSpaceDown = false;
addEventListener("keydown", (event) => {
  isSpaceDown ||= event.code === "Space";
});
addEventListener("keyup", (event) => {
  isSpaceDown &&= event.code !== "Space";
});
addEventListener("blur", () => {
  isSpaceDown = false;
});

/**
 * `viewport.tool` may have `press(point, hitRadius)`, which returns a drag {move, finish, cancel} or nothing;
 * `tap(point)`; and `hover(point, hitRadius)`, which returns a cursor. Points and radii are in image pixels.
 */
export function attachGestures(viewport) {
  const { canvas } = viewport;
  const pointers = new Map();
  let drag = null;
  let tapPoint = null;

  const getCanvasPoint = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const getHitRadius = (event) =>
    (event.pointerType === "touch" ? TOUCH_HIT_RADIUS_PX : MOUSE_HIT_RADIUS_PX) / viewport.view.zoom;
  const measurePointers = () => {
    const [a, b = a] = pointers.values();
    return { middle: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], span: Math.hypot(a[0] - b[0], a[1] - b[1]) || 1 };
  };

  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    if (!viewport.image) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, getCanvasPoint(event));
    drag?.cancel();
    const isForTool = pointers.size === 1 && event.button === 0 && !isSpaceDown;
    tapPoint = isForTool ? getCanvasPoint(event) : null;
    drag = isForTool ? viewport.tool.press?.(viewport.toImagePoint(tapPoint), getHitRadius(event)) : null;
  };
  canvas.onpointermove = (event) => {
    const point = getCanvasPoint(event);
    viewport.setPointer(point);
    if (!pointers.has(event.pointerId)) {
      canvas.style.cursor =
        (viewport.image && viewport.tool.hover?.(viewport.toImagePoint(point), getHitRadius(event))) || "grab";
      return;
    }
    if (tapPoint && Math.hypot(point[0] - tapPoint[0], point[1] - tapPoint[1]) > MAX_TAP_DISTANCE_PX) tapPoint = null;
    if (tapPoint) return;
    const before = measurePointers();
    pointers.set(event.pointerId, point);
    if (drag) return drag.move(viewport.toImagePoint(point));
    const after = measurePointers();
    viewport.zoomBy(after.span / before.span, before.middle, after.middle);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (event.type === "pointercancel") drag?.cancel();
    else if (drag) drag.finish();
    else if (tapPoint) viewport.tool.tap?.(viewport.toImagePoint(tapPoint), getHitRadius(event));
    drag = tapPoint = null;
  };
  canvas.onpointerleave = () => viewport.setPointer(null);
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      viewport.zoomBy(Math.exp(-pixels * (event.ctrlKey ? 0.008 : 0.002)), getCanvasPoint(event)); // a trackpad's pinch sets ctrlKey
    },
    { passive: false },
  );
}
