// Move: how far the camera is from a base view.
import { postJson } from "../api.js";
import {
  createButton,
  createDisclosure,
  createField,
  createLayout,
  createNumberInput,
  createRow,
  createSection,
  createSelect,
  createStack,
  createToggleGroup,
  readNumber,
  setOptions,
} from "../controls.js";
import { saveWithConfirmation, showToast } from "../dialogs.js";
import {
  createDefinitionList,
  createLineChart,
  createNote,
  createTile,
  formatFixed,
  formatPercent,
  formatSignificant,
} from "../display.js";
import { h, setChildren } from "../dom.js";
import { FrameSource } from "../frame-source.js";
import { loadImage } from "../image.js";
import { COLOURS, getRegionCorners } from "../painter.js";
import { project } from "../project.js";
import { Viewport } from "../viewport.js";

const TRACE_LENGTH = 120;

function renderMotion(motion) {
  const inMm = "x_mm" in motion;
  const createShiftTile = (axis) =>
    inMm
      ? createTile(
          `${formatFixed(motion[`${axis}_mm`], 3)} mm`,
          `${axis}, ± ${formatSignificant(motion[`sigma_${axis}_mm`])}`,
          axis === "x" ? "good" : "warn",
        )
      : createTile(
          `${formatFixed(motion[`d${axis}`], 3)} px`,
          `d${axis}, ± ${formatSignificant(motion[`sigma_${axis}`])}`,
          axis === "x" ? "good" : "warn",
        );
  const depth = inMm
    ? createTile(`${formatFixed(motion.z_mm, 2)} mm`, `closer, ± ${formatSignificant(motion.sigma_z_mm)}`)
    : createTile(formatFixed(motion.scale, 5), `scale, ± ${formatSignificant(motion.sigma_scale)}`);
  return [
    h(
      "div.tiles.pairs",
      {},
      createShiftTile("x"),
      createShiftTile("y"),
      createTile(`${formatFixed(motion.angle, 3)}°`, `angle, ± ${formatSignificant(motion.sigma_angle)}`),
      depth,
    ),
    createDefinitionList([
      inMm && ["In pixels", `${formatFixed(motion.dx, 3)}, ${formatFixed(motion.dy, 3)}`],
      ["Score, overlap", `${formatFixed(motion.score, 2)}, ${formatPercent(motion.overlap)}`],
      ["Time", `${formatSignificant(motion.measure_ms)} ms`],
    ]),
  ];
}

export function createMoveView() {
  let [frame, motion, trace] = [null, null, []];
  let isBaseStale = true;

  const viewport = new Viewport(drawOverlay);
  const frameSource = new FrameSource(viewport, {
    onFrame: measureFrame,
    onSource: () => (trace = []),
    onError: () => render(null, "No offset for this frame."),
  });
  const base = createSelect([], { ariaLabel: "Base view", onchange: reloadBase });
  const name = h("input", { value: "base", maxLength: 200 });
  const method = createSelect([
    ["align", "align: precise"],
    ["dcn", "dcn: the network"],
  ]);
  const [focal, distance] = [createNumberInput(null), createNumberInput(null)];
  const setBase = createButton("Set this frame as the base", saveBase, { primary: true });
  const blendMode = createToggleGroup({ seen: "As seen", aligned: "Aligned", difference: "Difference" }, () =>
    viewport.redraw(),
  );
  const blend = h("input", { type: "range", min: 0, max: 1, step: 0.01, value: 0.5, oninput: () => viewport.redraw() });
  const offset = h("div.stack", { role: "group", ariaLabel: "Offset" });

  function reloadBase() {
    [trace, isBaseStale] = [[], true];
    return frameSource.refresh();
  }

  async function measureFrame(image) {
    const reference = base.value;
    if (!reference) {
      viewport.showImage(await loadImage(image));
      frame = null;
      return render(null, "Set a base view, then move the camera or step through the frames.");
    }
    if (isBaseStale) viewport.showImage(await loadImage(reference));
    isBaseStale = false;
    const measuring = postJson("compare", { reference, picture: image }).catch((error) => {
      if (error.code !== "no_match") throw error;
      return error;
    });
    const [loaded, response] = await viewport.showBusy("Measuring", Promise.all([loadImage(image), measuring]));
    const isNew = frame?.name !== image;
    frame?.close();
    frame = loaded;
    if (response instanceof Error) return render(null, `No match: ${response.message}`, "bad");
    if (isNew || !trace.length) trace = [...trace.slice(1 - TRACE_LENGTH), response];
    render(response);
  }

  function render(measured, text, severity) {
    motion = measured;
    const series = [
      { values: trace.map((each) => each.dx), severity: "good" },
      { values: trace.map((each) => each.dy), severity: "warn" },
    ];
    setChildren(
      offset,
      motion ? renderMotion(motion) : createNote(text, severity),
      trace.length > 1 && createLineChart("dx and dy over time", series, "px"),
    );
    viewport.hint = motion
      ? "The line runs from the base's centre to where the camera looks now; the dashed box is its view."
      : "";
    setBase.disabled = !frameSource.name;
    viewport.redraw();
  }

  function drawOverlay(painter) {
    if (!frame) return;
    const [[a, c, e], [b, d, f]] = motion?.base_from_new ?? [
      [1, 0, 0],
      [0, 1, 0],
    ];
    painter.drawInImageSpace((context) => {
      if (blendMode.value !== "seen") context.transform(a, b, c, d, e, f);
      if (blendMode.value === "difference") context.globalCompositeOperation = "difference";
      else context.globalAlpha = blend.valueAsNumber;
      frame.draw(context);
    });
    if (!motion) return;
    const view = getRegionCorners([0, 0, frame.width, frame.height]).map(([x, y]) => [
      a * x + c * y + e,
      b * x + d * y + f,
    ]);
    const centre = [(viewport.image.width - 1) / 2, (viewport.image.height - 1) / 2];
    const current = [centre[0] + motion.dx, centre[1] + motion.dy];
    painter.drawPolygon(view, COLOURS.mark, { dashed: true });
    painter.drawLines([[centre, current]], COLOURS.mark, { width: 2.5 });
    painter.drawDots([centre], COLOURS.selected, 4);
    painter.drawDots([current], COLOURS.mark, 5);
  }

  async function saveBase() {
    const view = {
      picture: frameSource.name,
      name: name.value,
      method: method.value,
      focal_px: readNumber(focal),
      distance_mm: readNumber(distance),
    };
    const saved = await saveWithConfirmation((replaces) =>
      viewport.showBusy("Saving", postJson("references", { ...view, replaces })),
    );
    if (!saved) return;
    showToast(`Saved ${saved.path}`);
    await project.refresh();
    base.value = saved.path;
    await reloadBase();
  }

  project.onChange(() => setOptions(base, [...project.references, ["", "None"]]));
  viewport.setEmptyState(
    "move",
    "How far has the camera moved?",
    "Choose the camera, a video or a directory above, and set one frame as the base view.",
    frameSource.createAddButton(true),
  );
  render(null, "Choose a source first.");
  const newBase = createDisclosure(
    "Name, method and millimetres",
    createRow(createField("Name", name), createField("Method", method)),
    createRow(createField("Focal length, px", focal), createField("Distance, mm", distance)),
  );
  const panel = [
    createSection("Base view", base, newBase),
    createSection("Offset", offset),
    createSection("Blend", createStack(blendMode, createField("Base to current frame", blend))),
  ];
  return {
    element: createLayout({ bar: frameSource.element, viewport, panel, footer: setBase }),
    keys: [
      { key: "b", description: "Set this frame as the base", run: () => setBase.click() },
      ...frameSource.keys,
      ...viewport.keys,
    ],
    enter: () => (frameSource.source ? reloadBase() : frameSource.openFirstMatching(/^camera:/, /mov/, /^pictures$/)),
    leave: () => frameSource.stop(),
    drop: (files) => frameSource.addFiles(files),
  };
}
