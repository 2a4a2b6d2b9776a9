// Starts the page and switches between its views. A view is {element, keys, enter, leave, drop}.
import { createButton } from "./controls.js";
import { showToast } from "./dialogs.js";
import { h } from "./dom.js";
import { createIcon } from "./icons.js";
import { project } from "./project.js";
import { registerShortcuts, showShortcuts } from "./shortcuts.js";
import { createCalibrateView } from "./views/calibrate.js";
import { createMoveView } from "./views/move.js";
import { createTeachView } from "./views/teach.js";
import { createTestView } from "./views/test.js";
import { createWatchView } from "./views/watch.js";

addEventListener("unhandledrejection", (event) => showToast(event.reason.message, "bad"));
await project.refresh();

const views = {
  Teach: createTeachView((initialState) => showView("Test", initialState)),
  Test: createTestView(),
  Calibrate: createCalibrateView(),
  Move: createMoveView(),
  Watch: createWatchView(),
};
const names = Object.keys(views);
const links = names.map((name) => h("a", { href: `#${name.toLowerCase()}` }, createIcon(name.toLowerCase()), name));
let currentView = null;

async function showView(name, initialState) {
  if (currentView === views[name]) return;
  currentView?.leave();
  const view = views[name];
  currentView = view;
  for (const each of Object.values(views)) each.element.hidden = each !== view;
  for (const [index, link] of links.entries()) link.ariaCurrent = names[index] === name ? "page" : null;
  history.replaceState(null, "", `#${name.toLowerCase()}`);
  await project.refresh();
  document.title = `${name} · ${project.folder} · showonce`;
  if (currentView === view) await view.enter(initialState);
}

const listShortcuts = () => [
  ...currentView.keys,
  ...names.map((name, index) => ({
    key: String(index + 1),
    label: `1 to ${names.length}`,
    description: !index && names.join(", "),
    run: () => showView(name),
  })),
  { key: "?", description: "These keys", run: () => showShortcuts(listShortcuts()) },
];
const showViewFromHash = () => showView(names.find((name) => `#${name.toLowerCase()}` === location.hash) ?? names[0]);

document.querySelector("nav").append(
  ...links,
  createButton("Keys", () => showShortcuts(listShortcuts()), { iconName: "keys" }),
);
document.querySelector("main").replaceChildren(...Object.values(views).map((view) => view.element));
registerShortcuts(listShortcuts);
addEventListener("hashchange", showViewFromHash);
addEventListener("focus", () => project.refresh()); // files may have come from the command line or another tab
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.dataTransfer.types.includes("Files"));
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  currentView.drop([...event.dataTransfer.files]);
});
addEventListener(
  "paste",
  (event) => event.clipboardData.files.length && currentView.drop([...event.clipboardData.files]),
);
showViewFromHash();
