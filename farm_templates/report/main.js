// Puts the page together.

const tile = (title, value, ...notes) => html("div", { class: "tile" },
  html("span", {}, title), html("b", {}, value), notes.map((note) => html("span", {}, note)));

function bestTile({ report, cases, metric, ranked, fair }, point) {
  if (metric.builtIn && ranked.length) {
    const [least, middle, most] = [ranked[0], quantile(fair.ranked, 0.5), ranked.at(-1)].map((row) => metric.values[row]);
    return tile("Median duration", durationText(middle), [least, most].sort((a, b) => a - b).map(durationText).join(" to "));
  }
  if (!ranked.length) return null;
  const row = point ? point.rows[0] : ranked[0];
  const columns = cases.varied.filter((column) => column.values[row] !== null && column.name !== report.repeats);
  const params = clipped(columns.map((column) => `${column.name} ${cellText(column, row, 3)}`).join(", "), 120);
  const spread = point && point.deviation >= 0 ? ` ± ${numberText(point.deviation, 2)}` : "";
  const who = point ? `mean of ${counted(point.rows.length, "repeat")}` : `case ${cases.id[row]}`;
  const title = `${metric.goal === "minimize" ? "Lowest" : "Highest"} ${metric.name}`;
  return tile(title, numberText(point ? point.mean : metric.values[row]) + spread, params ? `${who}: ${params}` : who);
}

function showTiles(view) {
  const { counts, hours, states, timeline, repeats } = view.report;
  const spent = Object.entries(hours).filter(([, own]) => sumOf(own, USES) > 0).map(([unit, own]) => {
    const lost = sumOf(own, LOST), all = sumOf(own, USES);
    return tile(`${unit.toUpperCase()}-hours`, hoursText(all),
      `${hoursText(all - lost)} used, ${hoursText(lost)} lost (${Math.round((100 * lost) / all)}%)`);
  });
  const present = states.filter((state) => counts[state]).sort((a, b) => counts[b] - counts[a]);
  byId("tiles").replaceChildren(...[
    bestTile(view, repeats ? bestPoint(view) : null),
    tile("Cases", grouped(counts.total), present.map((state) => `${grouped(counts[state])} ${state}`).join(", ")),
    timeline && tile("Time at work", durationText(timeline.length), counted(timeline.of, "worker")),
    ...spent,
  ].filter(Boolean));
}

function showFailures({ failures, counts }) {
  if (!failures.length) return;
  const rest = counts.failed - failures.reduce((sum, group) => sum + group.count, 0);
  const groups = failures.map((group, index) => html("details", { open: index === 0 },
    html("summary", {}, html("b", {}, `${grouped(group.count)} × ${group.cause}`), html("code", {}, group.line)),
    html("p", {}, `${group.count > 1 ? "Cases" : "Case"} ${group.cases}`),
    group.examples.map(({ id, tail }, number) => html("details", { open: number === 0, class: "tail" },
      html("summary", {}, `The end of case ${id}'s output`), html("pre", {}, tail || "(no output)")))));
  const more = rest > 0 ? [html("p", {}, `farm cases --state failed lists the other ${grouped(rest)}.`)] : [];
  byId("failures").append(html("h2", {}, "Failures"), ...groups, ...more);
}

function show(report, metric, timeline) {
  const view = outlook(report, metric), { measures, varied } = report.cases, goals = ["minimize", "maximize"];
  const weights = new Map(varied.map((column) => [column, importance(view, column)]));
  byId("controls").replaceChildren("Rank by",
    choice("Metric", measures.map(({ name }) => name), measures.indexOf(metric), (i) => show(report, measures[i], timeline)),
    choice("Goal", ["lowest is best", "highest is best"], goals.indexOf(metric.goal),
      (i) => show(report, Object.assign(metric, { goal: goals[i] }), timeline)));
  showTiles(view);
  const figures = [parallelFigure(view, weights, showTable(view)), frontFigure(view), progressFigure(view),
    importanceFigure(view, weights), curvesFigure(view), effectFigure(view, weights), timeline];
  byId("figures").replaceChildren(...figures.filter(Boolean));
}

async function main() {
  const report = prepare(await unpack(byId("data").textContent)), { cases, counts } = report;
  const kind = report.kind[0].toUpperCase() + report.kind.slice(1);
  byId("about").textContent = `${kind}${report.active ? ", still running" : ""} · ${report.written}`;
  const sample = `To stay small, this file holds ${grouped(cases.rows.length)} of ${grouped(counts.total)} cases: `
    + `${cases.measures[0].builtIn ? "" : `the best by ${cases.measures[0].name}, `}some failures and a random sample. Counts and hours are of all.`;
  const warnings = [...report.warnings, ...(cases.rows.length < counts.total ? [sample] : [])];
  byId("warnings").append(...warnings.map((text) => html("p", { class: "warning" }, text)));
  show(report, cases.measures[0], timelineFigure(report));
  showFailures(report);
}

main().then(() => (document.body.dataset.state = "ready"), (error) => {
  byId("about").textContent = `This report could not be drawn: ${error}`;
  document.body.dataset.state = "failed";
  console.error(error);
});
