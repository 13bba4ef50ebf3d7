// The selected curve and its threshold, and the ways to change them.
const RATES = [
  ["TPR (recall)", "TP / all positives", (c) => [c.tp, c.tp + c.fn]],
  ["FPR", "FP / all negatives", (c) => [c.fp, c.fp + c.tn]],
  ["Specificity", "TN / all negatives", (c) => [c.tn, c.fp + c.tn]],
  ["Precision", "TP / all flagged", (c) => [c.tp, c.tp + c.fp]],
  ["F1", "2TP / (2TP + FP + FN)", (c) => [2 * c.tp, 2 * c.tp + c.fp + c.fn]],
];
const DRAG_PIXELS = 8;

let curve;
let position;
let charts = [];

// Positions run from the fewest rows flagged to the most; the slider runs from low scores to high.
const onSlider = (index) => (curve.lowerIsPositive ? index : curve.tp.length - 1 - index);

function showRates(counts) {
  const rows = RATES.map(([title, formula, fractionOf]) => {
    const [top, bottom] = fractionOf(counts);
    return [title, formula, `${amount(top)} / ${amount(bottom)}`, top / bottom];
  });
  const [tpr, fpr] = rows.map((row) => row[3]);
  rows.push(["J", "TPR − FPR", `${decimal(tpr)} − ${decimal(fpr)}`, Math.abs(tpr - fpr) < 1e-14 ? 0 : tpr - fpr]);
  byId("rates").replaceChildren();
  for (const [title, formula, fraction, value] of rows) {
    const row = add(byId("rates"), "tr");
    add(row, "th", { scope: "row" }, title);
    add(row, "td", { class: "dim" }, `= ${formula}`);
    add(row, "td", {}, `= ${fraction}`);
    add(row, "td", { class: "strong" }, Number.isNaN(value) ? "undefined" : `= ${decimal(value)}`);
  }
}

function flaggedText({ tp, fp }) {
  const rows = `${amount(curve.rows ? curve.rows[position] : tp + fp)} of ${amount(curve.allRows)} rows flagged`;
  return curve.rows ? `${rows}; by weight, ${amount(tp + fp)} of ${amount(curve.positives + curve.negatives)}` : rows;
}

function moveTo(index) {
  position = index;
  const [counts, threshold] = [countsAt(curve, index), curve.thresholds[index]];
  byId("slider").value = onSlider(index);
  byId("slider").setAttribute("aria-valuetext", `${threshold}: ${amount(counts.tp)} true and ${amount(counts.fp)} false positives`);
  byId("threshold").textContent = threshold;
  byId("flagged").textContent = flaggedText(counts);
  const ofBaseline = ["-m", "recall.baseline,fpr.baseline,precision.baseline"];
  byId("flag").replaceChildren();
  for (const word of ["--at", threshold, ...(curve.isBaseline ? ofBaseline : [])]) {
    if (word !== "--at") byId("flag").append(" ");
    add(byId("flag"), "span", {}, word);
  }
  for (const [cell, count] of Object.entries(counts)) {
    byId(cell).textContent = amount(count);
    byId(cell).title = count;
  }
  showRates(counts);
  curve.stops.forEach((stop, at) => byId("stops").children[at].setAttribute("aria-pressed", stop.index === index));
  for (const chart of charts) chart.show(index);
}

// A finger may be scrolling the page, so it counts only once it has tapped or gone sideways.
function follow({ svg, indexAt }) {
  let start = null;
  let isDragging = false;
  const drag = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    moveTo(indexAt((at.x - BOX.left) / BOX.size, 1 - (at.y - BOX.top) / BOX.size));
  };
  const travel = (event) => [Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY)];
  svg.onpointerdown = (event) => {
    if (event.button) return;
    [start, isDragging] = [event, event.pointerType === "mouse"];
    svg.setPointerCapture(event.pointerId);
    if (isDragging) drag(event);
  };
  svg.onpointermove = (event) => {
    if (!start) return;
    const [across, down] = travel(event);
    isDragging ||= across > DRAG_PIXELS && across > 2 * down;
    if (isDragging) drag(event);
  };
  svg.onpointerup = (event) => {
    if (start && Math.max(...travel(event)) <= DRAG_PIXELS) drag(event);
    start = null;
  };
  svg.onpointercancel = () => (start = null);
}

function draw(index = position) {
  const shown = shownBeside(curve);
  const [rate, level] = [byId("rate").value, byId("level").valueAsNumber];
  const view = { curve, shown, rate, level, readings: readAll(shown, rate, level), teaches: byId("teach").checked, isLog: byId("log").checked };
  updateLegend(view, moveTo);
  charts = [rocChart(view), prChart(view), scoreChart(view)];
  charts.forEach(follow);
  moveTo(index);
}

function explore(chosen, stop) {
  curve = chosen;
  byId("selected").textContent = curves.length > 1 ? `${curve.title}:` : "";
  byId("advice").textContent = curves.length > 1 && !curve.isBaseline ? `, and read its results for “${curve.title}”` : "";
  byId("relation").textContent = curve.lowerIsPositive ? "≤" : "≥";
  byId("thinned").hidden = !curves.some((each) => each.isThinned);
  byId("stops").replaceChildren();
  for (const { title, index } of curve.stops) {
    add(byId("stops"), "button", { type: "button" }, title).onclick = () => moveTo(index);
  }
  byId("slider").max = curve.tp.length - 1;
  calibrationChart(curve);
  draw(curve.stops[stop]?.index ?? curve.start);
}

// The address holds the selection, so that Back and a copied link show the same.
function exploreAddress(hash = location.hash) {
  const [, index, stop] = /^#curve-(\d+)(?:-(\d+))?$/.exec(hash) ?? [];
  explore(curves[index] ?? curves[0], stop);
  const list = curve.row.closest(".scroll");
  list.scrollTop += curve.row.getBoundingClientRect().top - list.getBoundingClientRect().top - list.clientHeight / 3;
}

function step(event) {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const { target } = event;
  const isTaken = target.matches("#slider, #level, select") || (target.matches(".scroll") && target.scrollWidth > target.clientWidth);
  if (!by || isTaken || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  moveTo(onSlider(Math.min(Math.max(onSlider(position) + by, 0), curve.tp.length - 1)));
}

if (curves.length) {
  buildLegend((chosen) => {
    explore(chosen);
    history.replaceState(null, "", `#curve-${curves.indexOf(chosen)}`);
  });
  byId("slider").oninput = (event) => moveTo(onSlider(Number(event.target.value)));
  byId("rate").onchange = byId("level").oninput = () => draw();
  // On a log axis, the area under the curve is not the AUC.
  for (const [toggle, other] of [["teach", "log"], ["log", "teach"]]) {
    byId(toggle).onchange = () => {
      byId(other).checked = false;
      draw();
    };
  }
  for (const link of document.querySelectorAll('a[href^="#curve-"]')) {
    link.onclick = () => {
      exploreAddress(link.hash);
      // After the browser has noted, for Back, where the reader was.
      setTimeout(() => byId("explorer").scrollIntoView());
    };
  }
  addEventListener("keydown", step);
  addEventListener("hashchange", () => exploreAddress());
  addEventListener("DOMContentLoaded", () => location.hash && byId("explorer").scrollIntoView());
  exploreAddress();
}
