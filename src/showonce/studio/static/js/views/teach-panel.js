// The Teach view's side panel: the same draft as numbers, and the report.
import {
  createButton,
  createChoice,
  createDisclosure,
  createField,
  createNumberInput,
  createRow,
  createSection,
  createSelect,
  createStack,
  readNumber,
} from "../controls.js";
import {
  createDefinitionList,
  createNote,
  createTable,
  createTile,
  createTileRow,
  formatFixed,
  formatSignificant,
} from "../display.js";
import { h, setChildren, updateChildren } from "../dom.js";
import { project } from "../project.js";

const GRASP_FIELDS = { angle: "Angle °", opening: "Opening", jaw_width: "Width" };
const formatSymmetry = (order) => ({ 0: "round", 1: "none" })[order] ?? `${order}-fold`;

// A reply from the server can redraw the panel at any moment, and must not overwrite a partly typed number.
let activeInput = null;
addEventListener("input", (event) => (activeInput = event.target), true);
for (const eventName of ["change", "focusout"]) addEventListener(eventName, () => (activeInput = null), true);

function showValue(input, value) {
  if (input !== activeInput) input.value = value;
}

export function createTeachPanel({ history, getGrasps }) {
  const name = h("input", { maxLength: 200, oninput: renamePart });
  const methods = Object.keys(project.methods).map((method) =>
    h("input", { type: "radio", name: "method", value: method, onchange: () => history.commit({ method }) }),
  );
  const sides = ["x", "y", "Width", "Height"].map((label) => [
    label,
    createNumberInput(null, { step: 1, onchange: commitRegion }),
  ]);
  const symmetry = createSelect([
    ["", "Detect it"],
    ...[1, 2, 3, 4, 5, 6, 8, 0].map((order) => [String(order), formatSymmetry(order)]),
  ]);
  symmetry.onchange = () => history.commit({ symmetry: symmetry.value ? Number(symmetry.value) : null });
  const report = h("div.stack", { role: "group", ariaLabel: "Teach report" });
  const graspRows = createStack();

  /** Renames it in every undo step of this part, so that undoing a stroke does not undo its name. */
  function renamePart() {
    const { origin } = history.state;
    history.mapStates((state) => (state.origin === origin ? { ...state, name: name.value } : state));
  }

  function commitRegion() {
    const region = sides.map(([, input]) => readNumber(input));
    if (!region.includes(null) && history.state.picture) history.commit({ region: region.map(Math.round) });
  }

  function createGraspRow(index) {
    const inputs = Object.entries(GRASP_FIELDS).map(([key, label]) => {
      const input = createNumberInput(null, { name: key, ariaLabel: `${label} of grasp ${index + 1}` });
      input.onchange = () =>
        history.commit({ grasps: getGrasps().with(index, { ...getGrasps()[index], [key]: readNumber(input) ?? 0 }) });
      return input;
    });
    const removeGrasp = () => history.commit({ grasps: getGrasps().toSpliced(index, 1) });
    return {
      cells: [
        String(index + 1),
        ...inputs,
        createButton("Remove the grasp", removeGrasp, { iconName: "remove", isIconOnly: true }),
      ],
    };
  }

  function addGrasp() {
    const last = getGrasps().at(-1);
    history.commit({ grasps: [...getGrasps(), { ...last, angle: last.angle + (last.angle < 90 ? 90 : -270) }] });
  }

  const createGraspList = () => [
    createTable("Grasps", ["", ...Object.values(GRASP_FIELDS), ""], [...getGrasps().keys()].map(createGraspRow)),
    createRow(
      createButton("Add another", addGrasp),
      createButton("Propose one", () => history.commit({ grasps: [] })),
    ),
  ];

  return {
    element: [
      createSection(null, createField("Part name", name)),
      createSection(
        "Method",
        methods.map((input) => createChoice(input, input.value, project.methods[input.value])),
      ),
      createSection("Report", report),
      createSection("Grasp, in pixels", graspRows),
      createSection(
        null,
        createDisclosure(
          "Region and symmetry",
          createRow(sides.map((side) => createField(...side))),
          createField("Symmetry", symmetry),
        ),
      ),
    ],

    showDraft() {
      const draft = history.state;
      if (name.value !== draft.name) name.value = draft.name;
      for (const input of methods) input.checked = input.value === draft.method;
      for (const [index, [, input]] of sides.entries()) showValue(input, draft.region?.[index] ?? "");
      showValue(symmetry, draft.symmetry ?? "");
      const count = getGrasps().length;
      updateChildren(graspRows, count, () =>
        count ? createGraspList() : createNote("One is proposed once the part is taught."),
      );
      graspRows.querySelectorAll("input").forEach((input, index) => {
        showValue(input, formatFixed(getGrasps()[Math.floor(index / 3)][input.name], 1));
      });
    },

    showReport(teachResult, problem) {
      if (!teachResult)
        return setChildren(
          report,
          problem ? createNote(problem, "bad") : createNote("Draw a region to see what is learned."),
        );
      setChildren(
        report,
        createTileRow(
          createTile(teachResult.points.length, "points"),
          createTile(formatSymmetry(teachResult.symmetry), "symmetry"),
        ),
        createDefinitionList([
          [
            "Precision to expect",
            `${formatSignificant(teachResult.sigma_px)} px, ${formatSignificant(teachResult.sigma_deg)}°`,
          ],
        ]),
        teachResult.warnings.length
          ? teachResult.warnings.map((warning) => createNote(warning, "warn"))
          : createNote("No warnings.", "good"),
      );
    },
  };
}
