"use strict";
const theme = JSON.parse(document.getElementById("theme").textContent);
const drawn = new Map();
const AXIS_WIDTH = 62;

function fitted(spec, width) {
  if (spec.facet) {
    const columns = Math.max(1, Math.min(spec.columns, Math.floor(width / 300)));
    const inner = { ...spec.spec, width: Math.floor(width / columns) - AXIS_WIDTH - 14 };
    return { ...spec, columns, spec: inner };
  }
  if (spec.usermeta?.square) return spec;
  return { ...spec, width, autosize: { type: "fit-x", contains: "padding" } };
}

async function draw(holder) {
  const width = holder.clientWidth;
  const before = drawn.get(holder);
  if (!width || before?.width === width) return;
  const spec = fitted(JSON.parse(holder.nextElementSibling.textContent), width);
  const config = structuredClone(theme);
  config.legend.columns = Math.max(2, Math.floor(width / 125));
  config.legend.labelLimit = Math.min(config.legend.labelLimit, width / 3);
  config.axis.labelLimit = Math.min(config.axis.labelLimit, width / 3);
  const options = { config, renderer: "svg", actions: false, defaultStyle: false };
  drawn.set(holder, { width, view: vegaEmbed(holder, spec, options) });
  (await before?.view)?.finalize();
}

// A chart is drawn as it comes near, so that a long page opens at once.
const near = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "4000px" },
);
const charts = document.querySelectorAll(".chart");
charts.forEach((holder) => near.observe(holder));
addEventListener("beforeprint", () => charts.forEach(draw));
let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(() => [...drawn.keys()].forEach(draw), 150);
});

const words = new Intl.Collator(undefined, { numeric: true });
document.addEventListener("click", (event) => {
  const heading = event.target.closest("th");
  if (!heading) return;
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const order = (a, b) => {
    const [x, y] = [a, b].map((row) => row.cells[heading.cellIndex]);
    if (!heading.matches(".number")) return sign * words.compare(x.textContent, y.textContent);
    // Cells without a number come last either way.
    const lacking = !x.dataset.value - !y.dataset.value;
    return lacking || sign * (x.dataset.value - y.dataset.value) || 0;
  };
  body.append(...[...body.rows].sort(order));
});
