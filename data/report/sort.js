// Sorts a table by the column whose heading is clicked. The units are those of src/base/units.c.
"use strict";
const UNITS = new Map(Object.entries({
  "µs": 1e-6, ms: 1e-3, min: 60, h: 3600, days: 86400, years: 31557600,
  K: 1e3, M: 1e6, B: 1e9, T: 1e12, " B": 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30,
  kFLOP: 1e3, MFLOP: 1e6, GFLOP: 1e9, TFLOP: 1e12, PFLOP: 1e15, EFLOP: 1e18,
}));

// The first number of a cell such as "$1,234", "12.3 GiB" or "2.7 to 3.9 h"; NaN for anything else.
function quantity(text) {
  const parts = /^\(?(<?)\$?([-+]?\d[\d,]*\.?\d*)(?: to [\d,.]+)?( ?[a-zµ]*)/i.exec(text);
  if (!parts) return NaN;
  const unit = UNITS.get(parts[3]) ?? UNITS.get(parts[3].trim()) ?? 1;
  return Number(parts[2].replaceAll(",", "")) * unit * (parts[1] ? 0.5 : 1);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const rows = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, text, value: quantity(text), unknown: text === "-" || text === "" };
  });
  const numeric = rows.every((row) => row.unknown || !Number.isNaN(row.value));
  rows.sort((a, b) => a.unknown - b.unknown
    || sign * (numeric ? a.value - b.value : a.text.localeCompare(b.text, "en", { numeric: true })));
  for (const { row } of rows) table.tBodies[0].append(row);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
