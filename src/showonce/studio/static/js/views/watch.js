// Watch: a station at work, real or simulated.
import { getJson, postJson, sendRequest } from "../api.js";
import { coalesceCalls, sleep } from "../async.js";
import { createButton, createLayout, createRow, createSection, createSelect, setOptions } from "../controls.js";
import { confirmAction } from "../dialogs.js";
import { createNote } from "../display.js";
import { h, updateChildren } from "../dom.js";
import { loadImage } from "../image.js";
import { project } from "../project.js";
import { Viewport } from "../viewport.js";
import { createJournalPanel } from "./watch-journal.js";
import { drawResult, renderRefusals, renderResult, renderStation } from "./watch-status.js";

const POLL_MS = 500;
const MOVING_POLL_MS = 120;
const MODES = { run: "Running", follow: "Following", simulate: "Simulating" };

export function createWatchView() {
  let [state, drawnResult, pollId] = [null, null, 0];

  const overview = h("canvas", { width: 480, height: 360, role: "img", ariaLabel: "The simulated cell" });
  const inset = h("details.float.inset", { hidden: true, open: true }, h("summary", {}, "The cell"), overview);
  const viewport = new Viewport((painter) => drawnResult && drawResult(painter, drawnResult), inset);
  const journal = createJournalPanel(viewport, () => pollStation());
  const files = createSelect([], { ariaLabel: "Station file" });
  const [status, resultSection, refusals] = [h("div"), h("section.steady"), h("div")];
  const caption = h("span.caption");
  const createCommandHandler = (name) => async () => {
    await postJson("station/cell", { order: name });
    await pollStation();
  };
  const cellButtons = {
    run: createButton("Run", () => createCommandHandler(state.cell.running ? "pause" : "run")()),
    pick: createButton("Pick one", createCommandHandler("pick"), { primary: true }),
    scatter: createButton("New table", createCommandHandler("scatter")),
    bump: createButton("Bump the camera", createCommandHandler("bump")),
    unplug: createButton("Unplug the camera", createCommandHandler("unplug")),
  };
  const trigger = createButton(
    "Find now",
    async () => {
      await postJson("station/find");
      await pollStation();
    },
    {
      primary: true,
      title: "No robot is told",
    },
  );
  const stop = createButton("Stop", stopWatching);
  const startControls = h("div.stack");

  async function startStation(mode) {
    await viewport.showBusy(
      "Starting the station",
      sendRequest("PUT", "station", {}, { mode, ...(files.value && { file: files.value }) }),
    );
    await Promise.all([project.refresh(), pollStation()]);
  }

  async function stopWatching() {
    if (
      state.mode === "run" &&
      !(await confirmAction("Stop the station?", "Robots that use it will get no answer.", "Stop it"))
    )
      return;
    await viewport.showBusy("Stopping", sendRequest("DELETE", "station"));
    journal.reset();
    await project.refresh();
  }

  function showControls() {
    const cell = state?.cell;
    for (const each of Object.values(cellButtons)) each.hidden = !cell;
    if (cell) {
      cellButtons.run.ariaPressed = cell.running;
      cellButtons.bump.ariaPressed = cell.bumped;
      cellButtons.unplug.ariaPressed = cell.unplugged;
    }
    trigger.hidden = state?.mode !== "run";
    inset.hidden = !cell || Boolean(journal.selected);
    stop.hidden = journal.element.hidden = element.querySelector("footer").hidden = !state;
    startControls.hidden = Boolean(state);
    caption.textContent = state
      ? cell?.activity
        ? `${cell.activity}…`
        : `${MODES[state.mode]} ${state.file}`
      : "No station";
  }

  async function showResult(entry) {
    if (entry?.picture !== viewport.image?.name)
      viewport.showImage(entry?.picture ? await loadImage(entry.picture) : null);
    if (drawnResult?.number !== entry?.result.number) viewport.redraw();
    drawnResult = entry?.result;
    resultSection.hidden = !drawnResult;
    const title = journal.selected ? `Journal entry ${journal.selected.number}` : "Last frame";
    updateChildren(
      resultSection,
      [title, drawnResult],
      () => drawnResult && [h("h2", {}, title), renderResult(drawnResult)],
    );
    viewport.hint = journal.selected
      ? `${title}, not live. Esc goes back.`
      : "Green parts are offered in that order, with the fingers in amber. Red ones are refused.";
  }

  function showEmpty() {
    if (state) viewport.setEmptyState("watch", "No frame to show", "It appears here when a robot asks.");
    else
      viewport.setEmptyState(
        "watch",
        "Watch a station at work",
        "With no hardware, try the simulated cell: a robot calibrates the camera, learns the parts and picks them.",
        startControls,
      );
  }

  const pollStation = coalesceCalls(async () => {
    try {
      const previous = state;
      state = await getJson("station");
      if (Boolean(previous) !== Boolean(state)) showEmpty();
      showControls();
      updateChildren(status, state, () =>
        state
          ? renderStation(state)
          : createSection(
              "Station",
              createNote("Readiness, robot connections, cycle times, refusals and the journal appear here."),
            ),
      );
      updateChildren(refusals, state, () => state && renderRefusals(state));
      await showResult(state && (journal.selected ?? state.last));
      if (state) await journal.refreshIfDue();
      if (state?.cell && (state.cell.activity || JSON.stringify(previous) !== JSON.stringify(state))) {
        const image = await createImageBitmap(await (await sendRequest("GET", "station/cell")).blob());
        overview.getContext("2d").drawImage(image, 0, 0);
        image.close();
      }
      viewport.failure = "";
    } catch (error) {
      viewport.failure = error.message;
    }
  });

  project.onChange(() => {
    setOptions(
      files,
      project.stations.filter((name) => name !== "pyproject.toml" && !name.startsWith("simulated-cell/")),
    );
    updateChildren(startControls, files.length, () => [
      h(
        "div",
        {},
        createButton("Start the simulated cell", () => startStation("simulate"), { iconName: "play", primary: true }),
      ),
      files.length
        ? createRow(
            files,
            createButton("Run it here", () => startStation("run")),
            createButton("Follow it", () => startStation("follow"), {
              title: "It runs elsewhere, under showonce serve",
            }),
          )
        : createNote("For a real one, put its station file in the project directory."),
    ]);
  });
  const bar = [caption, Object.values(cellButtons), trigger, stop];
  const element = createLayout({
    bar,
    viewport,
    panel: [status, resultSection, refusals, journal.element],
    footer: journal.buttons,
  });
  showEmpty();
  showControls();
  resultSection.hidden = true;

  return {
    element,
    keys: [
      {
        key: "n",
        description: "Pick one, or find now",
        run: () => [cellButtons.pick, trigger].find((each) => !each.hidden)?.click(),
      },
      { key: "p", description: "Run or pause the simulated cell", run: () => state?.cell && cellButtons.run.click() },
      { key: "Escape", label: "Esc", description: "Back to live", run: () => journal.selectEntry(null) },
      ...viewport.keys,
    ],

    async enter() {
      for (
        const ownPollId = ++pollId;
        pollId === ownPollId;
        await sleep(state?.cell?.activity === "Picking" ? MOVING_POLL_MS : POLL_MS)
      ) {
        if (!document.hidden) await pollStation();
      }
    },
    leave: () => pollId++,
    drop: (dropped) => project.addFiles(dropped, "pictures"),
  };
}
