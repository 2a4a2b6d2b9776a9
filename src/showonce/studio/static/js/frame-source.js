// Selecting a directory, video or camera, and stepping or playing through its frames.
import { getJson, postJson } from "./api.js";
import { coalesceCalls, sleep } from "./async.js";
import { createButton, createFileButton, setOptions } from "./controls.js";
import { getBaseName } from "./display.js";
import { h, setChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { project } from "./project.js";

const FRAME_MS = 100;
const RETRY_MS = 1000;

export const getDirectoryName = (name) => (name.includes("/") ? name.slice(0, name.lastIndexOf("/")) : ".");
export const listCameras = () => project.sources.filter((source) => source.kind === "camera");

export class FrameSource {
  source = null;
  names = [];
  index = 0;
  name = null; // of the current frame
  isPlaying = false;
  keys = [
    { key: "ArrowLeft", label: "←", description: "Previous frame", run: () => this.goToFrame(this.index - 1) },
    { key: "ArrowRight", label: "→", description: "Next frame", run: () => this.goToFrame(this.index + 1) },
    { key: "p", description: "Play or pause", run: () => this.#togglePlayback() },
  ];
  #runId = 0;
  #needsCapture = false;
  #select = h("select", { ariaLabel: "Source", onchange: () => this.open(this.#select.value) });
  #slider = h("input", {
    type: "range",
    ariaLabel: "Frame",
    oninput: () => this.goToFrame(this.#slider.valueAsNumber),
  });
  #previous = createButton("Previous frame", () => void this.goToFrame(this.index - 1), {
    iconName: "previous",
    isIconOnly: true,
  });
  #next = createButton("Next frame", () => void this.goToFrame(this.index + 1), { iconName: "next", isIconOnly: true });
  #play = createButton("Play", () => void this.#togglePlayback(), { iconName: "play", isIconOnly: true });
  #caption = h("span.caption");

  /** `onFrame(name)` shows a frame, and playing waits for it. `getUploadDirectory()` receives added images. */
  constructor(viewport, { onFrame, onSource = () => {}, onError = () => {}, getUploadDirectory = () => "pictures" }) {
    Object.assign(this, { viewport, onFrame, onSource, onError, getUploadDirectory });
    const controls = [this.#select, this.#previous, this.#play, this.#next, this.#slider, this.#caption];
    this.element = h("div.frame-source", {}, controls, this.createAddButton());
    project.onChange(() => this.#showControls());
  }

  get isCamera() {
    return this.source?.kind === "camera";
  }

  createAddButton(primary = false) {
    return createFileButton("Add images", (files) => this.addFiles(files), { iconName: "upload", primary });
  }

  async addFiles(files) {
    const [first] = await this.viewport.showBusy(
      "Adding to the project",
      project.addFiles(files, this.getUploadDirectory()),
    );
    if (first) await this.openFile(first);
  }

  openFile(name) {
    return this.open(project.sources.some((source) => source.name === name) ? name : getDirectoryName(name), name);
  }

  /** Opens the first source whose name matches, trying `patterns` in order. */
  async openFirstMatching(...patterns) {
    const source = patterns.map((pattern) => project.sources.find((source) => pattern.test(source.name))).find(Boolean);
    if (source && !this.source) await this.open(source.name);
  }

  async open(sourceName, frameName) {
    this.stop();
    const source = project.sources.find((each) => each.name === sourceName);
    const runId = this.#runId;
    try {
      const names = !source || source.kind === "camera" ? [] : await getJson("frames", { source: sourceName });
      if (!source || runId !== this.#runId) return;
      Object.assign(this, { source, names });
    } finally {
      this.#showControls();
    }
    this.onSource();
    if (this.isCamera) return void this.play();
    await this.goToFrame(Math.max(this.names.indexOf(frameName), 0));
  }

  /** Deselects the source, for an image that comes from elsewhere. */
  close() {
    this.stop();
    Object.assign(this, { source: null, names: [], name: null });
    this.#showControls();
  }

  async goToFrame(index) {
    if (!this.source) return;
    this.stop();
    await this.#loadFrame(index);
  }

  /** Shows the current frame again, as after a change of settings. */
  refresh = coalesceCalls(async () => {
    try {
      const needsCapture = this.#needsCapture;
      this.#needsCapture = false;
      if (needsCapture) this.name = (await postJson("captures", { camera: this.source.name })).name;
      if (this.name) await this.onFrame(this.name);
      this.viewport.failure = "";
      this.hasFailed = false;
    } catch (error) {
      this.hasFailed = true;
      this.viewport.failure = error.message;
      this.onError(error);
    }
  });

  /** Resolves when it is paused, or a recording has ended. */
  async play(from = this.index + 1 < this.names.length ? this.index + 1 : 0) {
    if (!this.source) return;
    const runId = ++this.#runId;
    this.isPlaying = true;
    for (let index = from; runId === this.#runId; index++) {
      if (!this.isCamera && index >= this.names.length) return this.pause();
      await Promise.all([this.#loadFrame(index), sleep(FRAME_MS)]);
      if (this.hasFailed && this.isCamera) await sleep(RETRY_MS);
    }
  }

  stop() {
    this.#runId++;
    this.isPlaying = false;
    this.#showControls();
  }

  pause() {
    this.stop();
    return this.refresh();
  }

  #togglePlayback() {
    return this.isPlaying ? this.pause() : this.play();
  }

  #loadFrame(index) {
    this.#needsCapture = this.isCamera;
    if (!this.isCamera) {
      this.index = Math.max(Math.min(index, this.names.length - 1), 0);
      this.name = this.names[this.index];
    }
    this.#showControls();
    return this.refresh();
  }

  #showControls() {
    const sources = project.sources.map(({ name, label }) => [name, label]);
    setOptions(this.#select, [
      ...(this.source ? [] : [["", sources.length ? "Choose a source" : "No images yet"]]),
      ...sources,
    ]);
    this.#select.value = this.source?.name ?? "";
    const count = this.names.length;
    Object.assign(this.#slider, { max: Math.max(count - 1, 0), value: this.index, hidden: count < 2 });
    this.#previous.disabled = !count || this.index === 0;
    this.#next.disabled = !this.isCamera && this.index + 1 >= count;
    this.#play.disabled = !this.isCamera && count < 2;
    const action = this.isPlaying ? "Pause" : "Play";
    if (this.#play.title !== action)
      setChildren(Object.assign(this.#play, { title: action, ariaLabel: action }), createIcon(action.toLowerCase()));
    const liveLabel = this.isPlaying ? "Live" : "Paused";
    this.#caption.textContent = this.isCamera
      ? liveLabel
      : count
        ? `${this.index + 1} of ${count}  ·  ${getBaseName(this.names[this.index] ?? "")}`
        : "";
  }
}
