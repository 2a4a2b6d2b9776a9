// The image area of a view: zoom, pan, an overlay, and its empty, busy and failed states.
import { createButton } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { attachGestures } from "./gestures.js";
import { createIcon } from "./icons.js";
import { Painter } from "./painter.js";

const MAX_ZOOM = 64;
const MARGIN_PX = 8;
const SLOW_MS = 8000;
const SLOW_NOTE = "… The first run after installing can take a minute.";

export class Viewport {
  image = null;
  view = { x: 0, y: 0, zoom: 1 }; // the canvas position of the image's pixel (0, 0)
  pointer = null;
  tool = {};
  canvas = h("canvas", { role: "img", ariaLabel: "The image" });
  keys = [
    { key: "f", description: "Fit the image", run: () => this.fitImage() },
    { key: "0", description: "Show actual pixels", run: () => this.zoomBy(1 / this.view.zoom) },
    { key: "+", alternateKey: "=", description: "Zoom in", run: () => this.zoomBy(1.5) },
    { key: "-", description: "Zoom out", run: () => this.zoomBy(1 / 1.5) },
  ];
  #isFitted = true;
  #isRedrawPending = false;
  #tasks = [];
  #readout = h("output");
  #hint = h("span.caption");
  #busy = h("div.float.banner.busy", { role: "status" });
  #failure = h("div.float.banner.failed", { role: "alert" });
  #empty = h("div.empty");

  /** `overlay(painter)` draws over the image; `extras` are elements on or beside it. */
  constructor(overlay, ...extras) {
    this.overlay = overlay;
    const status = h(
      "div.status",
      {},
      this.#hint,
      this.#readout,
      createButton("Zoom out", () => this.zoomBy(1 / 1.5), { iconName: "minus", isIconOnly: true }),
      createButton("Zoom in", () => this.zoomBy(1.5), { iconName: "add", isIconOnly: true }),
      createButton("Fit the image", () => this.fitImage(), { iconName: "fit", isIconOnly: true }),
    );
    this.element = h("div.viewport", {}, this.canvas, status, extras, this.#empty, this.#busy, this.#failure);
    new ResizeObserver(() => (this.#isFitted ? this.fitImage() : this.redraw())).observe(this.canvas);
    attachGestures(this);
  }

  setEmptyState(iconName, title, text, ...actions) {
    setChildren(this.#empty, createIcon(iconName), h("h1", {}, title), h("p", {}, text), actions);
  }

  /** Takes ownership of `image`. Zoom and pan are kept if the size is unchanged. */
  showImage(image) {
    const previous = this.image;
    this.image = image;
    this.#empty.hidden = Boolean(image);
    if (previous?.width !== image?.width || previous?.height !== image?.height) this.fitImage();
    if (previous !== image) previous?.close();
    this.redraw();
  }

  set hint(text) {
    this.#hint.textContent = this.#hint.title = text;
  }

  set failure(text) {
    this.#failure.textContent = text;
    this.#busy.hidden = Boolean(text);
  }

  /** Shows `text` while `promise` is pending, if that lasts long enough to notice. */
  async showBusy(text, promise) {
    const task = { text };
    this.#tasks.push(task);
    const showLatestTask = () => (this.#busy.textContent = this.#tasks.at(-1)?.text ?? "");
    const slowTimer = setTimeout(() => {
      task.text += SLOW_NOTE;
      showLatestTask();
    }, SLOW_MS);
    showLatestTask();
    try {
      return await promise;
    } finally {
      clearTimeout(slowTimer);
      this.#tasks = this.#tasks.filter((each) => each !== task);
      showLatestTask();
    }
  }

  toImagePoint([x, y]) {
    return [(x - this.view.x) / this.view.zoom, (y - this.view.y) / this.view.zoom];
  }

  setPointer(point) {
    this.pointer = point && this.toImagePoint(point);
    if (this.tool.followsPointer) this.redraw();
    this.#showReadout();
  }

  get #fittingZoom() {
    const { clientWidth, clientHeight } = this.canvas;
    return Math.min(
      (clientWidth - 2 * MARGIN_PX) / this.image.width,
      (clientHeight - 2 * MARGIN_PX) / this.image.height,
    );
  }

  fitImage() {
    this.#isFitted = true;
    if (!this.image || !this.canvas.clientWidth) return;
    const zoom = Math.min(this.#fittingZoom, MAX_ZOOM);
    const x = (this.canvas.clientWidth - zoom * (this.image.width - 1)) / 2;
    const y = (this.canvas.clientHeight - zoom * (this.image.height - 1)) / 2;
    this.view = { x, y, zoom };
    this.redraw();
  }

  /** The image point at canvas position `from` moves to `to`. */
  zoomBy(factor, from = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2], to = from) {
    if (!this.image) return;
    const [x, y] = this.toImagePoint(from);
    const zoom = Math.min(Math.max(this.view.zoom * factor, Math.min(this.#fittingZoom / 2, 1)), MAX_ZOOM);
    this.view = { x: to[0] - x * zoom, y: to[1] - y * zoom, zoom };
    this.#isFitted = false;
    this.redraw();
  }

  redraw() {
    if (!this.#isRedrawPending) requestAnimationFrame(() => this.#draw());
    this.#isRedrawPending = true;
  }

  #draw() {
    this.#isRedrawPending = false;
    const { canvas, view } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    if (!width || !height) return;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.reset();
    if (!this.image) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    const painter = new Painter(context, view);
    painter.drawInImageSpace(() => this.image.draw(context));
    this.overlay(painter);
    Object.assign(canvas.dataset, view, { image: this.image.name });
    this.#showReadout();
  }

  #showReadout() {
    const point = this.pointer ? `${this.pointer.map(Math.round).join(", ")}  ·  ` : "";
    this.#readout.value = `${point}${Math.round(100 * this.view.zoom)}%`;
  }
}
