// Teach: draw on an image, see what is learned, save the part.
import { getJson, postJson, sendRequest } from "../api.js";
import { coalesceCalls } from "../async.js";
import { createButton, createLayout, setOptions } from "../controls.js";
import { saveWithConfirmation, showToast } from "../dialogs.js";
import { h } from "../dom.js";
import { FrameSource, listCameras } from "../frame-source.js";
import { loadImage } from "../image.js";
import { project } from "../project.js";
import { UndoHistory } from "../undo-history.js";
import { Viewport } from "../viewport.js";
import { drawDraft } from "./teach-overlay.js";
import { createTeachPanel } from "./teach-panel.js";
import { createBrushTool, createJawsTool, createRegionTool } from "./teach-tools.js";

const TOOLS = {
  region: { label: "Region", key: "r", hint: "Drag a box round the part, with a little of the table showing." },
  mask: { label: "Mask", key: "m", hint: "Paint over what should be ignored: glare, labels, neighbours." },
  erase: { label: "Erase", key: "e", hint: "Paint over the mask to use those pixels again." },
  jaws: { label: "Jaws", key: "j", hint: "Drag from one jaw to the other. Drag a handle to move, turn or widen them." },
  move: { label: "Pan", key: "h", hint: "Drag to pan; scroll or pinch to zoom." },
};

export function createTeachView(testPart) {
  // `origin` is shared by every step of editing one part: {path, version, name, content} as last opened or saved.
  const origins = new Map();
  const createBlankDraft = () => ({
    origin: Math.random(),
    region: null,
    strokes: [],
    grasps: [],
    symmetry: null,
    name: findUnusedName(),
  });
  const history = new UndoHistory({ ...createBlankDraft(), picture: null, method: "edges" }, showDraft);
  const toDraft = ({ origin, ...draft }) => draft;
  const getGrasps = () => (history.state.grasps.length ? history.state.grasps : (teachResult?.grasps ?? []));
  const brush = h("input", { type: "range", min: 2, max: 60, value: 14, ariaLabel: "Brush size", title: "Brush size" });
  const getBrushRadius = () => brush.valueAsNumber / viewport.view.zoom;
  let [teachResult, storedMask, toolName, lastDefinitionJson] = [null, null, "region", ""];

  const toolButtons = Object.entries(TOOLS).map(([name, { label, key }]) =>
    createButton(label, () => selectTool(name), { iconName: name, title: `${label} (${key.toUpperCase()})` }),
  );
  const viewport = new Viewport(
    (painter) =>
      drawDraft(painter, {
        viewport,
        draft: history.state,
        teachResult,
        grasps: getGrasps(),
        storedMask,
        toolName,
        brushRadius: getBrushRadius(),
      }),
    h("div.tools", {}, toolButtons),
  );
  const editor = { history, viewport, getGrasps, getBrushRadius };
  const tools = {
    region: createRegionTool(editor),
    mask: createBrushTool(editor, false),
    erase: createBrushTool(editor, true),
    jaws: createJawsTool(editor),
    move: {},
  };
  const panel = createTeachPanel(editor);
  const frameSource = new FrameSource(viewport, { onFrame: selectImage });
  const parts = h("select", { ariaLabel: "Edit a part", onchange: () => openPart(parts.value) });
  const captureButton = createButton("Grab", captureFrame, {
    iconName: "camera",
    title: "Capture an image with the camera (G)",
  });
  const undo = createButton("Undo", () => history.undo(), { iconName: "undo", isIconOnly: true });
  const redo = createButton("Redo", () => history.redo(), { iconName: "redo", isIconOnly: true });
  const save = createButton("Save", savePart);
  const saveAndTest = createButton(
    "Save and test",
    async () => {
      const saved = await savePart();
      if (saved) testPart({ part: saved.path, source: frameSource.source?.name, frame: frameSource.name });
    },
    { primary: true },
  );

  function findUnusedName() {
    const isFree = (name) => !project.parts.includes(`${name}.part`);
    for (let count = 1; ; count++) if (isFree(`part-${count}`)) return `part-${count}`;
  }

  function selectTool(name) {
    toolName = name;
    viewport.tool = tools[name];
    viewport.hint = TOOLS[name].hint;
    brush.hidden = !tools[name].followsPointer;
    for (const [index, each] of Object.keys(TOOLS).entries()) toolButtons[index].ariaPressed = each === name;
    viewport.redraw();
  }

  /** Another image starts another part; undo restores the previous one. */
  function selectImage(image) {
    if (image !== history.state.picture) {
      if (history.state.region) history.commit({ ...createBlankDraft(), picture: image });
      else history.amend({ picture: image, strokes: [], grasps: [] });
    }
    return showImage();
  }

  const showImage = coalesceCalls(async () => {
    const { picture: image, origin } = history.state;
    if (image === viewport.image?.name) return;
    const loaded = image && (await viewport.showBusy("Opening the image", loadImage(image)));
    const opened = origins.get(origin)?.opened;
    const mask = opened && (await sendRequest("GET", "mask", { picture: image }));
    storedMask =
      mask?.status === 200 ? { region: opened.region, bitmap: await createImageBitmap(await mask.blob()) } : null;
    viewport.showImage(loaded);
  });

  const updateTeachResult = coalesceCalls(async () => {
    const { picture: image, region, strokes, method, symmetry } = history.state;
    const definition = { picture: image, region, strokes, method, symmetry };
    if (JSON.stringify(definition) === lastDefinitionJson) return;
    lastDefinitionJson = JSON.stringify(definition);
    let problem = "";
    try {
      teachResult = region && (await viewport.showBusy("Teaching", postJson("teach", definition)));
    } catch (error) {
      [teachResult, problem] = [null, error.message];
      if (error.code === "offline") lastDefinitionJson = "";
    }
    panel.showReport(teachResult, problem);
    panel.showDraft();
    viewport.redraw();
  });

  function showDraft() {
    const { picture: image, region } = history.state;
    [undo.disabled, redo.disabled] = [!history.canUndo, !history.canRedo];
    save.disabled = saveAndTest.disabled = !region;
    if (!region) teachResult = null;
    panel.showDraft();
    viewport.redraw();
    if (image !== frameSource.name && frameSource.source) frameSource.close();
    if (image !== frameSource.name) showImage();
    updateTeachResult();
  }

  async function captureFrame() {
    const camera = frameSource.isCamera ? frameSource.source : listCameras()[0];
    if (!camera) return;
    const { name } = await viewport.showBusy(
      "Capturing an image",
      postJson("captures", { camera: camera.name, keep_in: "pictures" }),
    );
    await project.refresh();
    await frameSource.openFile(name);
  }

  async function openPart(path) {
    parts.value = "";
    const { version, draft } = await viewport.showBusy("Opening the part", getJson("parts", { path }));
    const origin = Math.random();
    origins.set(origin, { path, version, name: draft.name, opened: draft });
    history.commit({ ...draft, origin });
    origins.get(origin).content = JSON.stringify(history.state);
  }

  /** Under its old name it replaces the version that was opened; under a new name it is a new file. */
  async function savePart() {
    const state = history.state;
    const origin = origins.get(state.origin);
    const { path, version } = origin?.name === state.name ? origin : {};
    const sendPart = (replaces) =>
      viewport.showBusy("Saving", postJson("parts", { draft: toDraft(state), path, replaces }));
    const saved = await saveWithConfirmation(sendPart, version);
    if (!saved) return null;
    origins.set(state.origin, { ...origin, ...saved, name: state.name, content: JSON.stringify(state) });
    showToast(`Saved ${saved.path}`);
    await project.refresh();
    return saved;
  }

  project.onChange(() => {
    setOptions(parts, [["", "Edit a part"], ...project.parts]).hidden = !project.parts.length;
    captureButton.hidden = !listCameras().length;
  });
  addEventListener("beforeunload", (event) => {
    const { state } = history;
    if (state.region && origins.get(state.origin)?.content !== JSON.stringify(state)) event.preventDefault();
  });
  viewport.canvas.addEventListener(
    "pointerdown",
    () => frameSource.isPlaying && toolName !== "move" && frameSource.stop(),
  );
  viewport.setEmptyState(
    "teach",
    "Show it a part",
    "Drop an image here, paste one, or choose a source above. Then drag a box round the part.",
    frameSource.createAddButton(true),
  );
  selectTool("region");
  panel.showDraft();
  panel.showReport(null);
  undo.disabled = redo.disabled = save.disabled = saveAndTest.disabled = true;

  const resizeBrush = (steps) => () => {
    brush.stepUp(steps);
    viewport.redraw();
  };
  return {
    element: createLayout({
      bar: [frameSource.element, captureButton, parts, brush, undo, redo],
      viewport,
      panel: panel.element,
      footer: [save, saveAndTest],
    }),
    keys: [
      ...Object.entries(TOOLS).map(([name, { label, key }]) => ({
        key,
        description: `${label} tool`,
        run: () => selectTool(name),
      })),
      { key: "[", description: "Smaller brush", run: resizeBrush(-3) },
      { key: "]", description: "Larger brush", run: resizeBrush(3) },
      { key: "g", description: "Grab an image from the camera", run: () => captureButton.click() },
      { key: "z", ctrl: true, shift: false, description: "Undo", run: () => history.undo() },
      { key: "z", ctrl: true, shift: true, description: "Redo", run: () => history.redo() },
      { key: "y", ctrl: true, run: () => history.redo() },
      { key: "s", ctrl: true, whileTyping: true, description: "Save", run: () => save.click() },
      ...frameSource.keys,
      ...viewport.keys,
    ],
    enter: () => history.state.picture || frameSource.openFirstMatching(/^pictures$/, /^\.$/),
    leave: () => frameSource.stop(),
    drop: (files) => frameSource.addFiles(files),
  };
}
