// What each worker did, and where the hours went.

const USES = Object.keys(COLOURS), LOST = ["failed", "interrupted", "idle"];
const sumOf = (hours, uses) => uses.reduce((sum, use) => sum + hours[use], 0);

function timelineFigure(report) {
  if (!report.timeline) return null;
  const { workers, length, pauses } = report.timeline, lanes = workers.reduce((sum, worker) => sum + worker.slots, 0);
  const lane = Math.max(1, Math.min(20, 320 / lanes)), gap = Math.min(5, 60 / workers.length), named = lane >= 11;
  const names = workers.map((worker) => clipped(`${worker.job} ${worker.host}`, 28));
  const left = named ? Math.max(AREA.left, 12 + Math.max(...names.map(textWidth))) : 70, top = 28;
  const area = { left, right: WIDE - 14, top, bottom: top + lanes * lane + workers.length * gap + 3 };
  const units = Object.entries(report.hours).filter(([, hours]) => sumOf(hours, USES) > 0);
  const picture = canvas(WIDE, area.bottom + 52 + 44 * units.length), [size, , unit] = timeUnit(length);
  const x = scale(Float64Array.of(0, length / size), area.left, area.right, { log: false, count: 10 });
  const box = (start, end, y, height, fill, text, seam = 0) => {
    const width = x(end / size) - x(start / size);
    return svg("rect", { x: x(start / size), y, height, fill, width: Math.max(0.6, width - (width > 4 ? seam : 0)) }, tip(text));
  };
  let y = top;
  workers.forEach((worker, index) => {
    const height = worker.slots * lane, about = `job ${worker.job} on ${worker.host}: ${worker.ending}`;
    picture.append(box(worker.start, worker.end, y, height, COLOURS.idle, about));
    if (named) picture.append(label(left - 8, y + height / 2 + 4, names[index], { "text-anchor": "end" }));
    picture.append(svg("g", {}, worker.blocks.map(([slot, start, end, use, id, count]) => {
      const what = `${count > 1 ? `${count} attempts, mostly` : `case ${id},`} ${USES[use]}, ${durationText(end - start)}`;
      const thick = lane - (worker.slots > 1 && lane > 4);
      return box(start, end, y + slot * lane, thick, COLOURS[USES[use]], `${what}\n${about}`, count > 1 ? 0 : 1);
    })));
    y += height + gap;
  });
  if (!named) picture.append(label(left - 8, (top + area.bottom) / 2, "workers", { "text-anchor": "end", fill: INK }));
  for (const { at, seconds } of pauses) {
    picture.append(svg("line", { x1: x(at / size), x2: x(at / size), y1: top - 4, y2: area.bottom, stroke: INK,
      "stroke-dasharray": "3 3" }, tip(`a pause of ${durationText(seconds)}`)));
  }
  bottomAxis(picture, x, `${unit}${pauses.length ? " at work" : " since the first worker started"}`, area);
  legend(picture, USES.filter((use) => report.hours.cpu[use] > 0).map((use) => [use, COLOURS[use]]), area.right);
  units.forEach(([name, hours], index) => hoursBar(picture, name.toUpperCase(), hours, area, area.bottom + 52 + 44 * index));

  const paused = durationText(pauses.reduce((sum, pause) => sum + pause.seconds, 0));
  const caption = [
    "A row for each worker and slot. Idle is time that a job held with no case in it.",
    pauses.length > 0 && `Dashed lines stand for pauses with no worker, ${paused} in all.`,
    workers.length < report.timeline.of && `${workers.length} of ${grouped(report.timeline.of)} workers are drawn; the hours are of all.`,
    report.hours.cpu.interrupted > 0 && "Of interrupted time, a case that keeps checkpoints loses only a part.",
  ];
  return figure("timeline", "Workers", picture, caption.filter(Boolean).join(" "), { wide: true });
}

function hoursBar(picture, name, hours, area, y) {
  const total = sumOf(hours, USES), uses = USES.filter((use) => hours[use] > 0);
  let x = area.left;
  picture.append(label(x - 8, y + 11, `${name}-h`, { "text-anchor": "end", fill: INK }));
  for (const use of uses) {
    const width = ((area.right - area.left) * hours[use]) / total;
    picture.append(svg("rect", { x, y, width, height: 14, fill: COLOURS[use] }));
    x += width;
  }
  picture.append(label(area.left, y + 30, uses.map((use) => `${hoursText(hours[use])} ${use}`).join("  ·  ")));
}
