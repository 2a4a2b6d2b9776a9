// Matches and rejected candidates: on the image, and as tables.

import {
  createDefinitionList,
  createNote,
  createScatterChart,
  createTable,
  createTile,
  createTileRow,
  formatFixed,
  formatPercent,
  formatSignificant,
} from "../display.js";
import { h } from "../dom.js";
import { COLOURS, getJawSegments } from "../painter.js";

const MAX_GAIN = 1000;
const MAX_LABEL_COUNT = 60;
const MAX_ROW_COUNT = 200;

/** Errors are mostly far under a pixel, so bars are drawn longer: by the power of ten that keeps each on its part. */
export function computeErrorBarGain(matches) {
  const computeMaxGain = ({ x, y, outline, sigma_x, sigma_y }) =>
    Math.max(...outline.map(([u, v]) => Math.hypot(u - x, v - y))) / Math.max(sigma_x, sigma_y);
  return Math.max(10 ** Math.floor(Math.log10(Math.min(MAX_GAIN, ...matches.map(computeMaxGain)))), 1);
}

function drawErrorBars(painter, { x, y, sigma_x, sigma_y }, gain) {
  const [across, down] = [gain * sigma_x, gain * sigma_y];
  painter.drawLines(
    [
      [
        [x - across, y],
        [x + across, y],
      ],
      [
        [x, y - down],
        [x, y + down],
      ],
    ],
    COLOURS.mark,
  );
}

const listExtentPoints = ({ outline, grasps }) => [...outline, ...grasps.flatMap(getJawSegments).flat()];

export function drawMatches(painter, { matches, rejected, gain }, selected) {
  const getStyle = (each) => ({ width: each === selected ? 2.5 : 1.5, fillOpacity: each === selected ? 0.3 : 0 });
  for (const each of rejected)
    painter.drawPolygon(each.outline, COLOURS.bad, each === selected ? getStyle(each) : { shadow: false });
  for (const match of matches) {
    painter.drawPolygon(match.outline, COLOURS.good, getStyle(match));
    for (const grasp of match.grasps) painter.drawGrasp(grasp);
    drawErrorBars(painter, match, gain);
  }
  matches.forEach((match, index) => {
    if (index < MAX_LABEL_COUNT || match === selected)
      painter.drawLabel(listExtentPoints(match), `${index + 1} · ${formatFixed(match.score, 2)}`, COLOURS.good);
  });
  if (selected?.reason)
    painter.drawLabel(selected.outline, `rejected · ${formatFixed(selected.score, 2)}`, COLOURS.bad);
}

function renderMatch(match) {
  const formatWithSigma = (value, sigma, digits, unit) =>
    `${formatFixed(value, digits)} ± ${formatSignificant(sigma)}${unit}`;
  return [
    match.reason && createNote(`Rejected: ${match.reason}`, "bad"),
    match.cut && createNote("It reaches past the image's border.", "warn"),
    !match.refined && !match.reason && createNote("This pose is an estimate, not a sub-pixel fit.", "warn"),
    createDefinitionList([
      ["x", formatWithSigma(match.x, match.sigma_x, 3, " px")],
      ["y", formatWithSigma(match.y, match.sigma_y, 3, " px")],
      ["Angle", formatWithSigma(match.angle, match.sigma_angle, 3, "°")],
      ["Scale", formatFixed(match.scale, 4)],
      ["Coverage, clutter", `${formatPercent(match.coverage)}, ${formatPercent(match.clutter)}`],
    ]),
  ];
}

export function renderMatches({ matches, rejected, find_ms, advice }, selected, onSelect) {
  const createRows = (list, severity) =>
    list.slice(0, MAX_ROW_COUNT).map((each, index) => ({
      cells: [
        severity ? each.name : `${index + 1}  ${each.name}`,
        formatFixed(each.x, 2),
        formatFixed(each.y, 2),
        formatFixed(each.angle, 2),
        formatFixed(each.score, 2),
      ],
      severity,
      current: each === selected,
      onSelect: () => onSelect(each),
    }));
  return [
    createTileRow(
      createTile(matches.length, "found", matches.length ? "good" : "warn"),
      createTile(rejected.length, "rejected"),
      createTile(formatSignificant(find_ms), "ms to find"),
    ),
    selected && h("div.stack", { role: "group", ariaLabel: "Chosen" }, renderMatch(selected)),
    matches.length > 0 && createTable("Matches", ["Match", "x", "y", "Angle", "Score"], createRows(matches)),
    matches.length > MAX_ROW_COUNT && createNote(`The CSV has all ${matches.length}.`),
    rejected.length > 0 &&
      createTable("Rejected", ["Rejected", "x", "y", "Angle", "Score"], createRows(rejected, "bad")),
    advice && createNote(advice),
  ];
}

export function renderScatter({ frames, spreads }) {
  const hasMm = spreads[0].rms_mm !== null;
  const createCells = (each, index) => [
    `${index + 1}  ${each.name}`,
    `${each.seen}/${frames}`,
    hasMm ? formatSignificant(each.rms_mm) : null,
    formatSignificant(each.rms_px),
    formatSignificant(each.worst_px),
    formatSignificant(each.rms_deg),
    formatSignificant(each.worst_deg),
  ];
  const headings = ["Match", "Seen", hasMm ? "RMS mm" : null, "RMS px", "Worst px", "RMS °", "Worst °"].filter(Boolean);
  const createRows = spreads.map((each, index) => ({
    cells: createCells(each, index).filter(Boolean),
    severity: each.seen < frames ? "warn" : "",
  }));
  return [
    createScatterChart(
      "Each position about its mean",
      spreads.flatMap((each) => each.offsets_px),
      "px",
    ),
    h("div.limited", {}, createTable("Scatter", headings, createRows)),
    spreads.some((each) => each.seen < frames) &&
      createNote("Some were not at their place in every frame. Did anything move?", "warn"),
  ];
}
