// Toasts and modal dialogs.
import { h } from "./dom.js";

export function showToast(text, severity = "good") {
  const message = h(`p.${severity}`, { onclick: () => message.remove() }, text);
  document.getElementById("toasts").append(message);
  setTimeout(() => message.remove(), severity === "good" ? 3000 : 9000);
}

/** Resolves to the label of the button chosen, or to "" for Escape. The first is the safe one, and has the focus. */
export function showDialog(title, body, choices) {
  const buttons = choices.map((label) => h("button", { onclick: () => dialog.close(label) }, label));
  const dialog = h("dialog", {}, h("div.stack", {}, h("h1", {}, title), body, h("div.row", {}, buttons)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

export const confirmAction = async (title, text, action) =>
  (await showDialog(title, h("p", {}, text), ["Cancel", action])) === action;

/** Calls `save(replaces)`, and asks before overwriting anything else. Resolves to null if the user declines. */
export async function saveWithConfirmation(save, replaces = null) {
  try {
    return await save(replaces);
  } catch (error) {
    if (error.code !== "conflict" || !error.version) throw error;
    const text = `${error.message}. Replacing it loses what it holds now. To keep both, cancel and choose another name.`;
    return (await confirmAction("Replace that file?", text, "Replace"))
      ? saveWithConfirmation(save, error.version)
      : null;
  }
}
