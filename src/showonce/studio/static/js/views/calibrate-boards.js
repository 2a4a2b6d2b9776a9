// The steps of a lens or a hand-eye calibration: many images of a board.
import { downloadResponse, getJson, postJson, sendRequest } from "../api.js";
import { coalesceCalls } from "../async.js";
import {
  createButton,
  createField,
  createRow,
  createSection,
  createSelect,
  createStack,
  setOptions,
} from "../controls.js";
import {
  createDefinitionList,
  createMeter,
  createNote,
  createTable,
  formatPercent,
  formatSignificant,
  getBaseName,
} from "../display.js";
import { h, setChildren } from "../dom.js";
import { COLOURS } from "../painter.js";
import { project } from "../project.js";

const ADVICE = {
  lens: "15 to 30, with the board tilted 20 to 45° in different directions and reaching every corner of the view.",
  "hand-eye": "15 to 30, with the robot still for each and the tool tilted 15 to 30° about different axes.",
};
const GOOD_COVERAGE = 0.5;

export function createBoardInput(onchange, properties) {
  const title = "Inner corners across and down, then the side of a square in mm";
  return h("input", { onchange, title, spellcheck: false, ...properties });
}

export function createLensSelect(onchange, emptyLabel) {
  const lens = createSelect([], { onchange });
  project.onChange(() => setOptions(lens, [["", emptyLabel], ...project.calibrations]));
  return lens;
}

/** `invalidateSolution()` discards the solution; `getSolution()` returns the current one, or null. */
export function createBoardFlow(kind, { frameSource, viewport, invalidateSolution, getSolution }) {
  let directory = null;
  let names = [];
  let coverage = null;
  const detectedCorners = new Map();
  const excluded = new Set();
  const listUsedNames = () => names.filter((name) => !excluded.has(name));

  const board = createBoardInput(
    () => {
      detectedCorners.clear();
      detectBoards();
    },
    { value: "charuco:9x7:20" },
  );
  const downloadBoard = async () =>
    downloadResponse(await sendRequest("GET", "calibration/board", { board: board.value }), "board.pdf");
  const mount = createSelect(
    [
      ["fixed", "Fixed"],
      ["wrist", "On the wrist"],
    ],
    { onchange: invalidateSolution },
  );
  const lens = createLensSelect(invalidateSolution, "Fit it too");
  const poses = createSelect([], { onchange: invalidateSolution });
  const format = createSelect(Object.keys(project.pose_formats), {
    onchange: () => {
      showPoseFields();
      invalidateSolution();
    },
  });
  const pose = h("input");
  const capture = createButton("Capture", captureSample, {
    iconName: "camera",
    title: "Keep what the camera sees (C)",
  });
  const captureRow = createRow(kind === "hand-eye" && createField("The robot's pose now", pose), capture);
  const [progress, list] = [createStack(), h("div")];
  const showPoseFields = () => (pose.placeholder = project.pose_formats[format.value].join(" "));
  project.onChange(() => setOptions(poses, [["", "In the images"], ...project.lists]));
  showPoseFields();

  const detectBoards = coalesceCalls(async (isSuperseded) => {
    invalidateSolution();
    coverage = null;
    const spec = board.value;
    const requestDetections = (pictures) => postJson("calibration/sightings", { board: spec, pictures });
    for (const [index, name] of names.entries()) {
      if (detectedCorners.has(name)) continue;
      const { corners } = await viewport.showBusy(
        `Looking for the board: ${index + 1} of ${names.length}`,
        requestDetections([name]),
      );
      if (isSuperseded()) return;
      detectedCorners.set(name, corners[0]);
      render();
    }
    coverage = await requestDetections(listUsedNames().filter((name) => detectedCorners.get(name)?.length));
    render();
  });

  async function captureSample() {
    const numbers = pose.value
      .replace(/^p?\[|\]$/g, "")
      .split(/[\s,;]+/)
      .filter(Boolean)
      .map(Number);
    if (numbers.some(Number.isNaN)) throw new Error(`Write the pose as numbers: ${pose.placeholder}`);
    const withPose = kind === "hand-eye" ? { pose: numbers, pose_format: format.value } : {};
    await viewport.showBusy(
      "Capturing an image",
      postJson("captures", { camera: frameSource.source.name, keep_in: directory, ...withPose }),
    );
    pose.value = "";
    names = await getJson("frames", { source: directory });
    await Promise.all([project.refresh(), detectBoards()]);
  }

  function createSampleRow(name) {
    const count = detectedCorners.get(name)?.length;
    const checks = getSolution()?.samples ?? [];
    const check = checks.find((each) => each.name === getBaseName(name));
    const severity = check?.problem || count === 0 ? "bad" : "";
    const maxError = Math.max(...checks.map((each) => each.error));
    const checkbox = h("input", {
      type: "checkbox",
      checked: !excluded.has(name),
      ariaLabel: `Use ${getBaseName(name)}`,
    });
    checkbox.onclick = (event) => {
      event.stopPropagation();
      excluded[checkbox.checked ? "delete" : "add"](name);
      detectBoards();
    };
    const state = check?.error
      ? [createMeter(check.error / maxError, severity), `${formatSignificant(check.error)} ${getSolution().unit}`]
      : ["", count ? `${count} corners` : count === 0 ? "no board" : "…"];
    const onSelect = () =>
      frameSource.source?.name === directory
        ? frameSource.goToFrame(frameSource.names.indexOf(name))
        : frameSource.open(directory, name);
    return { cells: [getBaseName(name), ...state, checkbox], severity, current: name === frameSource.name, onSelect };
  }

  function render() {
    captureRow.hidden = !frameSource.isCamera;
    const detectedCount = listUsedNames().filter((name) => detectedCorners.get(name)?.length).length;
    const fraction = coverage?.covered_fraction ?? 0;
    const isNoneDetected = coverage && names.length > 0 && !detectedCount;
    setChildren(
      progress,
      !getSolution() && createNote(ADVICE[kind]),
      isNoneDetected &&
        createNote(
          "No board in these images. Check the directory, and that the board counts inner corners, not squares.",
          "warn",
        ),
      names.length > 0 && [
        createDefinitionList([
          [`Board found in ${detectedCount} of ${listUsedNames().length}`, `${formatPercent(fraction)} covered`],
        ]),
        createMeter(fraction, fraction < GOOD_COVERAGE ? "warn" : "good"),
      ],
    );
    setChildren(list, createTable("Samples", null, names.map(createSampleRow)));
    viewport.redraw();
  }

  const robot = createSection(
    "2 · Robot",
    createRow(createField("Camera", mount), createField("Lens", lens)),
    createRow(createField("Poses", poses), createField("Pose format", format)),
  );
  return {
    element: h(
      "div",
      {},
      createSection(
        "1 · Board",
        createRow(
          createField("Kind : inner corners : square in mm", board),
          createButton("PDF", downloadBoard, { iconName: "download", title: "The board, to print" }),
        ),
      ),
      kind === "hand-eye" && robot,
      createSection(`${kind === "lens" ? 2 : 3} · Images`, captureRow, progress, list),
    ),
    sourcePatterns: [new RegExp(kind), /board/, /calibration-samples\//, /^camera:/],
    fileName: kind === "lens" ? "lens" : "calibration",
    hint: "Green is what the boards cover. Add images where it is missing.",
    tool: {},
    show: render,
    capture: () => frameSource.isCamera && capture.click(),

    async handleSourceChange() {
      directory = frameSource.isCamera ? `${kind}-pictures` : frameSource.source.name;
      const exists = project.sources.some((source) => source.name === directory);
      names = !frameSource.isCamera ? frameSource.names : exists ? await getJson("frames", { source: directory }) : [];
      await detectBoards();
    },

    solve() {
      if (kind === "lens") return postJson("calibration/lens", { board: board.value, pictures: listUsedNames() });
      const robot = {
        mount: mount.value,
        lens: lens.value || null,
        poses: poses.value || null,
        pose_format: format.value,
      };
      return postJson("calibration/hand-eye", {
        board: board.value,
        pictures: names,
        left_out: [...excluded],
        ...robot,
      });
    },

    draw(painter) {
      if (coverage?.covered.length) painter.drawPolygon(coverage.covered, COLOURS.good, { fillOpacity: 0.1 });
      if (!getSolution())
        painter.drawDots(
          listUsedNames().flatMap((name) => detectedCorners.get(name) ?? []),
          COLOURS.good,
          1.2,
        );
      painter.drawDots(detectedCorners.get(viewport.image.name) ?? [], COLOURS.warn, 3);
    },
  };
}
