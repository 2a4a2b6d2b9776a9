import { createSvgElement } from "./dom.js";

const formatCirclePath = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const PATHS = {
  teach: "M4 9V4h5M15 4h5v5M4 15v5h5M12 12l9 3.5-4 1.5-1.5 4z",
  test: `${formatCirclePath(11, 11, 7)}M16 16l5 5M8 11l2 2 4-4`,
  calibrate: "M4 4h16v16H4zM4 9.3h16M4 14.7h16M9.3 4v16M14.7 4v16",
  move: "M12 3v18M3 12h18M9 6l3-3 3 3M9 18l3 3 3-3M6 9l-3 3 3 3M18 9l3 3-3 3",
  watch: "M2 12h4l3-8 6 16 3-8h4",
  keys: "M3 6h18v12H3zM7 10h.1M11 10h.1M15 10h2M8 14h8",
  region: "M4 8V4h4M16 4h4v4M20 16v4h-4M8 20H4v-4M11 4h2M11 20h2M4 11v2M20 11v2",
  mask: "M20 4l-9 9M11 13c-3-2-5 1-5 3s-1 3-3 4c6 2 11-2 8-7",
  erase: "M8 20l-5-5L14 4l7 7-9 9zM8 10l7 7M12 20h9",
  jaws: "M5 6v12M19 6v12M5 12h4M15 12h4M12 12h.1",
  undo: "M8 5L4 9l4 4M4 9h10a5 5 0 0 1 0 10H9",
  redo: "M16 5l4 4-4 4M20 9H10a5 5 0 0 0 0 10h5",
  add: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  remove: "M7 7l10 10M17 7L7 17",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  previous: "M15 6l-6 6 6 6",
  next: "M9 6l6 6-6 6",
  play: "M7 5l12 7-12 7z",
  pause: "M8 5v14M16 5v14",
  camera: `M3 8h4l2-3h6l2 3h4v11H3z${formatCirclePath(12, 13, 3)}`,
  upload: "M12 16V4M7 9l5-5 5 5M4 16v4h16v-4",
  download: "M12 4v12M7 11l5 5 5-5M4 16v4h16v-4",
};

export const createIcon = (name) =>
  createSvgElement(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true },
    createSvgElement("path", { d: PATHS[name] }),
  );
