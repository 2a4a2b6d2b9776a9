// Input controls, and the layout of a view.
import { h, updateChildren } from "./dom.js";
import { createIcon } from "./icons.js";

/** The button ignores clicks until `action` has finished. */
export function createButton(label, action, { iconName, primary, isIconOnly, title } = {}) {
  const element = h(
    `button.${primary ? "primary" : ""}.${isIconOnly ? "square" : ""}`,
    {},
    iconName && createIcon(iconName),
    !isIconOnly && label,
  );
  element.title = title ?? (isIconOnly ? label : "");
  if (isIconOnly) element.ariaLabel = label;
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = true;
    try {
      await action();
    } finally {
      element.ariaBusy = null;
    }
  };
  return element;
}

export function createFileButton(label, action, options) {
  const input = h("input", { type: "file", multiple: true, hidden: true });
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    return action(files);
  };
  return [createButton(label, () => input.click(), options), input];
}

export const createNumberInput = (value, properties) =>
  h("input", { type: "number", step: "any", value: value ?? "", ...properties });
export const readNumber = (input) => (input.value === "" ? null : input.valueAsNumber);
export const createField = (label, control) =>
  h("label", {}, h("span", {}, label), Object.assign(control, { ariaLabel: label }));
export const createChoice = (input, label, detail) =>
  h("label.choice", {}, input, h("div", {}, label, detail && h("small", {}, detail)));

/** Options are names or [value, label] pairs. The selection is kept if it is still an option. */
export function setOptions(select, options) {
  const selected = select.value;
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  updateChildren(select, pairs, () => pairs.map(([value, label]) => h("option", { value }, label)));
  if (pairs.some(([value]) => value === selected)) select.value = selected;
  return select;
}

export const createSelect = (options, properties) => setOptions(h("select", properties), options);

/** A group of buttons of which one is pressed. The element's `value` is that button's key in `labels`. */
export function createToggleGroup(labels, onchange) {
  const element = h("div.row.even");
  const setValue = (key) => {
    element.value = key;
    for (const toggle of element.children) toggle.ariaPressed = toggle.value === key;
  };
  for (const [value, label] of Object.entries(labels)) {
    element.append(
      h(
        "button",
        {
          value,
          onclick: () => {
            setValue(value);
            onchange(value);
          },
        },
        label,
      ),
    );
  }
  setValue(Object.keys(labels)[0]);
  return element;
}

export const createRow = (...children) => h("div.row", {}, children);
export const createStack = (...children) => h("div.stack", {}, children);
export const createSection = (title, ...children) => h("section", {}, title && h("h2", {}, title), children);
export const createDisclosure = (title, ...children) =>
  h("details", {}, h("summary", {}, title), createStack(children));

export const createLayout = ({ bar, viewport, above, panel, below, footer }) =>
  h(
    "div.view",
    {},
    h("div.bar", {}, bar),
    viewport.element,
    h("aside", {}, above, h("div.scroll", {}, panel), below, footer && h("footer", {}, footer)),
  );
