// Scales, axes and figures. Styles are attributes, so that a saved figure stands alone.

const INK = "#1b1f24", SOFT = "#5c6570", GRID = "#e8ebee", MUTED = "#c3c9d0";
// Okabe and Ito's colours, which colour-blind readers can tell apart.
const BLUE = "#0072b2", SKY = "#56b4e9", GREEN = "#009e73", ORANGE = "#e69f00", RED = "#d55e00", PINK = "#cc79a7";
const COLOURS = { done: BLUE, pruned: SKY, running: GREEN, failed: RED, interrupted: ORANGE, idle: "#dfe3e8" };
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [232, 221, 40]];
const WIDE = 1144, HALF = 554, TALL = 300;

/** Dark for the best (0), light for the worst (1). */
function shade(share) {
  const place = Math.min(share, 0.9999) * (VIRIDIS.length - 1), low = Math.floor(place);
  return `rgb(${VIRIDIS[low].map((part, i) => Math.round(part + (VIRIDIS[low + 1][i] - part) * (place - low)))})`;
}

const sortedFinite = (values) => new Float64Array(values.filter(Number.isFinite)).sort();
const quantile = (sorted, share) => sorted[Math.round(share * (sorted.length - 1))];

function wantsLog(sorted) {
  const low = sorted[0], high = sorted.at(-1);
  return low > 0 && high / low >= 30 && quantile(sorted, 0.5) - low < 0.25 * (high - low);
}

function linearTicks(low, high, count, whole) {
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(whole ? 1 : 0, power * [1, 2, 5, 10].find((factor) => factor * power >= 0.8 * rough));
  const first = Math.ceil(low / step - 1e-9), length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

function logTicks(low, high, count) {
  const powers = linearTicks(Math.log10(low) - 1, Math.log10(high), count + 1, true);
  const factors = high / low > 1000 ? [1] : [1, 3];
  return powers.flatMap((power) => factors.map((f) => Number(`${f}e${power}`))).filter((t) => t >= low && t <= high);
}

/** Maps sorted values to pixels. Values beyond the ends are drawn at them. */
function scale(sorted, from, to, { log = wantsLog(sorted), pad = 0, count = 6 } = {}) {
  const forward = log ? Math.log : (value) => value, back = log ? Math.exp : (value) => value;
  const least = forward(sorted[0] ?? 0), most = forward(sorted.at(-1) ?? 1);
  const alike = most - least <= 1e-9 * Math.abs(least);
  const slack = alike ? Math.abs(least) / 10 || 1 : (most / 2 - least / 2) * 2 * pad;
  const low = least - slack, high = most + slack;
  const place = (value) => {
    const share = log && value <= 0 ? 0 : (forward(value) / 2 - low / 2) / (high / 2 - low / 2);
    return Math.round(10 * (from + Math.min(1, Math.max(0, share)) * (to - from))) / 10;
  };
  const whole = sorted.length > 0 && sorted.every(Number.isInteger);
  const ticks = log ? logTicks(back(low) * 0.999, back(high) * 1.001, count)
    : Number.isFinite(high - low) ? linearTicks(low, high, count, whole) : [];
  const text = (value) => (Math.abs(value) >= 1e7 && Number(value.toPrecision(3)) === value
    ? value.toExponential().replace("+", "") : Math.abs(value) >= 1e4 ? grouped(value) : numberText(value, 7));
  return Object.assign(place, { ticks: ticks.map((value) => [value, text(value)]), log });
}

/** A few runs that diverged must not flatten all the others. */
function withoutOutliers(sorted, goal) {
  if (sorted.length < 8 || !goal) return sorted;
  const spread = 12 * (quantile(sorted, 0.85) - quantile(sorted, 0.15));
  if (!spread) return sorted;
  const middle = quantile(sorted, 0.5), reach = sorted[0] > 0 ? Math.max(spread, 30 * middle) : spread;
  return sorted.filter((value) => (goal === "minimize" ? value - middle <= reach : middle - value <= reach));
}

const label = (x, y, text, attributes = {}) => svg("text", { x, y, fill: SOFT, ...attributes }, text);
const line = (x1, y1, x2, y2, stroke, attributes = {}) => svg("line", { x1, y1, x2, y2, stroke, ...attributes });
const tip = (text) => svg("title", {}, text);

const FONT = "Helvetica Neue, Helvetica, Arial, sans-serif", ruler = html("canvas").getContext("2d");
ruler.font = `12px ${FONT}`;
const textWidth = (text) => Math.ceil(ruler.measureText(text).width);

/** Spreads rows evenly from -0.5 to 0.5, so that those with one value do not hide each other. */
const jitter = (row) => ((row * 0.618034) % 1) - 0.5;

function canvas(width, height) {
  const font = { "font-family": FONT, "font-size": 12 };
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, width, height, role: "img", ...font });
}

const AREA = { left: 62, right: HALF - 14, top: 28, bottom: TALL - 44 };

function bottomAxis(picture, x, title, area) {
  const { left, right, bottom } = area, middle = { "text-anchor": "middle" };
  picture.append(line(left, bottom, right, bottom, INK));
  for (const [value, text] of x.ticks) {
    picture.append(line(x(value), bottom, x(value), bottom + 4, INK), label(x(value), bottom + 17, text, middle));
  }
  picture.append(label((left + right) / 2, bottom + 36, clipped(title, 90), { ...middle, fill: INK }));
}

function axes(x, y, xTitle, yTitle) {
  const picture = canvas(HALF, TALL), { left, right, top, bottom } = AREA;
  for (const [value, text] of y.ticks) {
    picture.append(line(left, y(value), right, y(value), GRID));
    picture.append(label(left - 7, y(value) + 4, text, { "text-anchor": "end" }));
  }
  const turned = { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle", fill: INK };
  picture.append(line(left, top, left, bottom, INK), label(0, 0, clipped(yTitle, 38), turned));
  bottomAxis(picture, x, xTitle, AREA);
  return picture;
}

/** One row of [text, colour] that ends at `right`. */
function legend(picture, entries, right, y = 14) {
  for (const [text, fill] of [...entries].reverse()) {
    right -= textWidth(text) + 14;
    picture.append(svg("rect", { x: right, y: y - 9, width: 10, height: 10, rx: 2, fill }), label(right + 14, y, text));
    right -= 12;
  }
}

function save(picture, name) {
  const copy = picture.cloneNode(true);
  copy.querySelectorAll(".brush, title").forEach((node) => node.remove());
  const file = new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
  html("a", { href: URL.createObjectURL(file), download: `${name}.svg` }).click();
}

function figure(id, title, picture, caption, { wide = false, controls = [] } = {}) {
  picture.setAttribute("aria-label", title);
  const saving = html("button", { title: "Save as a vector image", click: () => save(picture, id) }, "SVG");
  return html("figure", { id, class: wide && "wide" },
    html("div", { class: "bar" }, html("h2", {}, title), controls, saving), picture, html("figcaption", {}, caption));
}
