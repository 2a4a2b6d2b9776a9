// The steps of a table calibration: one image, and points in it that the robot has touched.
import { downloadResponse, getJson, postJson } from "../api.js";
import {
  createButton,
  createChoice,
  createDisclosure,
  createField,
  createNumberInput,
  createRow,
  createSection,
  createSelect,
  readNumber,
  setOptions,
} from "../controls.js";
import { confirmAction } from "../dialogs.js";
import { createNote, createTable, formatSignificant } from "../display.js";
import { h, setChildren } from "../dom.js";
import { COLOURS } from "../painter.js";
import { project } from "../project.js";
import { createBoardInput, createLensSelect } from "./calibrate-boards.js";

export function createTableFlow({ frameSource, viewport, invalidateSolution, getSolution }) {
  let touches = [];
  let addedCount = 0;
  let hasUnsavedInput = false;
  const list = h("div.limited");
  const lists = createSelect([], { ariaLabel: "Load a point list", onchange: loadPointList });
  const lens = createLensSelect(invalidateSolution, "None");
  const height = createNumberInput(null, { placeholder: "unknown", onchange: invalidateSolution });
  const board = createBoardInput(invalidateSolution, { placeholder: "none" });
  const leftHanded = h("input", { type: "checkbox", onchange: invalidateSolution });
  project.onChange(() => setOptions(lists, [["", "Load a point list"], ...project.lists]));
  addEventListener("beforeunload", (event) => hasUnsavedInput && event.preventDefault());

  function setTouches(next) {
    touches = next;
    invalidateSolution();
  }

  async function loadPointList() {
    const path = lists.value;
    lists.value = "";
    if (await confirmDiscard()) setTouches(await getJson("calibration/points", { path }));
  }

  async function confirmDiscard() {
    if (hasUnsavedInput)
      hasUnsavedInput = !(await confirmAction(
        "Discard these points?",
        "What you typed has not been exported.",
        "Discard",
      ));
    return !hasUnsavedInput;
  }

  /** In the form that `showonce calibrate table` reads. */
  function exportPoints() {
    const rows = touches.map(({ pixel, corner, x, y, z }) => [...(pixel ?? [corner]), x, y, z]);
    const header = touches[0]?.pixel === null ? "corner,x,y,z" : "u,v,x,y,z";
    hasUnsavedInput = false;
    return downloadResponse(
      new Response([header, ...rows, ""].join("\n"), { headers: { "content-type": "text/csv" } }),
      "points.csv",
    );
  }

  const findCheck = (touch) => getSolution()?.samples.find((each) => each.name === touch.name);

  function createTouchRow(touch) {
    const inputs = [..."xyz"].map((axis) => {
      const input = createNumberInput(touch[axis], { ariaLabel: `${axis} of ${touch.name}` });
      input.oninput = () => {
        [touch[axis], hasUnsavedInput] = [readNumber(input), true];
        invalidateSolution({ keepInputs: true });
      };
      return input;
    });
    const check = findCheck(touch);
    const remove = createButton(`Remove ${touch.name}`, () => setTouches(touches.filter((each) => each !== touch)), {
      iconName: "remove",
      isIconOnly: true,
    });
    return {
      cells: [touch.name, ...inputs, h("span.error", {}, check && formatSignificant(check.error)), remove],
      severity: check?.problem ? "bad" : "",
    };
  }

  return {
    element: h(
      "div",
      {},
      createSection(
        "1 · Touched points",
        createNote(
          "Click a mark in the image, touch it with the robot, and type its position in mm. Use 12 or more, all over the view.",
        ),
        list,
        createRow(
          lists,
          createButton("Export", exportPoints),
          createButton("Clear", async () => (await confirmDiscard()) && setTouches([])),
        ),
      ),
      createSection(
        "2 · Heights",
        createNote("Give one of these to pick parts whose tops are above the touched points."),
        createRow(createField("Lens", lens), createField("Camera height, mm", height)),
        createDisclosure(
          "More settings",
          createField("The points are corners of this board", board),
          createChoice(leftHanded, "The axes are left-handed"),
        ),
      ),
    ),
    sourcePatterns: [/table/, /^camera:/],
    fileName: "calibration",
    hint: "Click to add a point; zoom in to place it exactly.",
    handleSourceChange: () => invalidateSolution(),
    capture() {},

    tool: {
      hover: () => "crosshair",
      tap(pixel) {
        if (frameSource.isPlaying) frameSource.stop();
        let name;
        do name = `P${++addedCount}`;
        while (touches.some((each) => each.name === name));
        setTouches([...touches, { name, pixel, x: null, y: null, z: touches.at(-1)?.z ?? null }]);
        list.querySelector("tbody tr:last-child input").focus();
      },
    },

    show({ keepInputs = false } = {}) {
      if (keepInputs) for (const error of list.querySelectorAll(".error")) setChildren(error);
      else
        setChildren(
          list,
          touches.length > 0 &&
            createTable("Points", ["", "x", "y", "z", getSolution() && "off", ""], touches.map(createTouchRow)),
        );
      viewport.redraw();
    },

    solve() {
      const blank = touches.find((touch) => [touch.x, touch.y, touch.z].includes(null));
      if (!touches.length || !frameSource.name)
        throw new Error("Choose an image from the camera, and click the points in it.");
      if (blank) throw new Error(`Type x, y and z for ${blank.name}.`);
      const options = {
        lens: lens.value || null,
        camera_height_mm: readNumber(height),
        left_handed: leftHanded.checked,
      };
      return postJson("calibration/table", {
        picture: frameSource.name,
        touches,
        board: board.value || null,
        ...options,
      });
    },

    draw(painter) {
      if (getSolution()) painter.drawPolygon(getSolution().report.covered, COLOURS.good, { fillOpacity: 0.1 });
      for (const touch of touches.filter((each) => each.pixel)) {
        const check = findCheck(touch);
        const colour = check?.problem ? COLOURS.bad : COLOURS.warn;
        painter.drawDots([touch.pixel], colour, 3);
        painter.drawLabel(
          [touch.pixel],
          check ? `${touch.name} · ${formatSignificant(check.error)} mm` : touch.name,
          colour,
        );
      }
    },
  };
}
