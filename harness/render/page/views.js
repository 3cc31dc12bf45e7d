// The parts of the page. One that follows the filters is {node, show(chosen)}; `filter`, in app.js,
// changes them.

const NO_FILTERS = Object.fromEntries(FILTERS.map((key) => [key, ""]));

function sectionView({ title, text, code: lines, styles, columns, rows: cells, finding, timeline }) {
  return section(title,
    text && html("p", {}, text),
    lines && html("pre", {}, lines),
    columns && html("div", { class: "card fitted" }, table(styles, columns, cells)),
    isRecord(finding) && findingView(finding),
    timeline && html("div", { class: "card fitted" }, timelinePlot(timeline)));
}

// A line for each cause, with the most urgent in the open.
function causesView() {
  const [FEW, MOST_OPEN, MOST] = [8, 40, 300];
  const groups = [...groupBy(rows.filter((row) => packed.names[row.group] !== ""),
    (row) => row.group * TONES.length + row.tone).values()]
    .sort((a, b) => a[0].tone - b[0].tone || b.length - a.length);
  const lines = (some) => html("div", { class: "card causes" },
    table("tnt", ["status", "count", "what"], some.slice(0, MOST).map((group) => {
      const [first] = group;
      const click = () => filter({ ...NO_FILTERS, group: String(first.group) }, true);
      return [badge(first.tone, first.status), whole(group.length),
        html("button", { class: "link", click }, packed.names[first.group])];
    })));
  const more = (title, some) => some.length > 0 &&
    folded(title, [lines(some), some.length > MOST && quiet(`These are the first ${MOST}; the results below have them all.`)]);
  const urgent = groups.filter(([row]) => row.tone <= NOTED);
  const others = groups.slice(urgent.length);
  const open = Math.min(MOST_OPEN, Math.max(FEW, urgent.filter(([row]) => row.tone < NOTED).length));
  return groups.length > 0 && html("section", {},
    urgent.length > 0 && [
      html("h2", {}, outline.kind === "diff" ? "What changed" : "What went wrong"),
      lines(urgent.slice(0, open)),
    ],
    more(`${whole(urgent.length - open)} more`, urgent.slice(open)),
    more(`Known or not tested, and why (${whole(others.length)})`, others));
}

function menu(key, title, values) {
  const node = html("select", { "aria-label": title, change: () => filter({ [key]: ["", ...values][node.selectedIndex] }) },
    html("option", {}, `every ${title}`), values.map((value) => html("option", {}, value)));
  return { node, show: () => { node.selectedIndex = values.indexOf(state[key]) + 1; } };
}

function filtersView() {
  const search = html("input", {
    type: "search", "aria-label": "search", "aria-keyshortcuts": "/", placeholder: "Search cases, kernels, causes  ( / )",
    input: () => filter({ text: search.value }),
  });
  const menus = [["op", distinct("op")], ["backend", distinct("backend")],
    ["device", outline.severalDevices ? distinct("device").map(String) : []]]
    .filter(([, values]) => values.length > 1).map(([key, values]) => menu(key, key, values));
  const chips = [...groupBy(rowsInOrder("status"), (row) => row.status)].map(([status, some]) => {
    // `same` covers results of any tone.
    const tone = status === "same" && some.some((row) => row.tone === PASS) ? PASS : some[0].tone;
    const click = () => filter({ status: state.status === status ? "" : status, group: "" });
    return [status, html("button", { class: `badge ${TONES[tone].name}`, click },
      sign(tone), `${whole(some.length)} ${status.replaceAll("_", " ")}`)];
  });
  const clear = html("button", { class: "plain", click: () => { search.focus(); filter(NO_FILTERS); } }, "Clear");
  const node = html("div", { class: "filters", role: "search" }, search, menus.map((each) => each.node), clear,
    html("div", { class: "chips" }, chips.map(([, chip]) => chip)));
  function show() {
    if (search.value !== state.text) search.value = state.text;
    for (const each of menus) each.show();
    for (const [status, chip] of chips) chip.setAttribute("aria-pressed", String(state.status === status));
    clear.disabled = FILTERS.every((key) => state[key] === "");
  }
  return { node, show };
}

function matrixCell(op, backend, some) {
  const counts = TONES.map(() => 0);
  for (const row of some) counts[row.tone]++;
  const tones = [...TONES.keys()].filter((tone) => counts[tone] > 0);
  const words = tones.map((tone) => `${whole(counts[tone])} ${TONES[tone].word}`).join(", ");
  const chosen = state.op === op && state.backend === backend;
  return html("button", {
    class: `cell ${TONES[tones[0]].name}`, tabindex: -1, title: words, "aria-pressed": String(chosen),
    "aria-label": `${op} on ${backend}: ${words}`,
    click: () => filter(chosen ? { op: "", backend: "" } : { op, backend }, true),
  }, tones.map((tone) => html("span", { class: TONES[tone].name }, `${TONES[tone].sign} ${whole(counts[tone])}`)));
}

// The matrix is one stop for Tab; the arrow keys move within it.
function moveInMatrix(event) {
  const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!steps) return;
  event.preventDefault();
  const lines = event.currentTarget.rows;
  let row = event.target.closest("tr").sectionRowIndex;
  let column = event.target.closest("td").cellIndex;
  for (let cell; (cell = lines[(row += steps[0])]?.cells[(column += steps[1])]);) {
    const button = cell.querySelector("button");
    if (button) {
      [event.target.tabIndex, button.tabIndex] = [-1, 0];
      return button.focus();
    }
  }
}

function matrixView() {
  const columns = distinct("backend");
  const plotted = rows.some((row) => row.share >= 0);
  const body = html("tbody", { keydown: moveInMatrix });
  const key = [...groupBy(rowsInOrder("status"), (row) => row.tone).keys()]
    .map((tone) => `${TONES[tone].sign} ${TONES[tone].word}`).join("  ·  ");
  const node = html("section", {},
    html("div", { class: "heading" }, html("h2", {}, "Ops and backends"), quiet(key)),
    html("div", { class: `card matrix${plotted ? "" : " fitted"}` }, html("table", {},
      html("thead", {}, html("tr", {}, html("th", {}, "op"), columns.map((name) => html("th", {}, name)),
        plotted && html("th", { class: "plot" }, "each result's largest error, against its bound", stripAxis()))),
      body)));
  function show({ broad }) {
    const ops = [...groupBy(broad, (row) => row.op)].sort(([a], [b]) => (a < b ? -1 : 1));
    refill(body, ops.map(([op, some]) => {
      const cells = groupBy(some, (row) => row.backend);
      return html("tr", {}, html("th", { scope: "row" }, code(op)),
        columns.map((name) => html("td", {}, cells.has(name) && matrixCell(op, name, cells.get(name)))),
        plotted && html("td", { class: "plot" }, strip(state.backend ? cells.get(state.backend) ?? [] : some)));
    }));
    (body.querySelector("[aria-pressed=true]") ?? body.querySelector("button"))?.setAttribute("tabindex", 0);
    node.hidden = ops.length === 0;
  }
  return { node, show };
}

function beforeAndAfterView() {
  const node = html("section");
  function show({ narrow }) {
    const plot = beforeAndAfter(narrow);
    node.hidden = !plot;
    refill(node, html("h2", {}, "Errors before and after"), html("div", { class: "card fitted" }, plot));
  }
  return { node, show };
}

// The last column: a time, an error, or nothing.
function measureColumn() {
  if (outline.kind === "bench") {
    const slowest = new Map([...groupBy(rows, (row) => row.name)].map(([name, some]) =>
      [name, some.reduce((most, row) => Math.max(most, row.milliseconds || 0), 0)]));
    return ["time", (row) => row.milliseconds > 0 && [`${row.milliseconds} ms`,
      html("span", { class: "bar", style: `width: ${(10 * row.milliseconds) / slowest.get(row.name)}rem` })]];
  }
  return rows.some((row) => row.share >= 0) && ["error / bound", (row) =>
    [row.oldShare >= 0 && html("span", { class: "quiet" }, `${shareText(row.oldShare)} → `), shareText(row.share)]];
}

function resultLine(row, measured, open) {
  const opened = html("tr", { class: "opened" });
  const button = html("button", { class: "link", "aria-expanded": "false", click: toggle },
    html("span", {}, row.name.split(/(?<=[/,])/).map((part) => [part, html("wbr")])));
  const message = row.message !== "" &&
    html("p", { class: outline.kind === "run" || outline.kind === "triage" ? "quiet repeated" : "quiet" }, row.message);
  const first = html("tr", {},
    html("td", {}, badge(row.tone, row.status)),
    html("td", { class: "name" }, button, message),
    outline.kind !== "fleet" && html("td", { class: "whole" }, code(row.op)),
    html("td", { class: "whole" }, code(row.kernel), outline.severalDevices && quiet(`device ${row.device}`)),
    measured && html("td", { class: "number" }, measured[1](row)));
  function toggle() {
    opened.hidden = !opened.hidden;
    button.setAttribute("aria-expanded", String(!opened.hidden));
    if (!opened.firstChild) opened.append(html("td", { colspan: first.cells.length }, detailsView(row)));
  }
  opened.hidden = true;
  if (open) toggle();
  return [first, opened];
}

function resultsView() {
  const PAGE = 50;
  let [shown, start] = [[], 0];
  const measured = measureColumn();
  const title = html("h2", { tabindex: -1 }, "Results");
  const total = html("p", { class: "quiet", role: "status" });
  const place = html("span", { class: "quiet" });
  const body = html("tbody");
  const orders = [...ORDERS.keys()];
  const order = html("select", { change: () => filter({ order: orders[order.selectedIndex] }) },
    orders.map((name) => html("option", {}, name)));
  const turn = (text, step) => html("button", { class: "plain", click() { start += step; draw(); reveal(); } }, text);
  const [previous, next] = [turn("Previous", -PAGE), turn("Next", PAGE)];
  const pager = html("nav", { class: "pager", "aria-label": "pages of results" }, previous, next, place);
  const titles = { fleet: ["name", "GPU"], selftest: ["planted fault", "op", "kernel"],
    watch: ["where", "op", "on"] }[outline.kind];
  const node = html("section", {},
    html("div", { class: "heading" }, title, total, html("label", { class: "quiet" }, "order by ", order)),
    html("div", { class: "card results" }, html("table", {},
      html("thead", {}, html("tr", {}, ["status", ...titles ?? ["case", "op", "kernel"]].map((text) => html("th", {}, text)),
        measured && html("th", { class: "number" }, measured[0]))),
      body)),
    pager);
  function draw() {
    const page = shown.slice(start, start + PAGE);
    const opens = (row, i) => shown.length === 1 || (start + i === 0 && row.tone === FAIL) ||
      (outline.kind === "triage" && row.tone <= KNOWN);
    refill(body, page.map((row, i) => resultLine(row, measured, opens(row, i))),
      page.length === 0 && html("tr", {}, html("td", { colspan: 5, class: "quiet" }, "Nothing matches these filters.")));
    refill(place, `${whole(start + 1)} to ${whole(start + page.length)} of ${whole(shown.length)}`);
    previous.disabled = start === 0;
    next.disabled = start + PAGE >= shown.length;
    pager.style.display = shown.length > PAGE ? "" : "none";
  }
  function reveal() {
    title.focus({ preventScroll: true });
    node.style.scrollMarginTop = `${(document.querySelector(".filters")?.offsetHeight ?? 0) + 16}px`;
    node.scrollIntoView();
  }
  function show({ narrow }) {
    [shown, start] = [narrow, 0];
    order.selectedIndex = Math.max(0, orders.indexOf(state.order));
    refill(total, narrow.length < rows.length && `${whole(narrow.length)} of `, whole(rows.length),
      state.group !== "" && ` · ${packed.names[Number(state.group)] ?? ""}`);
    draw();
  }
  return { node, show, reveal };
}
