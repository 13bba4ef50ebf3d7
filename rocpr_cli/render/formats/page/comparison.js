// The legend table, which selects a curve and compares all curves at one FPR or recall.

// Return the index of the threshold that `--at fpr=` or `--at recall=` would choose, or -1.
function positionAt({ fpr, recall }, rate, level) {
  if (rate === "recall") return recall.findIndex((value) => value >= level);
  return recall.indexOf(recall[fpr.findLastIndex((value) => value <= level)]);
}

// Return the curves to draw. A slice's baseline is drawn only if it, or that slice, is selected.
function shownBeside(selected) {
  const isNear = (curve) => curve === selected || curve === curves[selected.baseline];
  return curves.filter((curve) => !(curve.isBaseline && curve.isSlice) || isNear(curve));
}

// Return a Map from each shown curve to the index of its threshold at this rate and level.
function positionsAt(shown, rate, level) {
  const isValid = curves.length > 1 && !Number.isNaN(level);
  const positions = isValid ? shown.map((curve) => [curve, positionAt(curve, rate, level)]) : [];
  return new Map(positions.filter(([, index]) => index >= 0));
}

// Add a row for each curve. Clicking one calls `select(curve)`.
function buildLegend(select) {
  // A baseline follows the last curve that is compared with it.
  const withBaseline = (curve) => {
    const isLast = curve === curves.findLast((candidate) => candidate.baseline === curve.baseline);
    return isLast && curves[curve.baseline]?.isBaseline ? [curve, curves[curve.baseline]] : [curve];
  };
  for (const curve of new Set(curves.flatMap(withBaseline))) {
    curve.row = addElement(byId("legend"), "tr");
    const button = addElement(addElement(curve.row, "td", { class: "words" }), "button", { type: "button" });
    addElement(addElement(button, "svg", { viewBox: "0 0 24 8", "aria-hidden": true }), "path", { class: curveClasses(curve), d: "M0,4H24" });
    addElement(button, "span", {}, curve.title);
    if (curve.failed) addElement(button, "span", { class: "bad" }, "FAIL");
    for (const [value, interval] of [curve.auc, curve.ap]) {
      addElement(addElement(curve.row, "td", {}, value), "small", { class: "dim" }, interval && ` ${interval}`);
    }
    for (let column = 0; column < 3; column++) addElement(curve.row, "td");
    curve.row.onclick = () => select(curve);
  }
}

// Mark the selected row, and fill in each curve's recall, FPR and precision.
function updateLegend({ curve: selected, shown, readings }, moveTo) {
  byId("go").disabled = !readings.has(selected);
  byId("go").onclick = () => moveTo(readings.get(selected));
  for (const curve of curves) {
    curve.row.hidden = !shown.includes(curve);
    curve.row.querySelector("button").setAttribute("aria-pressed", curve === selected);
    const index = readings.get(curve);
    const rates = [curve.recall, curve.fpr, curve.precision];
    const texts = index === undefined ? ["none", "", ""] : rates.map((rate) => formatRate(rate[index]));
    texts.forEach((text, column) => (curve.row.cells[3 + column].textContent = text));
  }
}
