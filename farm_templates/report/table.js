// The table of cases: sorted, searched, and shown a page at a time.

const PAGE = 25;

function tableColumns(report) {
  const cases = report.cases, order = report.states;
  const of = (column) => ({ name: column.name, keys: column.values, number: !column.levels, source: column,
    text: (row) => cellText(column, row, 6) });
  return [
    { name: "id", keys: cases.id, number: true, text: (row) => String(cases.id[row]) },
    { name: "state", keys: cases.state.map((state) => order.indexOf(state)), text: (row) => cases.state[row] },
    ...[...cases.varied, ...cases.metrics].map(of),
    { name: "duration", keys: cases.duration, number: true, source: cases.measures.at(-1),
      text: (row) => durationText(cases.duration[row]) },
    { name: "command", keys: cases.command, command: true, text: (row) => cases.command[row] ?? "" },
  ];
}

/** Draws the table. Returns the function that narrows it to some rows, or with null to all. */
function showTable(view) {
  const { report, cases } = view, columns = tableColumns(report);
  const body = html("tbody"), place = html("span", { id: "place" });
  let sorter = columns.find((column) => column.source === view.metric), sign = view.sign;
  let chosen = null, search = "", rows = [], page = 0, doneFirst = true;

  function arrange() {
    const keys = sorter.keys, searched = columns.filter((column) => !column.number);
    const found = (row) => String(cases.id[row]) === search
      || searched.some((column) => column.text(row).toLowerCase().includes(search));
    const tier = (row) => (keys[row] === null || Number.isNaN(keys[row]) ? 2 : +(doneFirst && cases.state[row] !== "done"));
    rows = (chosen ?? cases.rows).filter((row) => !search || found(row));
    rows.sort((a, b) => tier(a) - tier(b) || (keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : a - b));
    heads.forEach((head, index) =>
      head.setAttribute("aria-sort", columns[index] !== sorter ? "none" : sign > 0 ? "ascending" : "descending"));
    turnTo(0);
  }

  function turnTo(number) {
    page = number;
    const shown = rows.slice(page * PAGE, (page + 1) * PAGE);
    const cell = (column, row) => html("td", { class: column.command ? "command" : column.number ? "number" : null },
      column.command ? html("code", {}, column.text(row)) : column.text(row));
    body.replaceChildren(...shown.map((row) => html("tr", {}, columns.map((column) => cell(column, row)))));
    const span = shown.length ? `${grouped(page * PAGE + 1)}–${grouped(page * PAGE + shown.length)}` : "0";
    place.textContent = `${span} of ${grouped(rows.length)}${chosen ? " chosen" : ""}`;
    back.disabled = page === 0;
    on.disabled = (page + 1) * PAGE >= rows.length;
  }

  function sortBy(column) {
    sign = column === sorter ? -sign : column.source?.goal === "maximize" ? -1 : 1;
    [sorter, doneFirst] = [column, false];
    arrange();
  }

  const heads = columns.map((column) => html("th", { scope: "col", class: column.number ? "number" : null },
    html("button", { click: () => sortBy(column) }, column.name)));
  const back = html("button", { click: () => turnTo(page - 1) }, "Previous");
  const on = html("button", { click: () => turnTo(page + 1) }, "Next");
  const box = html("input", { type: "search", placeholder: "Search", "aria-label": "Search the cases",
    input: () => { search = box.value.trim().toLowerCase(); arrange(); } });
  const fixed = cases.params.filter((column) => !cases.varied.includes(column));
  const example = cases.rows.find((row) => fixed.every((column) => column.values[row] !== null)) ?? 0;
  const notes = [
    "Each metric's last value.",
    fixed.length > 0 && `In every case: ${fixed.map((column) => `${column.name} = ${cellText(column, example)}`).join(", ")}.`,
    cases.command.includes(null) && "To keep this file small, most commands are left out; farm results has them all.",
    report.columnsLeftOut > 0 && `Left out: ${counted(report.columnsLeftOut, "column")}.`,
  ];
  byId("cases").replaceChildren(
    html("div", { class: "bar" }, html("h2", {}, "Cases"), box, place, back, on),
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body)),
    html("p", {}, html("small", {}, notes.filter(Boolean).join(" "))));
  arrange();
  return (some) => { chosen = some; arrange(); };
}
