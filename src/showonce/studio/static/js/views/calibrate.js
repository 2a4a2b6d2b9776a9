// Calibrate: lens, table or hand-eye. Each is solved and reviewed before anything is saved.
import { postJson } from "../api.js";
import { createButton, createLayout, createSection, createToggleGroup } from "../controls.js";
import { saveWithConfirmation, showToast } from "../dialogs.js";
import {
  createDefinitionList,
  createNote,
  createTile,
  createTileRow,
  formatFixed,
  formatPercent,
  formatSignificant,
} from "../display.js";
import { h, setChildren } from "../dom.js";
import { FrameSource } from "../frame-source.js";
import { loadImage } from "../image.js";
import { COLOURS } from "../painter.js";
import { project } from "../project.js";
import { Viewport } from "../viewport.js";
import { createBoardFlow } from "./calibrate-boards.js";
import { createTableFlow } from "./calibrate-table.js";

const RESIDUAL_GAIN = 50;
const PURPOSES = {
  lens: "Focal length and distortion. Do this first for the best accuracy.",
  table: "A fixed camera's pixels to the robot's table. Suits SCARAs and gantries too.",
  "hand-eye": "Where a fixed or wrist camera is, from the poses of a six-axis arm.",
};

function renderSolution({ error, error_mm, unit, report }) {
  return [
    createTileRow(
      createTile(`${formatSignificant(error_mm)} mm`, "held-out error", report.warnings.length ? "warn" : "good"),
      createTile(formatPercent(report.covered_fraction), `covered by ${report.used} samples`),
    ),
    createDefinitionList([
      unit === "px" && ["Error in the image", `${formatSignificant(error)} px`],
      !report.plane_only && ["Focal length", `${formatFixed(report.fx, 1)} px`],
      report.camera_height_mm && ["Camera height", `${formatFixed(report.camera_height_mm, 1)} mm`],
      report.camera_sigma_mm && ["Camera placed within", `${formatSignificant(report.camera_sigma_mm)} mm`],
    ]),
    report.warnings.map((warning) => createNote(warning, "warn")),
  ];
}

function drawResiduals(painter, { samples }) {
  for (const { pixels, misses_px, problem } of samples) {
    const lines = pixels.map(([x, y], index) => [
      [x, y],
      [x + RESIDUAL_GAIN * misses_px[index][0], y + RESIDUAL_GAIN * misses_px[index][1]],
    ]);
    painter.drawLines(lines, problem ? COLOURS.bad : COLOURS.mark, { shadow: false });
  }
}

export function createCalibrateView() {
  let solution = null;
  let editCount = 0;
  const getFlow = () => flows[kind.value];

  const viewport = new Viewport((painter) => {
    if (solution) drawResiduals(painter, solution);
    getFlow().draw(painter);
  });
  const frameSource = new FrameSource(viewport, {
    onSource: () => getFlow().handleSourceChange(),
    getUploadDirectory: () =>
      frameSource.source?.kind === "folder" ? frameSource.source.name : `${kind.value}-pictures`,
    async onFrame(name) {
      viewport.showImage(await loadImage(name));
      if (!frameSource.isCamera) getFlow().show();
    },
  });
  const shared = { frameSource, viewport, invalidateSolution, getSolution: () => solution };
  const flows = {
    lens: createBoardFlow("lens", shared),
    table: createTableFlow(shared),
    "hand-eye": createBoardFlow("hand-eye", shared),
  };
  const kind = createToggleGroup({ lens: "Lens", table: "Table", "hand-eye": "Hand-eye" }, startFlow);
  const purpose = createNote("");
  const result = h("div.stack", { role: "group", ariaLabel: "Result" });
  const fileName = h("input", { ariaLabel: "File name", title: "The name of the .json file" });
  const solve = createButton("Solve", solveCalibration);
  const save = createButton("Save", saveSolution, { primary: true });

  /** The saved solution must be the reviewed one, so any edit invalidates it. */
  function invalidateSolution(renderOptions) {
    editCount++;
    render(null, createNote("Solve to see the error on samples that the fit has not seen."), renderOptions);
  }

  function render(solved, content, renderOptions) {
    solution = solved;
    setChildren(result, content);
    save.disabled = !solved;
    solve.classList.toggle("primary", !solved);
    save.classList.toggle("primary", Boolean(solved));
    viewport.hint = solved
      ? `Blue lines are the held-out misses, drawn ${RESIDUAL_GAIN} times too long.`
      : getFlow().hint;
    getFlow().show(renderOptions);
  }

  async function solveCalibration() {
    const before = editCount;
    try {
      const solved = await viewport.showBusy("Solving", getFlow().solve());
      if (editCount === before) render(solved, renderSolution(solved));
    } catch (error) {
      render(null, createNote(error.message, "bad"));
    }
  }

  async function saveSolution() {
    const saved = await saveWithConfirmation((replaces) =>
      postJson("calibration/save", { id: solution.id, name: fileName.value, replaces }),
    );
    if (saved) showToast(`Saved ${saved.path}`);
    await project.refresh();
  }

  function startFlow() {
    for (const flow of Object.values(flows)) flow.element.hidden = flow !== getFlow();
    purpose.textContent = PURPOSES[kind.value];
    fileName.value = getFlow().fileName;
    viewport.tool = getFlow().tool;
    frameSource.close();
    viewport.showImage(null);
    invalidateSolution();
    return frameSource.openFirstMatching(...getFlow().sourcePatterns);
  }

  viewport.setEmptyState(
    "calibrate",
    "Relate pixels to millimetres",
    "Choose a directory or the camera above, or drop your calibration images here.",
    frameSource.createAddButton(true),
  );
  const [above, below] = [createSection(null, kind, purpose), createSection(null, result)];
  const panel = Object.values(flows).map((flow) => flow.element);
  return {
    element: createLayout({ bar: frameSource.element, viewport, above, panel, below, footer: [solve, fileName, save] }),
    keys: [
      { key: "c", description: "Capture a sample", run: () => getFlow().capture() },
      { key: "Enter", ctrl: true, whileTyping: true, label: "Enter", description: "Solve", run: () => solve.click() },
      { key: "s", ctrl: true, whileTyping: true, description: "Save", run: () => save.click() },
      ...frameSource.keys,
      ...viewport.keys,
    ],
    enter: () => frameSource.source || startFlow(),
    leave: () => frameSource.stop(),
    drop: (files) => frameSource.addFiles(files),
  };
}
