// Pointing at a plot of power names the queries that ran there. A peak within reach draws the pointer to it.
const REACH_PIXELS = 5, NOTABLY = 1.05, MOST_NAMED = 6;

function runningBetween(start, end) {
  const overlap = (row) => Math.min(end, columns.start[row] + columns.length[row]) - Math.max(start, columns.start[row]);
  const joules = (row) => columns.joules?.[row] ?? 0;
  return [...columns.start.keys()].filter((row) => overlap(row) >= 0).sort((a, b) => overlap(b) - overlap(a) || joules(b) - joules(a));
}

function watch(figure) {
  const { right, top, peaks } = JSON.parse(figure.dataset.power);
  const steps = peaks.map(([middle, start, end, watts]) => ({ middle, start, end, watts }));
  const plot = figure.querySelector(".plot"), readout = make("p", "readout");
  const cursor = plot.appendChild(document.createElementNS(plot.namespaceURI, "circle"));
  const highest = (some) => some.reduce((best, step) => (step.watts > best.watts ? step : best));
  let current, held = false;

  function show(step, lead = "At") {
    current = step;
    const place = { class: "cursor", r: 4, cx: `${(100 * step.middle) / right}%`, cy: `${100 - (100 * step.watts) / top}%` };
    for (const name in place) cursor.setAttribute(name, place[name]);
    const rows = runningBetween(step.start, step.end), others = rows.length - MOST_NAMED;
    const named = rows.slice(0, MOST_NAMED).flatMap((row, i) => [
      i ? ", " : "",
      linkTo(row, columns.query_id[row]),
      ` (${outcomeOf(row).toLowerCase()}, ${number(columns.joules?.[row])} J)`,
    ]);
    const what = rows.length > 1 ? "queries " : rows.length ? "query " : "no query of the table";
    const moment = make("b", "", `${lead} ${number(step.start)} s, ${number(step.watts)} W: `);
    readout.replaceChildren(moment, what, ...named, others > 0 ? ` and ${number(others)} more` : "");
  }

  function point({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    const away = (step) => Math.abs(left + (width * step.middle) / right - clientX);
    const nearest = steps.reduce((best, step) => (away(step) < away(best) ? step : best));
    const peak = highest([nearest, ...steps.filter((step) => away(step) <= REACH_PIXELS)]);
    show(peak.watts > NOTABLY * nearest.watts ? peak : nearest);
  }

  plot.addEventListener("pointermove", (event) => held || point(event));
  plot.addEventListener("pointerdown", point);
  // A finger has not yet seen what it points at, and several queries need a choice: those keep the links in place.
  plot.addEventListener("click", ({ pointerType }) => {
    const links = readout.querySelectorAll("a");
    if (links.length === 1 && pointerType === "mouse") links[0].click();
    else held = true;
  });
  figure.addEventListener("pointerleave", () => (held = false));
  plot.tabIndex = 0;
  plot.addEventListener("keydown", ({ key }) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (move) show(steps[steps.indexOf(current) + move] ?? current);
  });
  readout.role = "status";
  figure.querySelector(".axis.x").after(readout);
  figure.lastElementChild.append(make("span", "screen", " Point at the plot to see which query ran."));
  show(highest(steps), "Peak at");
}

ready.then(() => document.querySelectorAll("[data-power]").forEach(watch));
