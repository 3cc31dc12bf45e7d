// Errors against their bounds, and maps of a tensor. Results that lie close together share a mark,
// so a plot's size does not grow with the report's.

const picture = (width, height, label, ...children) =>
  svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, children);
const line = (style, x1, y1, x2, y2) => svg("line", { class: style, x1, y1, x2, y2 });
const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
const figure = (caption, ...children) => html("figure", {}, children, html("figcaption", {}, caption));

// A share of the bound as a place from 0 to 1. Exact and infinite errors have the ends. Between
// them, the 4 decades below the bound get as much room as the 8 above.
function placeOf(share) {
  if (share === 0) return 0;
  if (share === Infinity) return 1;
  const decades = Math.log10(share);
  return 0.5 + 0.4 * Math.max(-1, Math.min(1, decades / (decades < 0 ? 4 : 8)));
}

const TICKS = [[0, "exact"], [1e-3, "0.1%"], [1e-1, "10%"], [1, "bound"], [1e3, "1e3×"], [1e6, "1e6×"], [Infinity, "∞"]];

function mark(tone, x, y, count, title) {
  const r = Math.min(2.5 + Math.log10(count) * 1.2, 6);
  const shape = [
    `M${-r} ${-r}L${r} ${r}M${r} ${-r}L${-r} ${r}`,
    `M0 ${-r - 1}L${r + 1} 0L0 ${r + 1}L${-r - 1} 0Z`,
    `M0 ${-r - 1}L${r + 1} ${r}H${-r - 1}Z`,
  ][tone] ?? `M${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
  const style = `${tone === FAIL ? "cross" : "mark"} ${TONES[tone].name}`;
  return svg("path", { d: shape, class: style, transform: `translate(${x} ${y})` }, svg("title", {}, title));
}

// Lists of rows of one tone in one spot, with the most urgent last, to be drawn on top.
const spots = (some, spotOf) =>
  [...groupBy(some, (row) => spotOf(row) * TONES.length + row.tone).values()]
    .sort((a, b) => b[0].tone - a[0].tone);

const spotTitle = (spot, errors) =>
  `${whole(spot.length)} ${TONES[spot[0].tone].word}, such as ${spot[0].name} on ${spot[0].kernel}: ${errors}`;

const STRIP = { width: 440, height: 26, margin: 16, steps: 50 };
const stripX = (place) => STRIP.margin + place * (STRIP.width - 2 * STRIP.margin);

const stripAxis = () => picture(STRIP.width, 14, "from exact, through the bound, to infinite",
  TICKS.map(([share, text]) => label(stripX(placeOf(share)), 11, "middle", text)));

// A step away from the bound, so that no mark lies on it or across it.
function stepOf(share, steps) {
  const step = Math.round(placeOf(share) * steps);
  return share > 1 ? Math.max(step, steps / 2 + 1) : Math.min(step, steps / 2 - 1);
}

function strip(some) {
  const { width, height, steps } = STRIP;
  const measured = some.filter((row) => row.share >= 0);
  const largest = measured.reduce((most, row) => Math.max(most, row.share), 0);
  const words = measured.length ? `largest error: ${shareText(largest)} of the bound` : "no errors measured";
  // A result can fail within its bound, and must not hide among the passes there.
  const mixed = measured.some((row) => row.tone !== PASS && row.share <= 1);
  const lane = (row) => height / 2 + (!mixed || row.share > 1 ? 0 : row.tone === PASS ? 6 : -6);
  return picture(width, height, words,
    svg("rect", { class: "beyond", x: width / 2, width: width / 2, height }),
    TICKS.map(([share]) => stripX(placeOf(share)))
      .map((x) => line(x === width / 2 ? "limit" : "grid", x, 0, x, height)),
    spots(measured, (row) => stepOf(row.share, steps)).map((spot) =>
      mark(spot[0].tone, stripX(stepOf(spot[0].share, steps) / steps), lane(spot[0]), spot.length,
        spotTitle(spot, shareText(spot[0].share)))));
}

function beforeAndAfter(some) {
  const [width, height, left, top, steps] = [560, 300, 76, 12, 40];
  const x = (place) => left + place * (width - left - 20);
  const y = (place) => top + (1 - place) * (height - top - 48);
  const at = (share) => stepOf(share, steps);
  const pairs = some.filter((row) => row.share >= 0 && row.oldShare >= 0);
  const style = (share) => (share === 1 ? "limit" : "grid");
  return pairs.length > 0 && figure(
    `Errors against the bound, for ${counted(pairs.length, "job")} of both runs that differ or fail. Above the diagonal, the error grew.`,
    picture(width, height, "each changed job's error before and after",
      svg("rect", { class: "beyond", x: x(0), y: y(1), width: x(1) - x(0), height: y(0.5) - y(1) }),
      TICKS.map(([share, text]) => [placeOf(share)].map((place) => [
        line(style(share), x(place), y(0), x(place), y(1)), label(x(place), y(0) + 18, "middle", text),
        line(style(share), x(0), y(place), x(1), y(place)), label(left - 10, y(place) + 4, "end", text),
      ])),
      line("diagonal", x(0), y(0), x(1), y(1)),
      label(x(0.5), height - 12, "middle", "before"),
      svg("g", { transform: `translate(12 ${y(0.5)}) rotate(-90)` }, label(0, 0, "middle", "after")),
      spots(pairs, (row) => at(row.oldShare) * (steps + 1) + at(row.share)).map((spot) =>
        mark(spot[0].tone, x(at(spot[0].oldShare) / steps), y(at(spot[0].share) / steps), spot.length,
          spotTitle(spot, `${shareText(spot[0].oldShare)} to ${shareText(spot[0].share)}`)))));
}

function heatKey(x, y) {
  const step = 24;
  return [
    [...Array(10).keys()].map((d) =>
      svg("rect", { x: x + d * step, y, width: step, height: 8, style: `fill: var(--heat${d})` })),
    [0, 3, 6, 9].map((d) => label(x + d * step, y + 21, "middle", d ? `1e${d}×` : "bound")),
  ];
}

// A square is whole where all of its elements are concerned, and small where only some are.
function heatMap(map, tensor) {
  const lines = list(map.rows).map(String);
  const heat = list(map.heat);
  const columns = lines[0]?.length ?? 0;
  const size = Math.max(8, Math.min(22, Math.floor(512 / columns), Math.floor(192 / lines.length)));
  const [left, top] = [46, 18];
  const bottom = top + lines.length * size;
  const square = (row, column, inset, paint) => svg("rect", {
    x: left + column * size + inset, y: top + row * size + inset,
    width: size - 1 - 2 * inset, height: size - 1 - 2 * inset,
    class: paint ? "heat" : "beyond", style: paint && `fill: var(${paint})`,
  });
  const squares = lines.map((marks, row) => [...marks].map((shown, column) => [
    shown !== "#" && square(row, column, 0),
    shown !== "." && square(row, column, shown === "+" ? size / 6 : 0,
      heat.length ? `--heat${Number(heat[row]?.[column]) || 0}` : "--fail"),
  ]));
  const ticks = (count, room) => [...Array(count).keys()].filter((i) => i % Math.ceil(room / size) === 0);
  const along = list(map.along).map((indices, dim) => indices !== "all" && `dim ${dim}: ${indices}`)
    .filter(Boolean).join("; ");
  const many = map.rows_per_line * map.columns_per_mark > 1;
  return figure([
    `${tensor}${map.shape ? ` [${list(map.shape).join(", ")}]` : ""}: dim ${map.column_dim} across`,
    map.column_dim > 0 ? ", the dims before it down. " : ". ",
    many && `A square stands for ${map.rows_per_line} × ${map.columns_per_mark} elements, a small one for some of them. `,
    along && `Only along ${along}.`,
  ], picture(left + Math.max(columns * size + 20, 250), bottom + (heat.length ? 38 : 6), `map of ${tensor}; ${along}`,
    squares,
    ticks(columns, 8 * String(columns * map.columns_per_mark).length + 10).map((i) =>
      label(left + (i + 0.5) * size, 12, "middle", i * map.columns_per_mark)),
    ticks(lines.length, 15).map((i) => label(left - 6, top + (i + 0.5) * size + 3, "end", i * map.rows_per_line)),
    heat.length > 0 && heatKey(left, bottom + 10)));
}

// How many elements used up to 0.001 of their bound, up to 0.01, and so on.
function decadeBars(counts) {
  const [step, floor, right] = [28, 96, 4];
  const width = step * counts.length + 8;
  const tallest = Math.log10(1 + Math.max(...counts));
  const short = new Intl.NumberFormat("en", { notation: "compact" });
  const wrong = counts.slice(right).reduce((sum, count) => sum + count, 0);
  return figure("How many elements had how large an error; both scales are logarithmic.",
    picture(width, floor + 22, `${counted(wrong, "element")} beyond the bound`,
      line("grid", 0, floor, width, floor),
      counts.map((count, i) => {
        const height = (Math.log10(1 + count) / tallest) * (floor - 18);
        return count > 0 && [
          svg("rect", { x: i * step + 2, y: floor - height, width: step - 4, height,
            style: `fill: var(${i < right ? "--pass" : `--heat${i - right}`})` }),
          label((i + 0.5) * step, floor - height - 4, "middle", short.format(count)),
        ];
      }),
      line("limit", right * step, 0, right * step, floor),
      [[1, "0.1%"], [4, "bound"], [7, "1e3×"], [10, "1e6×"], [13, "1e9×"]]
        .map(([i, text]) => label(i * step, floor + 15, "middle", text))));
}

// A lane for each process: a bar for the calls in each slice of time, and a cross for each finding.
function timelinePlot({ seconds, slices, lanes }) {
  const [LEFT, SLICE, LANE, BAR] = [130, 6, 52, 30];
  const [width, bottom] = [LEFT + slices * SLICE + 30, lanes.length * LANE];
  const most = Math.max(1, ...lanes.flatMap((lane) => lane.calls.map((each) => each.count)));
  const timeOf = (slice) => `${Number(((slice * seconds) / slices).toPrecision(3))} s`;
  const bar = (base, { slice, count, text }) => {
    const height = 2 + (BAR - 2) * Math.sqrt(count / most);
    return svg("rect", { class: "mark pass", x: LEFT + slice * SLICE, y: base - height, width: SLICE - 1, height },
      svg("title", {}, `${timeOf(slice)}: ${counted(count, "call")}, starting with ${text}`));
  };
  const drawn = lanes.map(({ name, calls, findings }, i) => {
    const base = (i + 1) * LANE;
    return [label(LEFT - 10, base - 4, "end", name.slice(0, 20)), line("grid", LEFT, base, width - 30, base),
      calls.map((each) => bar(base, each)),
      [...groupBy(findings, (each) => each.slice)].map(([slice, some]) =>
        mark(FAIL, LEFT + (slice + 0.5) * SLICE, base - BAR - 9, 100, some.map((each) => each.text).join("; ")))];
  });
  const ticks = [0, 1, 2, 3, 4, 5].map((n) => (n * slices) / 5)
    .map((slice) => label(LEFT + slice * SLICE, bottom + 16, "middle", timeOf(slice)));
  return figure("Bars count the calls that have digests, or the launches that were replayed. A cross is where an op or a kernel first varied. Point at either for its line.",
    picture(width, bottom + 22, "each process's calls over time", drawn, ticks));
}
