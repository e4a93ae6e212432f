// Elements and numbers. Text only ever enters the page as text nodes.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child !== null && child !== false) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);

function choice(label, options, chosen, change) {
  const items = options.map((text, index) => html("option", { selected: index === chosen }, text));
  return html("select", { "aria-label": label, change: (event) => change(event.target.selectedIndex) }, items);
}

function numberText(value, digits = 4) {
  if (value === null) return "";
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "∞" : "-∞";
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e15) return String(value);
  if (size < 1e-4 || size >= 1e6) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return String(Number(value.toPrecision(Math.max(digits, Math.ceil(Math.log10(size))))));
}

const grouped = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const clipped = (text, most) => (text.length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

function timeUnit(seconds) {
  return [[86400, "d", "days"], [3600, "h", "hours"], [60, "min", "minutes"]].find(([size]) => seconds >= 2 * size)
    ?? [1, "s", "seconds"];
}

function durationText(seconds) {
  const [size, unit] = timeUnit(seconds);
  return seconds === null ? "" : `${numberText(seconds / size, 3)} ${unit}`;
}

const hoursText = (hours) => (hours >= 100 ? grouped(Math.round(hours)) : hours.toPrecision(hours < 1 ? 2 : 3));
