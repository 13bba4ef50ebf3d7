// The legend: it selects a curve, and reads every curve at one FPR or recall.

// The position that `--at fpr=` or `--at recall=` chooses; -1 if none.
function positionAt({ fpr, recall }, rate, level) {
  if (rate === "recall") return recall.findIndex((value) => value >= level);
  return recall.indexOf(recall[fpr.findLastIndex((value) => value <= level)]);
}

// A slice's baseline is shown only beside it.
function shownBeside(selected) {
  const isNear = (curve) => curve === selected || curve === curves[selected.baseline];
  return curves.filter((curve) => !(curve.isBaseline && curve.isSlice) || isNear(curve));
}

function readAll(shown, rate, level) {
  const isValid = curves.length > 1 && level >= 0 && level <= 1;
  const positions = isValid ? shown.map((curve) => [curve, positionAt(curve, rate, level)]) : [];
  return new Map(positions.filter(([, index]) => index >= 0));
}

function buildLegend(select) {
  // A baseline follows the last curve that is compared with it.
  const withBaseline = (curve) => {
    const isLast = curve === curves.findLast((other) => other.baseline === curve.baseline);
    return isLast && curves[curve.baseline]?.isBaseline ? [curve, curves[curve.baseline]] : [curve];
  };
  for (const curve of new Set(curves.flatMap(withBaseline))) {
    curve.row = add(byId("legend"), "tr");
    const button = add(add(curve.row, "td", { class: "words" }), "button", { type: "button" });
    add(add(button, "svg", { viewBox: "0 0 24 8", "aria-hidden": true }), "path", { class: look(curve), d: "M0,4H24" });
    add(button, "span", {}, curve.title);
    if (curve.failed) add(button, "span", { class: "bad" }, "FAIL");
    for (const [value, interval] of [curve.auc, curve.ap]) {
      add(add(curve.row, "td", {}, value), "small", { class: "dim" }, interval && ` ${interval}`);
    }
    for (let column = 0; column < 3; column++) add(curve.row, "td");
    curve.row.onclick = () => select(curve);
  }
}

function updateLegend({ curve: selected, shown, readings }, moveTo) {
  byId("go").disabled = !readings.has(selected);
  byId("go").onclick = () => moveTo(readings.get(selected));
  for (const curve of curves) {
    curve.row.hidden = !shown.includes(curve);
    curve.row.querySelector("button").setAttribute("aria-pressed", curve === selected);
    const at = readings.get(curve);
    const rates = [curve.recall, curve.fpr, curve.precision];
    const texts = at === undefined ? ["none", "", ""] : rates.map((rate) => decimal(rate[at]));
    texts.forEach((text, column) => (curve.row.cells[3 + column].textContent = text));
  }
}
