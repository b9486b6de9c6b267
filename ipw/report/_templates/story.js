// What a row of the table opens to.
function fields(source, names) {
  const known = names.filter((name) => source[name] != null);
  return known.length ? make("dl", "", ...known.flatMap((name) => [make("dt", "", name), make("dd", name, source[name])])) : "";
}

function swatch(phase) {
  const mark = make("i", "");
  mark.style.color = `var(--${about.phases[phase]})`;
  return mark;
}

// A step's phases, placed within the query's `length` in seconds.
function trackOf(borders, length) {
  const parts = Object.keys(about.phases)
    .map((phase, i) => ({ phase, start: borders[i], seconds: borders[i + 1] - borders[i] }))
    .filter(({ seconds }) => seconds > 0);
  const bars = parts.map(({ phase, start, seconds }) => {
    const bar = swatch(phase);
    Object.assign(bar.style, { left: `${(100 * start) / length}%`, width: `${(100 * seconds) / length}%` });
    return bar;
  });
  const keys = parts.map(({ phase, seconds }) => explain(make("span", "key", swatch(phase), `${phase} ${number(seconds)} s`)));
  return make("div", "", make("div", "track", ...bars), ...(keys.length > 1 ? keys : []));
}

function stepOf(step, length) {
  const facts = [`${number(step.joules)} J`, `${number(step.seconds)} s`, step.attribution];
  if (step.output_tokens != null) facts.push(`${number(step.input_tokens)} tokens in, ${number(step.output_tokens)} out`);
  if (step.prefill_joules != null) {
    const fitted = step.phase_source === "fitted" ? " (fitted)" : "";
    facts.push(`prefill ${number(step.prefill_joules)} J, decode ${number(step.decode_joules)} J${fitted}`);
  }
  const name = make("b", "", step.kind === "lm" ? "Model call" : step.name ?? step.kind);
  const texts = fields(step, ["thought", "input", "observation", "error"]);
  const line = ` · ${facts.filter(Boolean).join(" · ")}`;
  return explain(make("div", `step ${step.kind}`, name, line, trackOf(step.phases, length), texts));
}

// The page may have been sent on, so it names the run's folder only while it lies there.
function commandFor(row) {
  const quoted = (word) => (/^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const address = new URL(".", location);
  const inside = address.protocol === "file:" && address.pathname.endsWith(`/${encodeURI(about.run)}/`);
  const folder = inside ? decodeURIComponent(address.pathname).replace(/^\/(?=\w:)|\/$/g, "") : ".";
  const command = make("code", "", `ipw report ${quoted(folder)} --query ${quoted(columns.query_id[row])}`);
  return [inside ? "" : "In the run's folder, ", command, " shows all of it."];
}

async function storyOf(row) {
  const block = (await data("blocks"))[row];
  const story = { ...(await data("texts"))[row], ...(block < 0 ? {} : (await data(`steps-${block}`))[row]) };
  if (story.expected != null) story.answer ??= "(none)";
  story.category = columns.category?.[row];
  const outcome = explain(make("span", "", outcomeOf(row)));
  const parts = [
    make("p", "", make("code", "", columns.query_id[row]), " · ", outcome, " · ", linkTo(row, "Link to this query")),
    fields(story, ["category", "question", "answer", "expected", "error", ...(story.steps ? [] : ["tools", "failures"])]),
  ];
  if (story.steps) {
    const overhead = ` · ${number(story.overhead_joules)} J${story.energy_note ? ` · ${story.energy_note}` : ""}`;
    parts.push(
      ...story.steps.map((step) => stepOf(step, columns.length?.[row])),
      make("div", "step", explain(make("b", "", "Overhead")), overhead),
      fields(story, ["reply"]),
    );
  }
  parts.push(make("p", "quiet", story.steps ? "" : "Its reply and steps are left out of this page. ", ...commandFor(row)));
  const cell = make("td", "", make("div", "", ...parts));
  cell.colSpan = shown.length;
  return make("tr", "story", cell);
}
