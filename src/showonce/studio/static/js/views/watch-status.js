// A station's state and its results, as numbers and as an overlay on the frame.
import { createSection } from "../controls.js";
import {
  computeMedian,
  createDefinitionList,
  createLineChart,
  createMeter,
  createNote,
  createTable,
  createTile,
  createTileRow,
  formatCode,
  formatFixed,
  formatSignificant,
} from "../display.js";
import { COLOURS } from "../painter.js";

export function drawResult(painter, { picks, refusals }) {
  for (const refusal of refusals) painter.drawPolygon(refusal.outline, COLOURS.bad);
  for (const pick of picks) {
    painter.drawPolygon(pick.outline, COLOURS.good, { fillOpacity: pick === picks[0] ? 0.25 : 0 });
    painter.drawLines(pick.fingers, COLOURS.warn, { closed: true, fillOpacity: 0.5, width: 1 });
  }
  for (const refusal of refusals) painter.drawLabel(refusal.outline, formatCode(refusal.reason), COLOURS.bad);
  for (const [index, pick] of picks.entries()) {
    painter.drawLabel([...pick.outline, ...pick.fingers.flat()], `${index + 1} · ${pick.part}`, COLOURS.good);
  }
}

export function renderResult({ picks, refusals, detail, outcome }) {
  const createCells = ({ part, robot_from_tool: pose, error_mm }, index) => [
    `${index + 1}  ${part}`,
    ...pose.slice(0, 3).map((row) => formatFixed(row[3], 2)),
    formatSignificant(error_mm),
  ];
  return [
    picks.length > 0 &&
      createTable(
        "Picks",
        ["Pick", "x", "y", "z", "± mm"],
        picks.map((pick, index) => ({ cells: createCells(pick, index) })),
      ),
    refusals.map((refusal) => createNote(`${refusal.part}: ${refusal.detail}`, "warn")),
    !refusals.length && detail && createNote(detail, { fault: "bad", refused: "warn" }[outcome]),
  ];
}

export function renderStation({ ready, problems, connections, ports, cycle_ms, cell }) {
  const [readiness, severity] = { true: ["Ready", "good"], false: ["Not ready", "bad"], null: ["Unknown", ""] }[ready];
  const preparing = cell?.activity && cell.activity !== "Picking";
  return createSection(
    "Station",
    createTileRow(
      preparing ? createTile("Starting", "station", "warn") : createTile(readiness, "station", severity),
      createTile(connections ?? "–", "robots linked"),
      createTile(formatSignificant(computeMedian(cycle_ms)), "ms, median"),
    ),
    cycle_ms.length > 1 && createLineChart("Cycle times", [{ values: cycle_ms, severity: "good" }], "ms"),
    !preparing &&
      Object.entries(problems).map(([component, text]) => createNote(`${component}: ${text}`, ready ? "" : "warn")),
    cell?.verdict && createNote(cell.verdict, cell.verdict.startsWith("Lifted") ? "good" : "warn"),
    createDefinitionList([
      cell?.attempts > 0 && ["Parts lifted", `${cell.lifted} of ${cell.attempts}`],
      ...Object.entries(ports).map(([link, port]) => [`${link.toUpperCase()} port`, port]),
    ]),
  );
}

export function renderRefusals({ refusals, faults }) {
  const counts = [
    [refusals, "warn"],
    [faults, "bad"],
  ].flatMap(([counted, severity]) => Object.entries(counted).map((pair) => [...pair, severity]));
  const maxCount = Math.max(...counts.map(([, count]) => count));
  const rows = counts
    .sort((a, b) => b[1] - a[1])
    .map(([reason, count, severity]) => ({
      cells: [formatCode(reason), createMeter(count / maxCount, severity), count],
    }));
  return createSection(
    "Refusals and faults",
    rows.length ? createTable("Refusals by reason", null, rows) : createNote("None so far."),
  );
}
