// Drawing. A chart's coordinates run from 0 to 1. Each chart shows a position and finds the nearest.
const byId = (id) => document.getElementById(id);
const BOX = { left: 46, top: 10, size: 246 };
const px = (x) => BOX.left + x * BOX.size;
const py = (y) => BOX.top + (1 - y) * BOX.size;
const pathOf = (points) => "M" + points.map(([x, y]) => `${px(x).toFixed(1)},${py(y).toFixed(1)}`).join("L");
const LINEAR = { place: (rate) => rate, ticks: [[0, "0"], [0.25, ""], [0.5, "0.5"], [0.75, ""], [1, "1"]] };

function add(parent, tag, attributes = {}, text = "") {
  const space = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const node = parent.appendChild(document.createElementNS(space, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function logarithmic(least, most) {
  const [first, last] = [least, most].map((end) => Math.round(Math.log10(end)));
  const ticks = [];
  for (let power = last; power >= first; power -= Math.ceil((last - first) / 4)) {
    ticks.push([(power - first) / (last - first), power < -3 ? `1e${power}` : String(Number(`1e${power}`))]);
  }
  return { place: (rate) => Math.max(0, (Math.log10(rate) - first) / (last - first)), ticks };
}

function frame(id, xTitle, yTitle, xTicks, yTicks) {
  const svg = byId(id);
  svg.replaceChildren();
  svg.setAttribute("viewBox", "0 0 312 296");
  for (const [x, label] of xTicks) {
    add(svg, "path", { class: "grid", d: pathOf([[x, 0], [x, 1]]) });
    add(svg, "text", { x: px(x), y: py(0) + 15, class: "tick" }, label);
  }
  for (const [y, label] of yTicks) {
    add(svg, "path", { class: "grid", d: pathOf([[0, y], [1, y]]) });
    add(svg, "text", { x: px(0) - 5, y: py(y) + 4, class: "right" }, label);
  }
  add(svg, "text", { x: px(0.5), y: py(0) + 32 }, xTitle);
  add(svg, "text", { transform: `translate(9 ${py(0.5)}) rotate(-90)` }, yTitle);
  return svg;
}

// The classes that give a curve its colour and dashes, here and in the legend.
function look(curve) {
  const index = curves.indexOf(curve);
  return curve.isBaseline ? "line baseline" : `line colour${index % 8} dashes${Math.floor(index / 8) % 3}`;
}

function nearest(curve, distanceOf) {
  let best = 0;
  for (let index = 1; index < curve.tp.length; index++) {
    if (distanceOf(index) < distanceOf(best) || Number.isNaN(distanceOf(best))) best = index;
  }
  return best;
}

// `view` has the selected `curve`, all that are `shown`, their `readings`, and the toggles.
function overlay(svg, view, { pointOf, lineOf, chance, rule, labels }) {
  const { curve } = view;
  const line = lineOf(curve);
  if (view.teaches) add(svg, "path", { class: `area ${look(curve)}`, d: pathOf([[0, 0], ...line, [1, 0]]) });
  add(svg, "path", { class: "chance", d: pathOf(chance) });
  if (rule && view.readings.size) add(svg, "path", { class: "rule", d: pathOf(rule) });
  for (const other of view.shown.filter((other) => other !== curve)) {
    const role = other === curves[curve.baseline] ? "rival" : "other";
    add(svg, "path", { class: `${look(other)} ${role}`, d: pathOf(lineOf(other)) });
  }
  add(svg, "path", { class: `${look(curve)} selected`, d: pathOf(line) });
  for (const [other, index] of view.readings) {
    const [x, y] = pointOf(other, index);
    if (!Number.isNaN(y)) add(svg, "circle", { class: `reading ${look(other)}`, cx: px(x), cy: py(y), r: 2.5 });
  }
  for (const [x, y, anchor, text] of view.teaches ? labels : []) {
    add(svg, "text", { class: `label ${anchor}`, x: px(x), y: py(y) }, text);
  }
  const marker = add(svg, "circle", { class: "marker", r: 6 });
  const points = curve.tp.map((_, index) => pointOf(curve, index));
  return {
    svg,
    indexAt: (x, y) => nearest(curve, (index) => Math.hypot(points[index][0] - x, points[index][1] - y)),
    show(index) {
      const [x, y] = points[index];
      marker.setAttribute("visibility", Number.isNaN(y) ? "hidden" : "visible");
      marker.setAttribute("cx", px(x));
      marker.setAttribute("cy", py(y || 0));
    },
  };
}

// A tie is a straight line on a linear axis, so it needs points along it to bend on a log axis.
function withSteps(line, least) {
  return line.flatMap(([x, y], index) => {
    const [fromX, fromY] = line[Math.max(index - 1, 0)];
    const between = [];
    for (let at = Math.max(fromX * 1.2, least); at < x; at *= 1.2) {
      between.push([at, fromY + ((y - fromY) * (at - fromX)) / (x - fromX)]);
    }
    return [...between, [x, y]];
  });
}

function rocChart(view) {
  const least = Math.min(...view.shown.map((curve) => curve.leastFpr));
  const axis = view.isLog ? logarithmic(least, 1) : LINEAR;
  const placed = (line) => (view.isLog ? withSteps(line, least) : line).map(([x, y]) => [axis.place(x), y]);
  const at = view.level;
  return overlay(frame("roc", "False positive rate", "True positive rate (recall)", axis.ticks, LINEAR.ticks), view, {
    pointOf: (curve, index) => [axis.place(curve.fpr[index]), curve.recall[index]],
    lineOf: (curve) => placed([[0, 0], ...curve.fpr.map((fpr, index) => [fpr, curve.recall[index]])]),
    chance: placed([[0, 0], [1, 1]]),
    rule: placed(view.rate === "fpr" ? [[at, 0], [at, 1]] : [[0, at], [1, at]]),
    labels: [
      [0.02, 0.94, "left", "Perfect"],
      [0.03, 0.02, "left", "Flag nothing"],
      [0.98, 0.88, "right", "Flag all"],
      [0.53, 0.46, "left", "Guessing"],
      [0.68, 0.22, "", `Area: AUC ${view.curve.auc[0]}`],
    ],
  });
}

function prChart(view) {
  const prevalenceOf = ({ positives, negatives }) => positives / (positives + negatives);
  const prevalence = prevalenceOf(view.curve);
  const pointOf = (curve, index) => [curve.recall[index], curve.precision[index]];
  // Steps whose area is AP: each rise in recall is held at the precision that it ends on.
  const lineOf = ({ recall, precision }) =>
    precision.flatMap((y, index) => (Number.isNaN(y) ? [] : [[recall[index - 1] ?? 0, y], [recall[index], y]]));
  const beside = prevalence + (prevalence < 0.12 ? 0.03 : -0.06);
  const svg = frame("pr", "Recall", "Precision", LINEAR.ticks, LINEAR.ticks);
  // Curves of other rows have other chance levels.
  for (const other of view.shown.filter((other) => Math.abs(prevalenceOf(other) - prevalence) > 0.005)) {
    add(svg, "path", { class: `${look(other)} level`, d: pathOf([[0, prevalenceOf(other)], [1, prevalenceOf(other)]]) });
  }
  return overlay(svg, view, {
    pointOf,
    lineOf,
    chance: [[0, prevalence], [1, prevalence]],
    rule: view.rate === "recall" && [[view.level, 0], [view.level, 1]],
    labels: [
      [0.98, prevalence > 0.85 ? 1.01 : 0.94, "right", "Perfect"],
      [0.98, beside, "right", "Flag all"],
      [0.02, beside, "left", "Guessing"],
      [0.04, prevalence > 0.5 ? 0.2 : prevalence + 0.16, "left", `Area: AP ${view.curve.ap[0]}`],
    ],
  });
}

// Positives stand upwards and negatives downwards. What is solid adds up to TPR and to FPR.
function scoreChart({ curve }) {
  const { title, ticks, breaks, places, bars, stems } = curve.scores;
  const tallest = Math.max(...[...bars, ...stems].flatMap(([, shares]) => shares));
  const top = Number((tallest * 1.06).toPrecision(2));
  const percent = String(Number((100 * Math.min(top, 1)).toPrecision(2)));
  const heightOf = (share, side) => 0.5 + ((side ? -0.5 : 0.5) * share) / Math.min(top, 1);
  const svg = frame("scores", `${title}; solid is flagged`, "Share of the class (%)", ticks, [[0, percent], [0.5, "0"], [1, percent]]);
  for (const x of breaks) add(svg, "text", { x: px(x), y: py(0.5) + 4 }, "//");
  const barsPath = (side, shares) =>
    bars.map(([[left, right]], bar) => {
      const y = heightOf(shares[bar], side);
      return shares[bar] > 0 ? pathOf([[left, 0.5], [left, y], [right, y], [right, 0.5]]) : "";
    }).join("");
  const classes = ["positive", "negative"].map((name, side) => {
    add(svg, "path", { class: `bars ${name}`, d: barsPath(side, bars.map(([, shares]) => shares[side])) });
    const solid = add(svg, "path", { class: `bars ${name} flagged` });
    const tied = stems.filter(([, shares]) => shares[side]).map(([x, shares, from]) => {
      const d = pathOf([[x, 0.5], [x, heightOf(shares[side], side)]]);
      return { node: add(svg, "path", { class: `stem ${name}`, d }), share: shares[side], from };
    });
    return { solid, tied, rates: side ? curve.fpr : curve.recall };
  });
  const guide = add(svg, "path", { class: "guide" });
  const marker = add(svg, "circle", { class: "marker", r: 6, cy: py(0.5) });
  const fromFlaggedEnd = curve.lowerIsPositive ? [...bars.keys()] : [...bars.keys()].reverse();
  return {
    svg,
    indexAt: (x) => nearest(curve, (index) => Math.abs(places[index] - x)),
    show(index) {
      guide.setAttribute("d", pathOf([[places[index], 0], [places[index], 1]]));
      marker.setAttribute("cx", px(places[index]));
      classes.forEach(({ solid, tied, rates }, side) => {
        let left = rates[index];
        for (const { node, share, from } of tied) {
          if (node.classList.toggle("flagged", index >= from)) left -= share;
        }
        const shares = [];
        for (const bar of fromFlaggedEnd) {
          shares[bar] = left > 1e-4 * top ? Math.min(bars[bar][1][side], left) : 0;
          left -= shares[bar];
        }
        solid.setAttribute("d", barsPath(side, shares));
      });
    },
  };
}

function calibrationChart(curve) {
  byId("calibration-view").hidden = !curve.calibration;
  if (!curve.calibration) return;
  const { limits, bins } = curve.calibration;
  const { ticks } = limits ? logarithmic(...limits) : LINEAR;
  const svg = frame("calibration", "Predicted probability", "Share that are positive", ticks, ticks);
  add(svg, "path", { class: "chance", d: pathOf([[0, 0], [1, 1]]) });
  for (const [[x, y, low, high], title] of bins) {
    add(svg, "path", { class: `${look(curve)} interval`, d: pathOf([[x, low], [x, high]]) });
    add(add(svg, "circle", { class: `reading ${look(curve)}`, cx: px(x), cy: py(y), r: 3.5 }), "title", {}, title);
  }
}
