// The cases as columns, their ranking, and the statistics. A row is an index into the columns.

async function unpack(text) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const revived = (values) => values.map((value) => (typeof value === "string" ? Number(value) : value));

function prepare(report) {
  const cases = report.cases, order = new Intl.Collator("en", { numeric: true }).compare;
  let id = 0;
  cases.id = cases.id.map((step) => (id += step));
  cases.state = cases.state.map((code) => report.states[code]);
  cases.rows = cases.id.map((_, row) => row);
  for (const column of [...cases.params, ...cases.metrics]) {
    column.values = revived(column.values);
    if (!column.levels) continue;
    const sorted = column.levels.map((_, code) => code).sort((a, b) => order(column.levels[a], column.levels[b]));
    const places = [];
    sorted.forEach((code, place) => (places[code] = place));
    column.levels = sorted.map((code) => column.levels[code]);
    column.values = column.values.map((code) => (code === null ? null : places[code]));
  }
  for (const curve of report.curves.flatMap((metric) => metric.lines)) curve.y = revived(curve.y);
  cases.varied = cases.params.filter(({ values }) => {
    const tried = cases.rows.filter((row) => cases.state[row] !== "pending" || values[row] !== null);
    return tried.some((row) => !Object.is(values[row], values[tried[0]]));
  });
  const duration = { name: "duration (s)", values: cases.duration, goal: "minimize", builtIn: true };
  cases.measures = [...cases.metrics.filter((column) => column.goal && !column.levels), duration];
  return report;
}

const cellText = (column, row, digits) =>
  column.levels ? (column.levels[column.values[row]] ?? "") : numberText(column.values[row], digits);

/** By row: from 0, the best, to 1. Ties share their mean. */
function ranksOf(ranked, values) {
  const ranks = new Float64Array(values.length).fill(NaN);
  for (let first = 0, end = 0; first < ranked.length; first = end) {
    while (end < ranked.length && values[ranked[end]] === values[ranked[first]]) end++;
    for (let i = first; i < end; i++) ranks[ranked[i]] = (first + end - 1) / 2 / Math.max(1, ranked.length - 1);
  }
  return ranks;
}

/** What every figure shows: one metric, and the cases that are done ranked by it. */
function outlook(report, metric) {
  const cases = report.cases, sign = metric.goal === "minimize" ? 1 : -1, values = metric.values;
  const valued = cases.rows.filter((row) => values[row] !== null && !Number.isNaN(values[row]));
  const ranked = valued.filter((row) => cases.state[row] === "done");
  ranked.sort((a, b) => sign * (values[a] - values[b]) || a - b);
  const ranks = ranksOf(ranked, values);
  // Statistics leave out the cases that a shrunk file holds only for being the best.
  const picked = new Set(cases.picked), drawn = ranked.filter((row) => !picked.has(row));
  const fair = picked.size && drawn.length ? { ranked: drawn, ranks: ranksOf(drawn, values) } : { ranked, ranks };
  const pruned = valued.filter((row) => cases.state[row] === "pruned");
  const range = withoutOutliers(sortedFinite([...ranked, ...pruned].map((row) => values[row])), metric.goal);
  const describe = (row) => [`case ${cases.id[row]}`,
    ...[metric, ...cases.varied.slice(0, 12)].map((column) => `${column.name} = ${cellText(column, row)}`)].join("\n");
  return { report, cases, metric, sign, ranked, ranks, fair, pruned, range, describe };
}

function hash(number) {
  for (const factor of [0x85ebca6b, 0xc2b2ae35]) number = Math.imul(number ^ (number >>> 15), factor);
  return (number >>> 0) / 2 ** 32;
}

/** The first few, and others picked by a hash, since a stride could fall in step with a grid. */
function sampled(rows, most) {
  if (rows.length <= most) return rows;
  const share = most / rows.length;
  return rows.filter((row, index) => index < 10 || hash(row + 1) < share);
}

/** The share of the variance in rank that a parameter explains alone, less what chance would give (epsilon squared). */
function importance(view, column) {
  const { ranked, ranks } = view.fair, sorted = sortedFinite(sampled(ranked, 5000).map((row) => column.values[row]));
  const bins = Math.max(3, Math.min(16, Math.round(Math.sqrt(ranked.length) / 1.5)));
  const discrete = column.levels || new Set(sorted).size <= Math.max(bins, Math.min(32, ranked.length / 3));
  const edges = Array.from({ length: bins - 1 }, (_, index) => quantile(sorted, (index + 1) / bins));
  const groups = new Map();
  let total = 0;
  for (const row of ranked) {
    const value = column.values[row], offset = ranks[row] - 0.5;
    let key = value;
    if (!discrete && Number.isFinite(value)) for (key = 0; value >= edges[key]; ) key++;
    const group = groups.get(key) ?? groups.set(key, { count: 0, sum: 0 }).get(key);
    group.count += 1;
    group.sum += offset;
    total += offset ** 2;
  }
  if (!total || 2 * groups.size > ranked.length) return null;
  const between = [...groups.values()].reduce((sum, group) => sum + group.sum ** 2 / group.count, 0);
  return Math.max(0, 1 - (total - between) / (ranked.length - groups.size) / (total / (ranked.length - 1)));
}

/** The rows that no other beats in all of these metrics. */
function paretoFront(cases, metrics) {
  const losses = (row) => metrics.map(({ goal, values }) => (goal === "minimize" ? 1 : -1) * (values[row] ?? NaN));
  const points = cases.rows.filter((row) => cases.state[row] === "done").map((row) => ({ row, loss: losses(row) }))
    .filter((point) => !point.loss.some(Number.isNaN));
  points.sort((a, b) => a.loss.map((loss, i) => loss - b.loss[i]).find(Boolean) ?? 0);
  const beats = (a, b) => a.loss.every((loss, i) => loss <= b.loss[i]) && a.loss.some((loss, i) => loss < b.loss[i]);
  const front = [];
  for (const point of points) {
    const rivals = metrics.length === 2 ? front.slice(-1) : front;
    if (!rivals.some((rival) => beats(rival, point))) front.push(point);
  }
  return { front: front.map((point) => point.row), all: points.map((point) => point.row) };
}

/** The best point by its mean over the repeats, among those with the most repeats done. */
function bestPoint(view) {
  const { cases, metric, sign } = view, points = new Map();
  const shared = cases.params.filter((column) => column.name !== view.report.repeats);
  for (const row of cases.rows.filter((row) => cases.state[row] === "done")) {
    const key = shared.map((column) => column.values[row]).join();
    (points.get(key) ?? points.set(key, []).get(key)).push(row);
  }
  const most = [...points.values()].reduce((count, rows) => Math.max(count, rows.length), 0);
  let best = null;
  for (const rows of points.values()) {
    const values = rows.map((row) => metric.values[row]).filter((value) => value !== null);
    const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
    if (rows.length < most || Number.isNaN(mean) || (best && sign * mean >= sign * best.mean)) continue;
    const deviation = Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / (values.length - 1));
    best = { rows, mean, deviation, shared };
  }
  return best;
}
