// Displaying numbers: text, tiles, tables and small charts.
import { createSvgElement, h } from "./dom.js";

export const formatFixed = (value, digits) =>
  Number.isFinite(value) ? value.toFixed(digits).replace(/^-(?=[0.]+$)/, "") : "–";
export const formatSignificant = (value) =>
  Number.isFinite(value) ? String(Number(value.toPrecision(value < 100 ? 2 : 3))) : "–";
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatCode = (code) => code.replaceAll("_", " ");
export const getBaseName = (path) => path.slice(path.lastIndexOf("/") + 1);

export function computeMedian(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const createNote = (text, severity = "") => h(`p.note.${severity}`, {}, text);
export const createTile = (value, label, severity = "") =>
  h(`div.tile.${severity}`, {}, h("b", {}, value), h("span", {}, label));
export const createTileRow = (...children) => h("div.tiles", {}, children);
export const createDefinitionList = (pairs) =>
  h(
    "dl",
    {},
    pairs.filter(Boolean).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

export function createMeter(fraction, severity = "") {
  const bar = h("i");
  bar.style.width = formatPercent(Math.min(fraction, 1));
  return h(`span.meter.${severity}`, {}, bar);
}

/** Each row is {cells, severity, current, onSelect}. */
export function createTable(label, headings, rows) {
  const createBodyRow = ({ cells, severity = "", current = false, onSelect }) => {
    const element = h(
      `tr.${severity}`,
      { ariaCurrent: current },
      cells.map((cell) => h("td", {}, cell)),
    );
    if (typeof cells[0] === "string") element.title = cells[0];
    if (onSelect) {
      Object.assign(element, { tabIndex: 0, onclick: onSelect });
      element.onkeydown = (event) => void (event.key === "Enter" && onSelect());
    }
    return element;
  };
  const head =
    headings &&
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((heading) => h("th", {}, heading)),
      ),
    );
  return h("table", { ariaLabel: label }, head, h("tbody", {}, rows.map(createBodyRow)));
}

/** Series are {values, severity}, oldest first, on one scale that includes zero. */
export function createLineChart(label, series, unit) {
  const allValues = series.flatMap((each) => each.values);
  const [low, high] = [Math.min(0, ...allValues), Math.max(1e-3, ...allValues)];
  const toChartY = (value) => 62 - (54 * (value - low)) / (high - low);
  const createTrace = ({ values, severity }) => {
    const points = values.map((value, index) => [52 + (240 * index) / Math.max(values.length - 1, 1), toChartY(value)]);
    const [cx, cy] = points.at(-1);
    return [
      createSvgElement("path", { class: severity, d: `M${points.join("L")}` }),
      createSvgElement("circle", { class: severity, cx, cy, r: 2.5 }),
    ];
  };
  const createAxisLabel = (value, text) =>
    createSvgElement("text", { x: 46, y: toChartY(value) + 3, "text-anchor": "end" }, text);
  return createSvgElement(
    "svg",
    { class: "chart", viewBox: "0 0 300 70", role: "img", "aria-label": label },
    createSvgElement("path", { d: `M52 ${toChartY(0)}H292` }),
    createAxisLabel(high, `${formatSignificant(high > -low / 100 ? high : 0)} ${unit}`),
    createAxisLabel(low, formatSignificant(low)),
    series.filter((each) => each.values.length).map(createTrace),
  );
}

export function createScatterChart(label, points, unit) {
  const maxRadius = points.reduce((maximum, [x, toChartY]) => Math.max(maximum, Math.hypot(x, toChartY)), 1e-4);
  return createSvgElement(
    "svg",
    { class: "chart", viewBox: "-150 -60 300 120", role: "img", "aria-label": label },
    createSvgElement("path", { d: "M-54 0H54M0 -54V54M-50 0a50 50 0 1 0 100 0a50 50 0 1 0 -100 0" }),
    createSvgElement("text", { x: 58, y: 3 }, `${formatSignificant(maxRadius)} ${unit}`),
    points.map(([x, toChartY]) =>
      createSvgElement("circle", { class: "good", cx: (50 * x) / maxRadius, cy: (50 * toChartY) / maxRadius, r: 1.8 }),
    ),
  );
}
