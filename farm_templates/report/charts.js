// Best so far, importance, one parameter's effect, learning curves, and the Pareto front.

const MOST_DOTS = 2500, MOST_BARS = 10;

function dots(view, rows, x, y, colour, count = rows.length) {
  const style = count > 400 ? { r: 1.8, "fill-opacity": 0.45 } : { r: 3.2, "fill-opacity": 0.7 };
  return svg("g", {}, rows.map((row) =>
    svg("circle", { cx: x(row), cy: y(row), fill: colour(row), ...style }, tip(view.describe(row)))));
}

const metricScale = (view) => scale(view.range, AREA.bottom, AREA.top, { pad: 0.04 });
const stateColour = (view) => (row) => (view.cases.state[row] === "done" ? BLUE : MUTED);

function plotNotes(view, drawn, rows) {
  const beyond = rows.filter((row) => !(view.metric.values[row] >= view.range[0] && view.metric.values[row] <= view.range.at(-1)));
  return (drawn.length < rows.length ? ` ${grouped(drawn.length)} of ${grouped(rows.length)} cases are drawn.` : "")
    + (beyond.length ? ` Outliers (${grouped(beyond.length)}) are drawn at the edge.` : "");
}

function progressFigure(view) {
  const { cases, metric, sign } = view, values = metric.values, rows = [...view.ranked, ...view.pruned];
  if (!view.ranked.length) return null;
  const inOrder = [...rows].sort((a, b) => cases.ended[a] - cases.ended[b] || a - b), turns = [];
  inOrder.forEach((row, index) => (turns[row] = index + 1));
  const x = scale(Float64Array.of(0, rows.length), AREA.left, AREA.right - 6, { log: false }), y = metricScale(view);
  const picture = axes(x, y, "cases, in the order that they ended", metric.name), records = [];
  for (const row of inOrder.filter((row) => cases.state[row] === "done")) {
    if (!records.length || sign * values[row] < sign * values[records.at(-1)]) records.push(row);
  }
  const steps = records.map((row, i) => (i ? `H${x(turns[row])}V` : `M${x(turns[row])} `) + y(values[row]));
  const drawn = [...new Set([...sampled(records, MOST_DOTS), ...sampled(rows, MOST_DOTS)])];
  picture.append(dots(view, drawn, (row) => x(turns[row]), (row) => y(values[row]), stateColour(view)));
  if (metric.builtIn) return figure("progress", "Duration", picture, `Each case's last attempt.${plotNotes(view, drawn, rows)}`);
  picture.append(svg("path", { d: `${[...new Set(steps)].join("")}H${x(rows.length)}`, fill: "none", stroke: RED, "stroke-width": 2 }));
  legend(picture, [["done", BLUE], ...(view.pruned.length ? [["pruned", MUTED]] : []), ["best so far", RED]], AREA.right);
  const among = cases.rows.length < view.report.counts.total ? " of those in this file" : "";
  const found = `The best came after ${counted(turns[records.at(-1)], "case")}${among}.`;
  return figure("progress", "Best so far", picture, found + plotNotes(view, drawn, rows));
}

function importanceFigure(view, weights) {
  const known = view.cases.varied.filter((column) => weights.get(column) !== null);
  if (!known.length) return null;
  const columns = known.sort((a, b) => weights.get(b) - weights.get(a)).slice(0, MOST_BARS);
  const names = columns.map((column) => clipped(column.name, 26));
  const area = { ...AREA, left: Math.max(AREA.left, 12 + Math.max(...names.map(textWidth))) };
  const x = scale(Float64Array.of(0, 100), area.left, area.right - 30, { log: false }), picture = canvas(HALF, TALL);
  const step = Math.min(56, (area.bottom - area.top) / columns.length), thick = Math.min(26, 0.68 * step);
  const first = (area.top + area.bottom - step * (columns.length - 1)) / 2;
  for (const [value] of x.ticks) picture.append(line(x(value), area.top, x(value), area.bottom, GRID));
  columns.forEach((column, index) => {
    const y = first + index * step, percent = 100 * weights.get(column);
    picture.append(
      svg("rect", { x: area.left, y: y - thick / 2, width: x(percent) - area.left, height: thick, fill: BLUE }),
      label(area.left - 8, y + 4, names[index], { class: "name", "text-anchor": "end", fill: INK }),
      label(x(percent) + 6, y + 4, `${Math.round(percent)}%`, { class: "share" }));
  });
  picture.append(line(area.left, area.top, area.left, area.bottom, INK));
  bottomAxis(picture, x, `variance in the rank of ${clipped(view.metric.name, 30)} explained (%)`, { ...area, right: x(100) });
  const caption = `Each parameter taken alone, over ${counted(view.fair.ranked.length, "case")} (ε² of ranks). `
    + "Interactions do not show" + (view.report.kind.startsWith("bayes") ? ", and an adaptive search ties parameters together." : ".");
  return figure("importance", "Parameter importance", picture, caption);
}

function effectFigure(view, weights, chosen = null) {
  const columns = view.cases.varied, rows = [...view.ranked, ...view.pruned];
  if (!columns.length || view.ranked.length < 2) return null;
  const column = columns[chosen] ?? columns.reduce((a, b) => (weights.get(b) > weights.get(a) ? b : a));
  const having = rows.filter((row) => Number.isFinite(column.values[row])), drawn = sampled(having, MOST_DOTS);
  const x = columnScale(column, having, AREA.left, AREA.right, { pad: 0.03, levels: 7 }), y = metricScale(view);
  const picture = axes(x, y, column.name + (x.log ? " (log)" : ""), view.metric.name);
  const spread = Math.min(50, 0.4 * (x.slot ?? 0));
  const across = (row) => x(column.values[row]) + spread * jitter(row), up = (row) => y(view.metric.values[row]);
  const best = having.filter((row) => row === view.ranked[0]);
  picture.append(dots(view, drawn, across, up, stateColour(view)));
  picture.append(...best.map((row) => svg("circle", { cx: across(row), cy: up(row), r: 4.5, fill: RED, stroke: "#fff" })));
  legend(picture, [["done", BLUE], ...(view.pruned.length ? [["pruned", MUTED]] : []), ["best", RED]], AREA.right);
  const picker = choice("Parameter", columns.map(({ name }) => name), columns.indexOf(column),
    (index) => byId("effect").replaceWith(effectFigure(view, weights, index)));
  const caption = `The other parameters vary freely.${plotNotes(view, drawn, having)}`;
  return figure("effect", "Effect of one parameter", picture, caption, { controls: [picker] });
}

function curvesFigure(view, chosen = null) {
  const { report, cases, ranks } = view;
  const metric = report.curves[chosen] ?? report.curves.find(({ name }) => name === view.metric.name) ?? report.curves[0];
  if (!metric) return null;
  const rows = new Map(cases.id.map((id, row) => [id, row]));
  const rank = (curve) => (Number.isNaN(ranks[rows.get(curve.id)]) ? 2 : ranks[rows.get(curve.id)]);
  const curves = [...metric.lines].sort((a, b) => rank(b) - rank(a) || b.id - a.id), leader = curves.at(-1);
  const goal = cases.metrics.find(({ name }) => name === metric.name)?.goal;
  const all = sortedFinite(curves.flatMap((curve) => curve.y)), range = withoutOutliers(all, goal);
  const x = scale(sortedFinite(curves.flatMap((curve) => curve.x)), AREA.left, AREA.right, { log: false, count: 7 });
  const y = scale(range, AREA.bottom, AREA.top, { pad: 0.04 });
  const picture = axes(x, y, leader.clock || "values logged", metric.name);
  const path = (curve, stroke, more) => {
    const drawn = (i) => i >= 0 && !Number.isNaN(curve.y[i]);
    const d = curve.y.map((value, i) => (drawn(i) ? `${drawn(i - 1) ? "L" : "M"}${x(curve.x[i])} ${y(value)}` : ""));
    const style = { fill: "none", stroke, "stroke-linejoin": "round", ...more };
    return svg("path", { d: d.join(""), ...style }, tip(view.describe(rows.get(curve.id))));
  };
  const faint = { class: "case", "stroke-opacity": curves.length > 80 ? 0.45 : 0.7, "stroke-width": 1.1 };
  picture.append(...curves.map((curve) => path(curve, rank(curve) > 1 ? MUTED : shade(rank(curve)), faint)));
  const entries = [["better", shade(0)], ["worse", shade(1)], ...(rank(curves[0]) > 1 ? [["not ranked", MUTED]] : [])];
  if (rows.get(leader.id) === view.ranked[0]) {
    picture.append(path(leader, "#fff", { "stroke-width": 5 }), path(leader, RED, { "stroke-width": 2.5 }));
    entries.unshift([`best (case ${leader.id})`, RED]);
  }
  legend(picture, entries, AREA.right);
  const picker = choice("Metric of the curves", report.curves.map(({ name }) => name), report.curves.indexOf(metric),
    (index) => byId("curves").replaceWith(curvesFigure(view, index)));
  const tried = report.counts.total - report.counts.pending;
  const caption = `${counted(curves.length, "case")}${curves.length < tried ? ` of ${grouped(tried)}` : ""}, `
    + `coloured by rank in ${view.metric.name}.${range.length < all.length ? " Outliers are drawn at the edge." : ""}`;
  return figure("curves", "Learning curves", picture, caption, { controls: [picker] });
}

function frontFigure(view) {
  const { report, cases } = view;
  const metrics = report.objectives.map((name) => cases.measures.find((column) => column.name === name));
  if (!report.front || metrics.includes(undefined)) return null;
  const { front, all } = paretoFront(cases, metrics), [first, second] = metrics;
  const range = (metric) => withoutOutliers(sortedFinite(all.map((row) => metric.values[row])), metric.goal);
  const x = scale(range(first), AREA.left, AREA.right, { pad: 0.04 });
  const y = scale(range(second), AREA.bottom, AREA.top, { pad: 0.04 });
  const picture = axes(x, y, `${first.name} (${first.goal})`, `${second.name} (${second.goal})`);
  const across = (row) => x(first.values[row]), up = (row) => y(second.values[row]);
  picture.append(dots(view, sampled(all, MOST_DOTS), across, up, () => MUTED));
  picture.append(dots(view, sampled(front, MOST_DOTS), across, up, () => RED));
  legend(picture, [["on the front", RED], ["beaten", MUTED]], AREA.right);
  const caption = `${counted(front.length, "case")} of ${grouped(all.length)} that no other beats in every objective`
    + (metrics.length > 2 ? `; two of the ${metrics.length} are drawn.` : ".");
  return figure("front", "Pareto front", picture, caption);
}
