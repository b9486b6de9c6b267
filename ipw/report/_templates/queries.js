// The table of queries. A row is its place in the columns. The address holds the filter, the order and the open query.
const [head, body, filter, count, more] = ["thead tr", "tbody", "input", "output", "#more"].map((selector) =>
  document.querySelector(`#queries ${selector}`),
);
const about = JSON.parse(document.getElementById("data-about").textContent);
const shown = Object.keys(about.headings);
const isText = (name) => ["query_id", "outcome", "category", "answer"].includes(name);
const opened = new Set();
const blocks = {};
let columns, haystacks, limit = 100, drawing = 0;

// A large block is the base64 of its deflated JSON.
async function unpacked(block) {
  if (typeof block !== "string") return block;
  const text = atob(block), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

const read = (name) => unpacked(JSON.parse(document.getElementById(`data-${name}`).textContent));
// Only `about` and `table` come before this script.
const parsed = new Promise((done) => addEventListener("DOMContentLoaded", done));
const data = (name) => (blocks[name] ??= parsed.then(() => read(name)));
const ready = read("table").then((table) => (columns = table));
const [whole, rounded] = [{ maximumFractionDigits: 0 }, { maximumSignificantDigits: 3 }].map((how) => new Intl.NumberFormat("en", how));
const number = (value) => (value == null ? "unknown" : (value >= 100 ? whole : rounded).format(value));
const state = () => new URLSearchParams(location.hash.slice(1));
const outcomeOf = (row) => about.outcomes[columns.outcome[row]];
const keyOf = (row) => ({ query: columns.query_id[row], repeat: columns.repeat?.[row] || "" });
const addressOf = (values) => `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;

function remember(changes) {
  history.replaceState(null, "", addressOf({ ...Object.fromEntries(state()), ...changes }));
}

function linkTo(row, text) {
  const link = make("a", "", text);
  link.href = addressOf(keyOf(row));
  link.addEventListener("click", () => link.hash === location.hash && follow());
  return link;
}

// Every word must be found. Those that name a verdict or a warning's code ask for it, unless they are in quotes.
async function matching(wanted) {
  const rows = [...columns.query_id.keys()];
  if (!wanted) return rows;
  const texts = await data("texts");
  haystacks ??= rows.map((row) => {
    const cells = [columns.query_id[row], columns.outcome[row], outcomeOf(row), columns.category?.[row]];
    return [...cells, ...Object.values(texts[row])].join("\n").toLowerCase();
  });
  const marks = ["correct", "unscored", "wrong", ...new Set(columns.marks)].join(" ").split(" ");
  const tests = [...wanted.toLowerCase().matchAll(/"([^"]+)"|\S+/g)].map(([word, phrase]) =>
    marks.includes(word)
      ? (row) => columns.marks[row].split(" ").includes(word)
      : (row) => haystacks[row].includes(phrase ?? word),
  );
  return rows.filter((row) => tests.every((test) => test(row)));
}

function sort(rows, name, up) {
  shown.forEach((own, i) => (head.cells[i].ariaSort = own !== name ? null : up ? "ascending" : "descending"));
  if (!shown.includes(name)) return;
  const values = columns[name];
  const order = isText(name) ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
  rows.sort((a, b) => (values[a] == null) - (values[b] == null) || order(values[a], values[b]) * (up ? 1 : -1));
}

function rowOf(row) {
  const opener = make("button", "", columns.query_id[row]);
  const cells = shown.map((name) => {
    const value = columns[name][row];
    if (!isText(name)) return make("td", name, number(value));
    return make("td", `text ${name}`, { query_id: opener, outcome: outcomeOf(row) }[name] ?? value ?? "");
  });
  const line = make("tr", `query ${columns.outcome[row]}`, ...cells);
  opener.ariaExpanded = String(opened.has(row));
  line.dataset.row = row;
  line.addEventListener("click", async ({ detail }) => {
    // A drag over an id selects it, to be copied.
    if (detail && !getSelection().isCollapsed && line.contains(getSelection().anchorNode)) return;
    const story = await storyOf(row), closes = opened.delete(row);
    if (closes) line.nextSibling.remove();
    else opened.add(row), line.after(story);
    opener.ariaExpanded = String(!closes);
    remember(closes ? { query: "", repeat: "" } : keyOf(row));
  });
  return line;
}

// `linked` is a row that must be in view, wherever it would come.
async function draw(linked = -1) {
  const turn = ++drawing, now = state(), wanted = now.get("filter")?.trim();
  const found = await matching(wanted);
  sort(found, now.get("sort"), now.has("up"));
  const rows = found.slice(0, limit), apart = linked >= 0 && !rows.includes(linked);
  if (apart) rows.unshift(linked);
  const lines = await Promise.all(rows.map(async (row) => (opened.has(row) ? [rowOf(row), await storyOf(row)] : rowOf(row))));
  if (turn !== drawing) return;
  body.replaceChildren(...lines.flat());
  more.hidden = found.length <= limit;
  const all = `${number(about.queries)} ${about.queries === 1 ? "query" : "queries"}`;
  count.value = [
    wanted ? `Filter “${wanted}”: ${number(found.length)} of ${all}.` : `${all}.`,
    more.hidden ? "" : `The first ${number(limit)} are shown.`,
    apart ? "The linked query is on top." : "",
  ].join(" ").trim();
}

async function follow() {
  await ready;
  const now = state(), id = now.get("query"), repeat = Number(now.get("repeat"));
  const linked = columns.query_id.findIndex((own, row) => own === id && (columns.repeat?.[row] ?? 0) === repeat);
  filter.value = now.get("filter") ?? "";
  if (linked >= 0) opened.add(linked);
  await draw(linked);
  if (id === null) return;
  if (linked < 0) count.value += ` This page has no query “${id}”.`;
  const line = body.querySelector(`[data-row="${linked}"]`);
  line?.querySelector("button").focus({ preventScroll: true });
  (line ?? count).scrollIntoView();
}

for (const name of shown) {
  const heading = head.appendChild(make("th", isText(name) ? "text" : "", explain(make("button", "", about.headings[name].replace(/ J$/, "\u00a0J")))));
  heading.addEventListener("click", () => {
    const up = heading.ariaSort ? heading.ariaSort === "descending" : isText(name);
    remember({ sort: name, up: up ? "1" : "" });
    ready.then(() => draw());
  });
}
filter.addEventListener("input", () => {
  remember({ filter: filter.value, query: "", repeat: "" });
  ready.then(() => draw());
});
more.addEventListener("click", () => {
  limit += 500;
  draw();
});
for (const link of document.querySelectorAll(".caveats a")) {
  link.addEventListener("click", () => setTimeout(() => document.getElementById("queries").scrollIntoView()));
}
addEventListener("hashchange", follow);
follow();
