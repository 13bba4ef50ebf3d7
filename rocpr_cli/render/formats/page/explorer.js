// Track the selected curve and threshold, and handle the controls that change them.
const RATES = [
  ["TPR (recall)", "TP / all positives", (c) => [c.tp, c.tp + c.fn]],
  ["FPR", "FP / all negatives", (c) => [c.fp, c.fp + c.tn]],
  ["Specificity", "TN / all negatives", (c) => [c.tn, c.fp + c.tn]],
  ["Precision", "TP / all flagged", (c) => [c.tp, c.tp + c.fp]],
  ["F1", "2TP / (2TP + FP + FN)", (c) => [2 * c.tp, 2 * c.tp + c.fp + c.fn]],
];
const DRAG_PIXELS = 8;

let curve;
let position; // the index of the selected threshold
let charts = [];

// Convert a threshold's index to the slider's value, or back. The slider runs from low scores to high.
const onSlider = (index) => (curve.lowerIsPositive ? index : curve.tp.length - 1 - index);

// Fill the table that works out each rate from the confusion matrix.
function showRates(counts) {
  const rows = RATES.map(([title, formula, fractionOf]) => {
    const [numerator, denominator] = fractionOf(counts);
    return [title, formula, `${formatCount(numerator)} / ${formatCount(denominator)}`, numerator / denominator];
  });
  const [tpr, fpr] = rows.map((row) => row[3]);
  const j = (counts.tp * curve.negatives - counts.fp * curve.positives) / (curve.positives * curve.negatives);
  rows.push(["J", "TPR − FPR", `${formatRate(tpr)} − ${formatRate(fpr)}`, Math.abs(j) < 1e-14 ? 0 : j]);
  byId("rates").replaceChildren();
  for (const [title, formula, fraction, value] of rows) {
    const row = addElement(byId("rates"), "tr");
    addElement(row, "th", { scope: "row" }, title);
    addElement(row, "td", { class: "dim" }, `= ${formula}`);
    addElement(row, "td", {}, `= ${fraction}`);
    addElement(row, "td", { class: "strong" }, Number.isNaN(value) ? "undefined" : `= ${formatRate(value)}`);
  }
}

function flaggedText({ tp, fp }) {
  const rows = `${formatCount(curve.rows ? curve.rows[position] : tp + fp)} of ${formatCount(curve.allRows)} rows flagged`;
  return curve.rows ? `${rows}; by weight, ${formatCount(tp + fp)} of ${formatCount(curve.positives + curve.negatives)}` : rows;
}

// Select the threshold with this index, and update everything that shows it.
function moveTo(index) {
  position = index;
  const [counts, threshold] = [countsAt(curve, index), curve.thresholds[index]];
  byId("slider").value = onSlider(index);
  byId("slider").setAttribute("aria-valuetext", `${threshold}: ${formatCount(counts.tp)} true and ${formatCount(counts.fp)} false positives`);
  byId("threshold").textContent = threshold;
  byId("flagged").textContent = flaggedText(counts);
  const ofBaseline = ["-m", "recall.baseline,fpr.baseline,precision.baseline"];
  byId("flag").replaceChildren();
  for (const word of ["--at", threshold, ...(curve.isBaseline ? ofBaseline : [])]) {
    if (word !== "--at") byId("flag").append(" ");
    addElement(byId("flag"), "span", {}, word);
  }
  for (const [cell, count] of Object.entries(counts)) {
    byId(cell).textContent = formatCount(count);
    byId(cell).title = count;
  }
  showRates(counts);
  curve.stops.forEach((stop, stopIndex) => byId("stops").children[stopIndex].setAttribute("aria-pressed", stop.index === index));
  for (const chart of charts) chart.show(index);
}

// Let a pointer drag a chart's threshold. A finger may be scrolling the page, so it counts only
// once it has tapped or moved sideways.
function enableDragging({ svg, indexAt }) {
  let start = null;
  let isDragging = false;
  const drag = (event) => {
    const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    moveTo(indexAt((pointer.x - BOX.left) / BOX.size, 1 - (pointer.y - BOX.top) / BOX.size));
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

// Redraw the legend and the charts from the state of the controls.
function draw(index = position) {
  const shown = shownBeside(curve);
  const [rate, level] = [byId("rate").value, parseRate(byId("level").value)];
  byId("level").setAttribute("aria-invalid", Number.isNaN(level));
  const view = { curve, shown, rate, level, readings: positionsAt(shown, rate, level), isAnnotated: byId("teach").checked, isLog: byId("log").checked };
  updateLegend(view, moveTo);
  charts = [rocChart(view), prChart(view), scoreChart(view)];
  charts.forEach(enableDragging);
  moveTo(index);
}

// Select a curve, at the operating point with index `stop` or else at its default threshold.
function selectCurve(chosen, stop) {
  curve = chosen;
  byId("selected").textContent = curves.length > 1 ? `${curve.title}:` : "";
  byId("advice").textContent = curves.length > 1 && !curve.isBaseline ? `, and read its results for “${curve.title}”` : "";
  byId("relation").textContent = curve.lowerIsPositive ? "≤" : "≥";
  byId("thinned").hidden = !curves.some(({ isThinned }) => isThinned);
  byId("runs").textContent = curve.runs
    ? ` The ROC and precision-recall curves are the mean of ${curve.runs.title}, shaded ± 1 SD. The counts here pool them all at one threshold. The tables and the command give the mean of each one's own value, which can differ.`
    : "";
  byId("stops").replaceChildren();
  byId("stop-marks").replaceChildren();
  for (const { title, index } of curve.stops) {
    addElement(byId("stops"), "button", { type: "button" }, title).onclick = () => moveTo(index);
    addElement(byId("stop-marks"), "option", { value: onSlider(index) }); // the slider snaps to it
  }
  byId("slider").max = curve.tp.length - 1;
  const reading = curve.stops[stop]?.reading;
  if (reading) [byId("rate").value, byId("level").value] = reading;
  calibrationChart(curve);
  draw(curve.stops[stop]?.index ?? curve.start);
}

// Select what the URL fragment names. It holds the selection, so that Back and a copied link work.
function selectFromUrl(hash = location.hash) {
  const [, index, stop] = /^#curve-(\d+)(?:-(\d+))?$/.exec(hash) ?? [];
  selectCurve(curves[index] ?? curves[0], stop);
  const list = curve.row.closest(".scroll");
  list.scrollTop += curve.row.getBoundingClientRect().top - list.getBoundingClientRect().top - list.clientHeight / 3;
}

// Move the threshold with the arrow keys, unless the focused element uses them.
function onArrowKey(event) {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const { target } = event;
  const isTaken = target.matches("#slider, #level, select") || (target.matches(".scroll") && target.scrollWidth > target.clientWidth);
  if (!direction || isTaken || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  moveTo(onSlider(Math.min(Math.max(onSlider(position) + direction, 0), curve.tp.length - 1)));
}

if (curves.length) {
  buildLegend((chosen) => {
    selectCurve(chosen);
    history.replaceState(null, "", `#curve-${curves.indexOf(chosen)}`);
  });
  byId("slider").oninput = (event) => moveTo(onSlider(Number(event.target.value)));
  byId("rate").onchange = byId("level").oninput = () => draw();
  // On a log axis, the area under the curve is not the AUC.
  for (const [toggle, excluded] of [["teach", "log"], ["log", "teach"]]) {
    byId(toggle).onchange = () => {
      byId(excluded).checked = false;
      draw();
    };
  }
  for (const link of document.querySelectorAll('a[href^="#curve-"]')) {
    link.onclick = () => {
      selectFromUrl(link.hash);
      // After the browser has noted, for Back, where the reader was.
      setTimeout(() => byId("explorer").scrollIntoView());
    };
  }
  addEventListener("keydown", onArrowKey);
  addEventListener("hashchange", () => selectFromUrl());
  addEventListener("DOMContentLoaded", () => location.hash && byId("explorer").scrollIntoView());
  selectFromUrl();
}
