// Test: run parts on a directory, a video or the camera.
import { downloadResponse, postJson, sendRequest } from "../api.js";
import {
  createButton,
  createField,
  createLayout,
  createNumberInput,
  createRow,
  createSection,
  createSelect,
  createStack,
  readNumber,
} from "../controls.js";
import { showDialog } from "../dialogs.js";
import { computeMedian, createDefinitionList, createNote, formatSignificant } from "../display.js";
import { setChildren } from "../dom.js";
import { FrameSource } from "../frame-source.js";
import { loadImage } from "../image.js";
import { containsPoint } from "../painter.js";
import { project } from "../project.js";
import { Viewport } from "../viewport.js";
import { computeErrorBarGain, drawMatches, renderMatches, renderScatter } from "./test-results.js";
import { createSearchSettings } from "./test-settings.js";

const MAX_LOGGED_FRAME_COUNT = 20_000;

export function createTestView() {
  let [result, selected] = [null, null];
  let log = new Map(); // by frame, for one source under one set of settings

  const viewport = new Viewport((painter) => result && drawMatches(painter, result, selected));
  const frameSource = new FrameSource(viewport, { onFrame: search, onSource: clearLog, onError: handleError });
  const settings = createSearchSettings(() => {
    clearLog();
    frameSource.refresh();
  });
  const [results, summary] = [createStack(), createStack()];
  const runAll = createButton(
    "Run all",
    () => {
      clearLog();
      frameSource.play(0);
    },
    {
      title: "Every frame of the source (A)",
    },
  );
  const repeat = createButton("Repeatability", measureScatter);
  const exportCsv = createButton("Export CSV", saveCsv);

  function clearLog() {
    log = new Map();
  }

  async function search(name) {
    const [{ search }, current] = [settings, log];
    const finding = search && postJson("explain", { search, picture: name, explain: !frameSource.isPlaying });
    const loading = name === viewport.image?.name ? viewport.image : loadImage(name);
    const [image, response] = await viewport.showBusy("Finding", Promise.allSettled([loading, finding]));
    viewport.showImage(image.value ?? null);
    if (image.reason ?? response.reason) throw image.reason ?? response.reason;
    [result, selected] = [
      response.value && { ...response.value, gain: computeErrorBarGain(response.value.matches) },
      null,
    ];
    if (result)
      current.set(name, { find_ms: result.find_ms, matches: result.matches.map(({ outline, ...fields }) => fields) });
    if (current.size > MAX_LOGGED_FRAME_COUNT) current.delete(current.keys().next().value);
    render();
  }

  function handleError() {
    if (!frameSource.isCamera) log.set(frameSource.name, { failed: true, matches: [] });
    result = selected = null;
    render();
  }

  function selectMatch(match) {
    selected = match === selected ? null : match;
    render();
    results.firstChild?.scrollIntoView({ block: "nearest" });
  }

  function render() {
    const placeholder = settings.search ? "No result for this frame." : "Choose a part above.";
    setChildren(results, result ? renderMatches(result, selected, selectMatch) : createNote(placeholder));
    const frames = [...log.values()];
    const times = frames.filter((frame) => !frame.failed).map((frame) => frame.find_ms);
    const total = frames.reduce((sum, frame) => sum + frame.matches.length, 0);
    const fields = createDefinitionList([
      ["Frames so far", frames.length],
      ["Matches", total],
      ["Frames with none", frames.filter((frame) => !frame.failed && !frame.matches.length).length],
      times.length < frames.length && ["Frames that failed", frames.length - times.length],
      ["Median, slowest", `${formatSignificant(computeMedian(times))} ms, ${formatSignificant(Math.max(...times))} ms`],
    ]);
    setChildren(summary, fields);
    summary.parentElement.hidden = frames.length < 2;
    runAll.disabled = repeat.disabled = !(settings.search && frameSource.source);
    exportCsv.disabled = !total;
    viewport.hint = result
      ? `Click a red outline to see why it was rejected. Error bars, in blue, are ±1σ × ${result.gain}.`
      : "";
    viewport.redraw();
  }

  async function saveCsv() {
    const rows = [...log].flatMap(([source, { matches }]) => matches.map((match) => ({ source, ...match })));
    await downloadResponse(await sendRequest("POST", "csv", {}, rows), "matches.csv");
  }

  async function measureScatter() {
    frameSource.stop();
    const frames = createNumberInput(20, { min: 2, step: 1 });
    const calibration = createSelect([["", "Pixels only"], ...project.calibrations]);
    const form = createStack(
      createNote(`Nothing may move in ${frameSource.source.label} while it runs.`),
      createRow(createField("Frames", frames), createField("Table calibration, for mm", calibration)),
    );
    if ((await showDialog("Repeatability", form, ["Cancel", "Measure"])) !== "Measure") return;
    const body = {
      search: settings.search,
      source: frameSource.source.name,
      frames: readNumber(frames),
      calibration: calibration.value || null,
    };
    const scatter = await viewport.showBusy("Measuring the scatter", postJson("repeatability", body));
    await showDialog(`Scatter over ${scatter.frames} frames`, createStack(renderScatter(scatter)), ["Close"]);
  }

  const findMatchAt = (point) =>
    result && [...result.matches, ...result.rejected].find((each) => containsPoint(each.outline, point));
  viewport.tool = {
    hover: (point) => findMatchAt(point) && "pointer",
    tap: (point) => selectMatch(findMatchAt(point) ?? null),
  };
  viewport.setEmptyState(
    "test",
    "Try a part on new images",
    "Choose a directory, a video or the camera above, or drop images here.",
    frameSource.createAddButton(true),
  );
  const panel = [settings.element, createSection("This frame", results), createSection("This run", summary)];
  const element = createLayout({ bar: frameSource.element, viewport, panel, footer: [runAll, repeat, exportCsv] });
  render();

  return {
    element,
    keys: [
      { key: "a", description: "Run all frames", run: () => runAll.click() },
      ...frameSource.keys,
      ...viewport.keys,
    ],

    /** The Teach view passes the part, and the source and frame that it was taught on. */
    async enter({ part, source, frame } = {}) {
      if (part || !settings.search) settings.selectParts(part ? [part] : project.parts.slice(0, 1));
      if (part) clearLog();
      if (source) await frameSource.open(source, frame);
      else
        await (frameSource.source
          ? frameSource.refresh()
          : frameSource.openFirstMatching(/^pictures$/, /^\.$/, /^camera:/));
    },
    leave: () => frameSource.stop(),
    drop: (files) => frameSource.addFiles(files),
  };
}
