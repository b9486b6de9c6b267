// What every page does: it explains its words, fits its tables to a phone, and prints whole.
// Text from a run reaches the page as text nodes only.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const entries = new Map();
for (const entry of document.querySelectorAll("#glossary dl > div")) {
  entries.set(entry.firstChild.textContent.toLowerCase(), entry);
  entry.hidden = true;
}
const terms = new RegExp(`\\b((?:${[...entries.keys()].join("|")})s?)\\b`, "i");
const entryOf = (word) => entries.get(word.toLowerCase()) ?? entries.get(word.toLowerCase().slice(0, -1));
const meaning = document.getElementById("meaning");

// Marks the glossary's words in an element's own text. The glossary lists those that were met.
function explain(element) {
  for (const node of [...element.childNodes].filter((node) => node instanceof Text && terms.test(node.data))) {
    const parts = node.data.split(terms).map((part, i) => {
      if (i % 2 === 0) return part;
      const term = document.createElementNS(element.namespaceURI, element instanceof SVGElement ? "tspan" : "span");
      term.classList.add("term");
      term.append(part);
      term.setAttribute("aria-describedby", "meaning");
      if (!element.closest("button")) term.tabIndex = 0;
      entryOf(part).hidden = false;
      return term;
    });
    node.replaceWith(...parts);
  }
  return element;
}

for (const event of ["mouseover", "focusin", "click"]) {
  addEventListener(event, ({ target }) => {
    const term = target.closest?.(".term") ?? document.querySelector(".term:focus");
    meaning.hidden = !term;
    if (!term) return;
    meaning.textContent = entryOf(term.textContent).lastChild.textContent;
    const { left, top, bottom } = term.getBoundingClientRect();
    meaning.style.left = `${Math.min(left, document.documentElement.clientWidth - meaning.offsetWidth - 8)}px`;
    const fitsBelow = bottom + 6 + meaning.offsetHeight <= innerHeight;
    meaning.style.top = `${scrollY + (fitsBelow ? bottom + 6 : top - 6 - meaning.offsetHeight)}px`;
  });
}
addEventListener("keydown", ({ key }) => (meaning.hidden ||= key === "Escape"));

for (const table of document.querySelectorAll("table:has(th)")) {
  const headings = table.tHead.rows[table.tHead.rows.length - 1].cells;
  for (const cell of table.querySelectorAll("td:not(:first-child)")) {
    cell.prepend(make("span", "heading", headings[cell.cellIndex]?.textContent ?? ""));
  }
  table.classList.add("stacks");
}
const worded = "h2, th, .heading, .key, .tag, .tiles .quiet, .bare .label, #figures dt, #figures dd";
document.querySelectorAll(worded).forEach(explain);

addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details:not([open])")) {
    details.open = true;
    addEventListener("afterprint", () => (details.open = false), { once: true });
  }
});
