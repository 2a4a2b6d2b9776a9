// Keyboard shortcuts. Each is {key, alternateKey, ctrl, shift, whileTyping, label, description, run}.

import { showDialog } from "./dialogs.js";
import { createDefinitionList } from "./display.js";
import { h } from "./dom.js";

const TEXT_INPUT_SELECTOR = "select, input:not([type=checkbox], [type=radio], [type=range])";

export function registerShortcuts(listShortcuts) {
  addEventListener("keydown", (event) => {
    if (event.altKey || !event.key || document.querySelector("dialog")) return;
    const pressed = event.key.toLowerCase();
    const shortcut = listShortcuts().find(
      ({ key, alternateKey, ctrl = false, shift }) =>
        [key.toLowerCase(), alternateKey].includes(pressed) &&
        ctrl === (event.ctrlKey || event.metaKey) &&
        (shift ?? event.shiftKey) === event.shiftKey,
    );
    const belongsToInput = event.target.matches(pressed.startsWith("arrow") ? "select, input" : TEXT_INPUT_SELECTOR);
    if (!shortcut || (belongsToInput && !shortcut.whileTyping)) return;
    event.preventDefault();
    shortcut.run();
  });
}

export function showShortcuts(shortcuts) {
  const formatShortcut = ({ key, ctrl, shift, label }) =>
    `${ctrl ? "Ctrl+" : ""}${shift ? "Shift+" : ""}${label ?? key.toUpperCase()}`;
  const rows = shortcuts
    .filter(({ description }) => description)
    .map((shortcut) => [h("kbd", {}, formatShortcut(shortcut)), shortcut.description]);
  const pan = [h("kbd", {}, "Space+drag"), "Pan; so do the right button and two fingers"];
  return showDialog("Keys in this view", createDefinitionList([...rows, pan]), ["Close"]);
}
