// Draw the SVG charts. Coordinates run from 0 to 1, and px and py convert them to pixels.
// An interactive chart is { svg, show(index), indexAt(x, y) }: `show` marks a threshold, and
// `indexAt` returns the threshold nearest to a pointer.
const byId = (id) => document.getElementById(id);
const BOX = { left: 46, top: 10, size: 246 };
const SNAP_PIXELS = 2;
const px = (x) => BOX.left + x * BOX.size;
const py = (y) => BOX.top + (1 - y) * BOX.size;
const pathOf = (points) => "M" + points.map(([x, y]) => `${px(x).toFixed(1)},${py(y).toFixed(1)}`).join("L");
const LINEAR = { place: (rate) => rate, ticks: [[0, "0"], [0.25, ""], [0.5, "0.5"], [0.75, ""], [1, "1"]] };

// Append a new HTML or SVG element to `parent`, and return it.
function addElement(parent, tag, attributes = {}, text = "") {
  const namespace = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const node = parent.appendChild(document.createElementNS(namespace, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// Return a log axis between two powers of ten, in the same form as LINEAR.
function logAxis(min, max) {
  const [first, last] = [min, max].map((end) => Math.round(Math.log10(end)));
  const ticks = [];
  for (let power = last; power >= first; power -= Math.ceil((last - first) / 4)) {
    ticks.push([(power - first) / (last - first), power < -3 ? `1e${power}` : String(Number(`1e${power}`))]);
  }
  return { place: (rate) => Math.max(0, (Math.log10(rate) - first) / (last - first)), ticks };
}

// Clear the <svg> with this id, draw its grid and axis titles, and return it.
function drawAxes(id, xTitle, yTitle, xTicks, yTicks) {
  const svg = byId(id);
  svg.replaceChildren();
  svg.setAttribute("viewBox", "0 0 312 296");
  for (const [x, label] of xTicks) {
    addElement(svg, "path", { class: "grid", d: pathOf([[x, 0], [x, 1]]) });
    addElement(svg, "text", { x: px(x), y: py(0) + 15, class: "tick" }, label);
  }
  for (const [y, label] of yTicks) {
    addElement(svg, "path", { class: "grid", d: pathOf([[0, y], [1, y]]) });
    addElement(svg, "text", { x: px(0) - 5, y: py(y) + 4, class: "right" }, label);
  }
  addElement(svg, "text", { x: px(0.5), y: py(0) + 32 }, xTitle);
  addElement(svg, "text", { transform: `translate(9 ${py(0.5)}) rotate(-90)` }, yTitle);
  return svg;
}

// Return the CSS classes for a curve's colour and dashes, here and in the legend.
function curveClasses(curve) {
  const index = curves.indexOf(curve);
  return curve.isBaseline ? "line baseline" : `line colour${index % 8} dashes${Math.floor(index / 8) % 3}`;
}

// Return the index of the threshold for which `distanceOf(index)` is smallest. On a long curve many
// share a pixel, so one of the report's points wins if it is about as near.
function nearestIndex(curve, distanceOf) {
  const nearer = (best, index) => (distanceOf(index) < distanceOf(best) || Number.isNaN(distanceOf(best)) ? index : best);
  const best = [...curve.tp.keys()].reduce(nearer);
  const stop = curve.stops.map(({ index }) => index).reduce(nearer, curve.stops[0]?.index ?? best);
  return distanceOf(stop) < distanceOf(best) + SNAP_PIXELS / BOX.size ? stop : best;
}

// Draw the curves of a ROC or precision-recall chart, and return the interactive chart.
// `view` comes from draw() in explorer.js. `chance` is the line of a random classifier, and
// `rule` is the line at the rate where the legend compares the curves. `placed` puts a line on the axes.
function drawCurves(svg, view, { kind, placed, pointOf, ownLineOf, chance, rule, strips = 0, labels }) {
  const { curve } = view;
  const lineOf = (shownCurve) => placed(shownCurve.runs?.[kind].mean ?? ownLineOf(shownCurve));
  if (curve.runs) {
    const { band, lines } = curve.runs[kind];
    addElement(svg, "path", { class: `spread ${curveClasses(curve)}`, d: pathOf(placed(band)) });
    for (const run of lines) addElement(svg, "path", { class: `run ${curveClasses(curve)}`, d: pathOf(placed(run)) });
  }
  const line = lineOf(curve);
  if (view.isAnnotated) addElement(svg, "path", { class: `area ${curveClasses(curve)}`, d: pathOf([[0, 0], ...line, [1, 0]]) });
  if (view.isAnnotated && strips > 1) {
    const edges = Array.from({ length: strips - 1 }, (_, index) => (index + 1) / strips);
    addElement(svg, "path", { class: "strips", d: edges.map((x) => pathOf([[x, 0], [x, 1]])).join("") });
  }
  addElement(svg, "path", { class: "chance", d: pathOf(chance) });
  if (rule && view.readings.size) addElement(svg, "path", { class: "rule", d: pathOf(rule) });
  for (const shownCurve of view.shown.filter((shownCurve) => shownCurve !== curve)) {
    const role = shownCurve === curves[curve.baseline] ? "rival" : "other";
    addElement(svg, "path", { class: `${curveClasses(shownCurve)} ${role}`, d: pathOf(lineOf(shownCurve)) });
  }
  addElement(svg, "path", { class: `${curveClasses(curve)} selected`, d: pathOf(line) });
  for (const [shownCurve, index] of view.readings) {
    const [x, y] = pointOf(shownCurve, index);
    if (!Number.isNaN(y)) addElement(svg, "circle", { class: `reading ${curveClasses(shownCurve)}`, cx: px(x), cy: py(y), r: 2.5 });
  }
  for (const [x, y, anchor, text, angle = 0] of view.isAnnotated ? labels : []) {
    addElement(svg, "text", { class: `label ${anchor}`, transform: `translate(${px(x)} ${py(y)}) rotate(${angle})` }, text);
  }
  const marker = addElement(svg, "circle", { class: "marker", r: 6 });
  const points = curve.tp.map((_, index) => pointOf(curve, index));
  return {
    svg,
    indexAt: (x, y) => nearestIndex(curve, (index) => Math.hypot(points[index][0] - x, points[index][1] - y)),
    show(index) {
      const [x, y] = points[index];
      marker.setAttribute("visibility", Number.isNaN(y) ? "hidden" : "visible");
      marker.setAttribute("cx", px(x));
      marker.setAttribute("cy", py(y || 0));
    },
  };
}

// Add points along each segment. Tied scores give a straight line, which bends on a log axis.
function withSteps(line, min) {
  return line.flatMap(([x, y], index) => {
    const [fromX, fromY] = line[Math.max(index - 1, 0)];
    const between = [];
    for (let stepX = Math.max(fromX * 1.2, min); stepX < x; stepX *= 1.2) {
      between.push([stepX, fromY + ((y - fromY) * (stepX - fromX)) / (x - fromX)]);
    }
    return [...between, [x, y]];
  });
}

// Return the label of one step of a small sample's ROC curve. It is turned if the strips are narrow.
function stepLabel([x, y, side, score], isNarrow) {
  const [dx, dy, anchor, angle] = {
    left: [-0.015, -0.01, "right"],
    right: [0.015, -0.01, "left"],
    above: isNarrow ? [0.012, y ? 0.015 : 0.05, "left", -90] : [0, y ? 0.015 : 0.05, ""],
    below: isNarrow ? [0.012, -0.015, "right", -90] : [0, -0.045, ""],
    "below right": [0.015, -0.035, "left"],
  }[side];
  return [x + dx, y + dy, `step ${anchor}`, score, angle];
}

function rocChart(view) {
  const min = Math.min(...view.shown.map((curve) => curve.leastFpr));
  const axis = view.isLog ? logAxis(min, 1) : LINEAR;
  const placed = (line) => (view.isLog ? withSteps(line, min) : line).map(([x, y]) => [axis.place(x), y]);
  const { level } = view;
  return drawCurves(drawAxes("roc", "False positive rate", "True positive rate (recall)", axis.ticks, LINEAR.ticks), view, {
    pointOf: (curve, index) => [axis.place(curve.fpr[index]), curve.recall[index]],
    kind: "roc",
    placed,
    ownLineOf: (curve) => [[0, 0], ...curve.fpr.map((fpr, index) => [fpr, curve.recall[index]])],
    chance: placed([[0, 0], [1, 1]]),
    strips: view.curve.strips,
    rule: placed(view.rate === "fpr" ? [[level, 0], [level, 1]] : [[0, level], [1, level]]),
    labels: [
      [0.02, 1.01, "left", "Perfect"],
      [0.02, 0.005, "left", "Flag nothing"],
      [0.98, 1.01, "right", "Flag everything"],
      [0.98, 0.005, "right", "Always wrong"],
      [0.53, 0.46, "left", "Guessing"],
      [0.68, 0.22, "", `Area: AUC ${view.curve.auc[0]}`],
      ...view.curve.steps.map((step) => stepLabel(step, view.curve.strips > 8)),
    ],
  });
}

function prChart(view) {
  const prevalenceOf = ({ positives, negatives }) => positives / (positives + negatives);
  const prevalence = prevalenceOf(view.curve);
  const pointOf = (curve, index) => [curve.recall[index], curve.precision[index]];
  // Steps whose area is AP: each rise in recall is held at the precision that it ends on.
  const ownLineOf = ({ recall, precision }) =>
    precision.flatMap((y, index) => (Number.isNaN(y) ? [] : [[recall[index - 1] ?? 0, y], [recall[index], y]]));
  const labelY = prevalence + (prevalence < 0.12 ? 0.03 : -0.06);
  const svg = drawAxes("pr", "Recall", "Precision", LINEAR.ticks, LINEAR.ticks);
  // Curves with a different prevalence get their own chance line, while colours can tell them apart.
  const differing = view.shown.filter((shownCurve) => Math.abs(prevalenceOf(shownCurve) - prevalence) > 0.005);
  for (const shownCurve of differing.length <= 8 ? differing : []) {
    addElement(svg, "path", { class: `${curveClasses(shownCurve)} level`, d: pathOf([[0, prevalenceOf(shownCurve)], [1, prevalenceOf(shownCurve)]]) });
  }
  return drawCurves(svg, view, {
    kind: "pr",
    placed: (line) => line,
    pointOf,
    ownLineOf,
    chance: [[0, prevalence], [1, prevalence]],
    rule: view.rate === "recall" && [[view.level, 0], [view.level, 1]],
    labels: [
      [0.98, prevalence > 0.85 ? 1.01 : 0.94, "right", "Perfect"],
      [0.98, labelY, "right", "Flag everything"],
      [0.02, labelY, "left", "Guessing"],
      [0.04, prevalence > 0.5 ? 0.2 : prevalence + 0.16, "left", `Area: AP ${view.curve.ap[0]}`],
    ],
  });
}

// Draw the histogram of scores: positives upwards (classIndex 0) and negatives downwards (1).
// The solid parts are the flagged rows, and add up to the TPR and the FPR.
function scoreChart({ curve }) {
  const { title, ticks, breaks, places, bars, stems } = curve.scores;
  const tallest = Math.max(...[...bars, ...stems].flatMap(([, shares]) => shares));
  const top = Number((tallest * 1.06).toPrecision(2));
  const percent = String(Number((100 * Math.min(top, 1)).toPrecision(2)));
  const heightOf = (share, classIndex) => 0.5 + ((classIndex ? -0.5 : 0.5) * share) / Math.min(top, 1);
  const svg = drawAxes("scores", `${title}; solid is flagged`, "Share of the class (%)", ticks, [[0, percent], [0.5, "0"], [1, percent]]);
  for (const x of breaks) addElement(svg, "text", { x: px(x), y: py(0.5) + 4 }, "//");
  const barsPath = (classIndex, shares) =>
    bars.map(([[left, right]], bar) => {
      const y = heightOf(shares[bar], classIndex);
      return shares[bar] > 0 ? pathOf([[left, 0.5], [left, y], [right, y], [right, 0.5]]) : "";
    }).join("");
  const classes = ["positive", "negative"].map((name, classIndex) => {
    addElement(svg, "path", { class: `bars ${name}`, d: barsPath(classIndex, bars.map(([, shares]) => shares[classIndex])) });
    const solid = addElement(svg, "path", { class: `bars ${name} flagged` });
    const tied = stems.filter(([, shares]) => shares[classIndex]).map(([x, shares, from]) => {
      const d = pathOf([[x, 0.5], [x, heightOf(shares[classIndex], classIndex)]]);
      return { node: addElement(svg, "path", { class: `stem ${name}`, d }), share: shares[classIndex], from };
    });
    return { solid, tied, rates: classIndex ? curve.fpr : curve.recall };
  });
  const guide = addElement(svg, "path", { class: "guide" });
  const marker = addElement(svg, "circle", { class: "marker", r: 6, cy: py(0.5) });
  const fromFlaggedEnd = curve.lowerIsPositive ? [...bars.keys()] : [...bars.keys()].reverse();
  return {
    svg,
    indexAt: (x) => nearestIndex(curve, (index) => Math.abs(places[index] - x)),
    show(index) {
      guide.setAttribute("d", pathOf([[places[index], 0], [places[index], 1]]));
      marker.setAttribute("cx", px(places[index]));
      classes.forEach(({ solid, tied, rates }, classIndex) => {
        let remaining = rates[index];
        for (const { node, share, from } of tied) {
          if (node.classList.toggle("flagged", index >= from)) remaining -= share;
        }
        const shares = [];
        for (const bar of fromFlaggedEnd) {
          shares[bar] = remaining > 1e-4 * top ? Math.min(bars[bar][1][classIndex], remaining) : 0;
          remaining -= shares[bar];
        }
        solid.setAttribute("d", barsPath(classIndex, shares));
      });
    },
  };
}

// Draw the reliability diagram, or hide it if the scores are not probabilities.
function calibrationChart(curve) {
  byId("calibration-view").hidden = !curve.calibration;
  if (!curve.calibration) return;
  const { limits, bins } = curve.calibration;
  const { ticks } = limits ? logAxis(...limits) : LINEAR;
  const svg = drawAxes("calibration", "Predicted probability", "Share that are positive", ticks, ticks);
  addElement(svg, "path", { class: "chance", d: pathOf([[0, 0], [1, 1]]) });
  for (const [[x, y, low, high], title] of bins) {
    addElement(svg, "path", { class: `${curveClasses(curve)} interval`, d: pathOf([[x, low], [x, high]]) });
    addElement(addElement(svg, "circle", { class: `reading ${curveClasses(curve)}`, cx: px(x), cy: py(y), r: 3.5 }), "title", {}, title);
  }
}
