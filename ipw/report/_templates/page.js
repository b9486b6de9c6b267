// The table of queries. Text from the run reaches the page as text nodes only.
const { columns, rows } = JSON.parse(document.getElementById("data").textContent);
const [head, body, filter, count, more] = ["thead tr", "tbody", "input", "output", "#more"].map((selector) =>
  document.querySelector(`#queries ${selector}`),
);
const isText = columns.map((_, i) => rows.some(([cells]) => typeof cells[i] === "string"));
const words = new Intl.Collator("en", { numeric: true });
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
let limit = 100;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function number(value) {
  if (value == null) return "unknown";
  return Number.isInteger(value) ? value.toLocaleString("en") : digits.format(value);
}

function fields(source, names) {
  const known = names.filter((name) => source[name] != null);
  return known.length ? make("dl", "", ...known.flatMap((name) => [make("dt", "", name), make("dd", "", source[name])])) : "";
}

function stepOf(step) {
  const facts = [`${number(step.joules)} J`, `${number(step.seconds)} s`, step.attribution];
  if (step.output_tokens != null) facts.push(`${number(step.input_tokens)} tokens in, ${number(step.output_tokens)} out`);
  if (step.prefill_joules != null) {
    const fitted = step.phase_source === "fitted" ? " (fitted)" : "";
    facts.push(`prefill ${number(step.prefill_joules)} J, decode ${number(step.decode_joules)} J${fitted}`);
  }
  if (step.queue_seconds >= 0.05) facts.push(`waited ${number(step.queue_seconds)} s`);
  const name = make("b", "", step.kind === "lm" ? "Model call" : step.name ?? step.kind);
  const texts = fields(step, ["thought", "input", "observation", "error"]);
  return make("div", `step ${step.kind}`, name, ` · ${facts.filter(Boolean).join(" · ")}`, texts);
}

function storyOf(story) {
  const parts = story
    ? [
        fields(story, ["question"]),
        ...story.steps.map(stepOf),
        make("div", "step", make("b", "", "Overhead"), ` · ${number(story.overhead_joules)} J${story.energy_note ? ` · ${story.energy_note}` : ""}`),
        fields(story, ["reply", "expected", "error"]),
      ]
    : [make("p", "", "These steps are left out of the page. ipw report RUN --query ID shows them.")];
  const cell = make("td", "", make("div", "", ...parts));
  cell.colSpan = columns.length;
  return make("tr", "story", cell);
}

function rowOf([cells, story]) {
  const opener = make("button", "", cells[0]);
  opener.ariaExpanded = "false";
  const shown = cells.map((cell, i) => (isText[i] ? make("td", "text", i ? cell ?? "" : opener) : make("td", "", number(cell))));
  const row = make("tr", `query ${cells[1]}`, ...shown);
  row.addEventListener("click", () => {
    const open = opener.ariaExpanded === "true";
    opener.ariaExpanded = String(!open);
    if (open) row.nextSibling.remove();
    else row.after(storyOf(story));
  });
  return row;
}

function draw() {
  const wanted = filter.value.toLowerCase();
  const found = rows.filter(([cells]) => cells.some((cell, i) => isText[i] && cell?.toLowerCase().includes(wanted)));
  body.replaceChildren(...found.slice(0, limit).map(rowOf));
  count.value = `${number(Math.min(limit, found.length))} of ${number(found.length)} shown.`;
  more.hidden = found.length <= limit;
}

columns.forEach((name, i) => {
  const heading = head.appendChild(make("th", isText[i] ? "text" : "", make("button", "", name)));
  heading.addEventListener("click", () => {
    const up = heading.ariaSort ? heading.ariaSort === "descending" : isText[i];
    for (const other of head.children) other.ariaSort = null;
    heading.ariaSort = up ? "ascending" : "descending";
    const order = (a, b) => (isText[i] ? words.compare(a, b) : a - b) * (up ? 1 : -1);
    rows.sort(([a], [b]) => (a[i] == null) - (b[i] == null) || order(a[i], b[i]));
    draw();
  });
});
filter.addEventListener("input", draw);
more.addEventListener("click", () => {
  limit += 500;
  draw();
});
draw();
