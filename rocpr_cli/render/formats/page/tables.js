// Fit tables to the screen or the paper. In one that is too wide, each row becomes a block of
// labelled values; on paper, one that is only a little too wide is scaled down.
const PAPER_PIXELS = 660; // A4 and Letter, within their margins
const SMALLEST_ZOOM = 0.7;

function fitTables(isPrinting) {
  for (const table of document.querySelectorAll(".scroll > table")) {
    table.classList.remove("stacked");
    table.style.cssText = "width: min-content";
    const needed = table.offsetWidth;
    const room = isPrinting ? PAPER_PIXELS : table.parentNode.clientWidth;
    const isStacked = table.matches(".grid") && needed * (isPrinting ? SMALLEST_ZOOM : 1) > room;
    table.classList.toggle("stacked", isStacked);
    table.style.cssText = isPrinting && !isStacked && needed > room ? `zoom: ${room / needed}` : "";
  }
}

for (const table of document.querySelectorAll("table.grid")) {
  const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  for (const row of table.rows) {
    [...row.cells].forEach((cell, column) => {
      if (column < table.dataset.keys) cell.classList.add("name");
      else if (titles[column]) cell.dataset.title = titles[column];
    });
  }
}

const folded = document.querySelector("details");
let wasOpen = false;
const isPrinting = () => matchMedia("print").matches;
addEventListener("beforeprint", () => {
  if (folded) [wasOpen, folded.open] = [folded.open, true];
  fitTables(true);
});
addEventListener("afterprint", () => {
  if (folded) folded.open = wasOpen;
  fitTables(false);
});
folded?.addEventListener("toggle", () => fitTables(isPrinting()));
let fittedWidth = innerWidth;
addEventListener("resize", () => {
  // A phone also resizes when its address bar slides away.
  if (innerWidth !== fittedWidth) fitTables(isPrinting());
  fittedWidth = innerWidth;
});
fitTables(false);
