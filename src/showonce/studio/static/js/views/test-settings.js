// Which parts to look for, and how.
import {
  createChoice,
  createDisclosure,
  createField,
  createNumberInput,
  createRow,
  createSection,
  readNumber,
} from "../controls.js";
import { createNote } from "../display.js";
import { h, updateChildren } from "../dom.js";
import { project } from "../project.js";

export function createSearchSettings(onChange) {
  let selected = [];
  const parts = h("div.chips", { role: "group", ariaLabel: "Parts" });
  const createInput = (value, step, placeholder = "") =>
    createNumberInput(value, { step, placeholder, oninput: onChange });
  const numbers = {
    angle_min: createInput(null, 5, "-180"),
    angle_max: createInput(null, 5, "180"),
    scale_min: createInput(null, 0.05, "1"),
    scale_max: createInput(null, 0.05, "1"),
    min_score: createInput(null, 0.01, "default"),
    max_matches: createInput(null, 1, "all"),
    max_overlap: createInput(null, 0.05, "0.5"),
  };
  const score = h("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.01,
    value: 0.5,
    ariaLabel: "Lowest score, as a slider",
  });
  score.oninput = () => {
    numbers.min_score.value = score.value;
    onChange();
  };
  numbers.min_score.addEventListener("input", () => (score.value = numbers.min_score.value));
  const reversed = h("input", { type: "checkbox", onchange: onChange });

  function showParts() {
    selected = selected.filter((name) => project.parts.includes(name));
    const createChip = (name) =>
      h("button", { value: name, title: name, onclick: () => togglePart(name) }, name.replace(/\.part$/i, ""));
    updateChildren(parts, project.parts, () =>
      project.parts.length ? project.parts.map(createChip) : createNote("None yet. Teach one first."),
    );
    for (const each of parts.querySelectorAll("button")) each.ariaPressed = selected.includes(each.value);
  }

  function togglePart(name) {
    selected = selected.includes(name) ? selected.filter((each) => each !== name) : [...selected, name];
    showParts();
    onChange();
  }

  project.onChange(showParts);
  return {
    element: createSection(
      "Look for",
      parts,
      createRow(
        createField("Angle from", numbers.angle_min),
        createField("Angle to", numbers.angle_max),
        createField("Scale from", numbers.scale_min),
        createField("Scale to", numbers.scale_max),
      ),
      createRow(createField("Lowest score", numbers.min_score), score),
      createDisclosure(
        "More settings",
        createRow(createField("Most matches", numbers.max_matches), createField("Most overlap", numbers.max_overlap)),
        createChoice(reversed, "Also with reversed contrast"),
      ),
    ),

    selectParts(names) {
      selected = names;
      showParts();
    },

    /** As the API takes it, or null with no part chosen. */
    get search() {
      const values = Object.entries(numbers)
        .map(([key, each]) => [key, readNumber(each)])
        .filter(([, value]) => value !== null);
      return selected.length
        ? { part: selected, reversed_contrast: reversed.checked, ...Object.fromEntries(values) }
        : null;
    },
  };
}
