// The journal: inspect an earlier request, and replay it under the current files.
import { getJson, postJson } from "../api.js";
import { createButton, createSection } from "../controls.js";
import { createNote, createTable, formatCode } from "../display.js";
import { h, setChildren, updateChildren } from "../dom.js";

const PAGE_SIZE = 30;
const REFRESH_MS = 1000; // listing a full journal takes time from the station
const TONES = { refused: "warn", fault: "bad" };

/** `onChoose()` is called when `selected` changes; null means live. */
export function createJournalPanel(viewport, onChoose) {
  let entries = [];
  let before = null;
  let lastReadTime = -Infinity;
  const list = h("div.limited");
  const replayResults = h("div.stack", { role: "group", ariaLabel: "Replay" });
  const replay = createButton("Replay", replayEntries, {
    title: "Run again under the station's files as they are now",
  });
  const older = createButton("Older", () => showPage(entries.at(-1).number));
  const newest = createButton("Live", () => {
    journal.selectEntry(null);
    return showPage(null);
  });

  function showPage(number) {
    before = number;
    return loadEntries();
  }

  async function loadEntries() {
    lastReadTime = performance.now();
    entries = await getJson("station/journal", before ? { count: PAGE_SIZE, before } : { count: PAGE_SIZE });
    render();
  }

  async function replayEntries() {
    const numbers = (journal.selected ? [journal.selected] : entries).map((entry) => entry.number).reverse();
    const replayed = await viewport.showBusy("Replaying", postJson("station/replay", { numbers }));
    const mismatches = replayed.filter((each) => each.problem || each.differences.length);
    setChildren(
      replayResults,
      replayed.length
        ? createNote(
            `${replayed.length - mismatches.length} of ${replayed.length} replayed the same.`,
            mismatches.length ? "warn" : "good",
          )
        : createNote("Only requests for picks or offsets can be replayed."),
      mismatches.map((each) => createNote(`${each.number}: ${each.problem || each.differences.join("; ")}`)),
    );
    replayResults.scrollIntoView({ block: "nearest" });
  }

  function createEntryRow(entry) {
    const { request, outcome, reason, picks } = entry.result;
    const summary = picks.length ? `${picks.length} to pick` : formatCode(reason === "none" ? outcome : reason);
    return {
      cells: [
        `${entry.number}  ${formatCode(request)}`,
        summary,
        new Date(entry.time).toLocaleTimeString([], { hourCycle: "h23" }),
      ],
      severity: TONES[outcome],
      current: entry.number === journal.selected?.number,
      onSelect: () => journal.selectEntry(entry.number === journal.selected?.number ? null : entry),
    };
  }

  function render() {
    const content = [entries.map((entry) => entry.number), journal.selected?.number];
    updateChildren(list, content, () =>
      entries.length ? createTable("Journal", null, entries.map(createEntryRow)) : createNote("No entries."),
    );
    replay.textContent = journal.selected ? `Replay ${journal.selected.number}` : "Replay these";
    [replay.disabled, older.disabled, newest.disabled] = [
      !entries.length,
      entries.length < PAGE_SIZE,
      !journal.selected && !before,
    ];
  }

  const journal = {
    element: createSection("Journal", list, replayResults),
    buttons: [newest, older, replay],
    selected: null,

    selectEntry(entry) {
      journal.selected = entry;
      setChildren(replayResults);
      render();
      onChoose();
    },

    refreshIfDue: () => performance.now() - lastReadTime > REFRESH_MS && loadEntries(),

    reset() {
      [entries, before] = [[], null];
      journal.selectEntry(null);
    },
  };
  return journal;
}
