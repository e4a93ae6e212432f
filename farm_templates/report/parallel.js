// Parallel coordinates. Dragging along an axis chooses cases, here and in the table.

const MOST_LINES = 1200, MOST_AXES = 11, MOST_LEVELS = 12;

/** A scale for any column: its own few values as ticks, or a continuous range. */
function columnScale(column, rows, from, to, options = {}) {
  const sorted = sortedFinite(rows.map((row) => column.values[row]));
  const distinct = [...sorted.filter((value, index) => value !== sorted[index - 1])];
  if (!column.levels && distinct.length > 7) return scale(sorted, from, to, options);
  const places = new Map(distinct.map((value, index) => [value, index])), inset = options.pad ? 0.5 : 0;
  const span = distinct.length - 1 + 2 * inset;
  const place = (value) => from + (to - from) * (span ? (places.get(value) + inset) / span : 0.5);
  const every = Math.ceil(distinct.length / (options.levels ?? MOST_LEVELS));
  const ticks = distinct.filter((_, index) => index % every === 0)
    .map((value) => [value, column.levels ? clipped(column.levels[value], 14) : numberText(value)]);
  return Object.assign(place, { ticks, slot: Math.abs(to - from) / (span || 1) });
}

function parallelFigure(view, weights, choose) {
  const { cases, metric, ranked, ranks } = view, rows = [...ranked, ...view.pruned];
  if (!cases.varied.length || ranked.length < 2) return null;
  const strongest = new Set([...cases.varied].sort((a, b) => weights.get(b) - weights.get(a)).slice(0, MOST_AXES));
  const columns = [...cases.varied.filter((column) => strongest.has(column)), metric];
  const lacking = columns.map((column) => rows.some((row) => column.values[row] === null));
  const top = 38, bottom = 286, none = bottom + 24, left = 100, right = WIDE - 96;
  const picture = canvas(WIDE, lacking.includes(true) ? none + 12 : bottom + 14);
  const gap = (right - left) / (columns.length - 1), xs = columns.map((_, index) => Math.round(left + index * gap));
  const ys = columns.map((column) =>
    column === metric ? scale(view.range, bottom, top) : columnScale(column, rows, bottom, top));
  const height = (axis, row) => {
    const value = columns[axis].values[row], y = value === null ? NaN : ys[axis](value);
    return Number.isNaN(y) ? none : Math.round(10 * (y + Math.min(14, (ys[axis].slot ?? 0) / 5) * jitter(row))) / 10;
  };
  const trace = (row) => xs.map((x, axis) => (axis === 0 ? `M${x} ${height(0, row)}`
    : `C${x - 0.6 * gap} ${height(axis - 1, row)} ${x - 0.4 * gap} ${height(axis, row)} ${x} ${height(axis, row)}`));
  const lines = svg("g", { fill: "none" }), brushes = new Map();
  picture.append(lines);

  function draw() {
    const inside = (row) => [...brushes].every(([axis, [a, b]]) => height(axis, row) >= a && height(axis, row) <= b);
    const chosen = rows.filter(inside), drawn = sampled(chosen, MOST_LINES);
    const opacity = Math.max(0.22, Math.min(0.85, 6 / Math.sqrt(drawn.length)));
    const path = (row, stroke, more) => svg("path", { d: trace(row).join(""), stroke, ...more }, tip(view.describe(row)));
    const behind = brushes.size ? sampled(rows, MOST_LINES / 3).map((row) => path(row, GRID, {})) : [];
    const best = drawn.slice(0, 1).filter((row) => !Number.isNaN(ranks[row]));
    lines.replaceChildren(...behind,
      ...[...drawn].reverse().map((row) => path(row, Number.isNaN(ranks[row]) ? MUTED : shade(ranks[row]),
        { class: "case", "stroke-opacity": opacity, "stroke-width": drawn.length > 300 ? 0.8 : 1.3 })),
      ...best.flatMap((row) => [path(row, "#fff", { "stroke-width": 5 }), path(row, RED, { "stroke-width": 2.5 })]));
    return brushes.size ? chosen : null;
  }

  columns.forEach((column, axis) => {
    const x = xs[axis], last = column === metric, side = { "text-anchor": last ? "start" : "end" };
    const title = { "text-anchor": "middle", "font-weight": "bold", fill: INK };
    const name = clipped(column.name, Math.min(26, Math.floor(gap / 7))) + (ys[axis].log ? " (log)" : "");
    picture.append(line(x, top, x, bottom, INK), label(x, top - 16, name, title));
    if (last) colourBar(picture, view, ys[axis], x, top, bottom);
    const ticks = ys[axis].ticks.map(([value, text]) => [ys[axis](value), text]);
    for (const [y, text] of lacking[axis] ? [...ticks, [none, "not set"]] : ticks) {
      const at = last ? x + 17 : x - 8;
      // A white outline of its own keeps a label legible, in programs that lack paint-order too.
      const halo = { ...side, stroke: "#fff", "stroke-width": 3.5, "stroke-linejoin": "round", fill: "#fff" };
      picture.append(line(last ? x + 10 : x - 4, y, last ? x + 14 : x, y, INK));
      picture.append(label(at, y + 4, text, halo), label(at, y + 4, text, { ...side, fill: INK }));
    }
    addBrush(picture, x, top - 9, (lacking[axis] ? none : bottom) + 9, (range) => {
      range ? brushes.set(axis, range) : brushes.delete(axis);
      choose(draw());
    });
  });
  draw();

  const notes = [
    `One line for each case. Darker is ${metric.builtIn ? (view.sign > 0 ? "quicker" : "slower") : "better"}, and the thick line leads${view.pruned.length ? "; grey ones were pruned" : ""}.`,
    rows.length > MOST_LINES && `The best and a sample are drawn, about ${grouped(MOST_LINES)} of ${grouped(rows.length)}.`,
    cases.varied.length > MOST_AXES && `Of ${cases.varied.length} parameters, the ${MOST_AXES} most important have an axis.`,
    view.report.inferred && "The parameters were read from the commands.",
    "Drag along an axis to choose cases; click it to let go.",
  ];
  return figure("parallel", "Parameters and outcome", picture, notes.filter(Boolean).join(" "), { wide: true });
}

function colourBar(picture, view, y, x, top, bottom) {
  const bands = new Map();
  for (const row of view.ranked) bands.set(Math.round(y(view.metric.values[row])), view.ranks[row]);
  const stops = [...bands].sort((a, b) => a[0] - b[0])
    .map(([place, rank]) => svg("stop", { offset: (place - top) / (bottom - top), "stop-color": shade(rank) }));
  picture.append(svg("linearGradient", { id: "ranks", x2: 0, y2: 1 }, stops),
    svg("rect", { x, y: top, width: 10, height: bottom - top, fill: "url(#ranks)" }));
}

function addBrush(picture, x, top, bottom, change) {
  const window = svg("rect", { x: x - 7, width: 14, height: 0, fill: INK, "fill-opacity": 0.18, stroke: INK });
  const place = (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    return Math.min(bottom, Math.max(top, point.y));
  };
  let anchor = null;
  const stretch = (event) => {
    const range = [anchor, place(event)].sort((a, b) => a - b), wide = range[1] - range[0] > 3;
    fill(window, { y: range[0], height: wide ? range[1] - range[0] : 0 }, []);
    return wide ? range : null;
  };
  picture.append(window, svg("rect", {
    class: "brush", x: x - 14, y: top, width: 28, height: bottom - top, fill: "transparent",
    pointerdown: (event) => { anchor = place(event); event.target.setPointerCapture(event.pointerId); },
    pointermove: (event) => anchor !== null && stretch(event),
    pointerup: (event) => { if (anchor !== null) change(stretch(event)); anchor = null; },
  }));
}
