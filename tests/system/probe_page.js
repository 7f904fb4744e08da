// Appended to a page under test. Clicks each heading twice, and tells the parent frame what a reader would meet.
addEventListener("load", () => {
  const box = (element) => element.getBoundingClientRect();
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((element) => box(element).width > 0);
  const cross = (a, b) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
  const ticks = shown("text.tick");
  const width = document.documentElement.clientWidth;
  const sorted = {};
  for (const heading of document.querySelector("table").tHead.rows[0].cells) {
    sorted[heading.textContent] = [1, 2].map(() => {
      heading.querySelector("button").click();
      return [...heading.closest("table").tBodies[0].rows].map((row) => row.cells[0].textContent);
    });
  }
  parent.postMessage({
    name: window.name,
    overflow: document.documentElement.scrollWidth - width,
    paper: getComputedStyle(document.body).backgroundColor,
    ink: getComputedStyle(document.body).color,
    marks: shown("circle, rect").length,
    cut_off: shown("svg text").filter((text) => box(text).left < 0 || box(text).right > width).map((t) => t.textContent),
    crossing: ticks.filter((a) => ticks.some((b) => a !== b && cross(box(a), box(b)))).map((t) => t.textContent),
    fetched: performance.getEntriesByType("resource").length + document.querySelectorAll("[src], [href]").length,
    text: document.body.innerText,
    sorted,
  }, "*");
});
