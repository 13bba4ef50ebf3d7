// The report's data, and numbers as its tables write them.
const { curves, digits } = JSON.parse(document.getElementById("data").textContent);

function amount(count) {
  const significant = Number.isInteger(count) ? 21 : Math.max(4, String(Math.round(count)).length);
  return count.toLocaleString("en-US", { maximumSignificantDigits: Math.min(significant, 21) });
}

// Never rounds to a 0 or a 1 that the value is not.
function decimal(value, fewest = digits) {
  if (Number.isNaN(value)) return "undefined";
  for (let places = fewest; places <= 17; places++) {
    const text = value.toFixed(places);
    if (Number(text) === value || ![0, 1].includes(Math.abs(text))) return text;
    if (places >= fewest + 2 && Math.abs(value) < 0.5) break;
  }
  return value.toExponential(0);
}

function countsAt(curve, index) {
  // Sums of weights that should be equal may differ in their last bits.
  const rest = (total, part) => (total - part > 1e-13 * total ? total - part : 0);
  const [tp, fp] = [curve.tp[index], curve.fp[index]];
  return { tp, fp, fn: rest(curve.positives, tp), tn: rest(curve.negatives, fp) };
}

for (const curve of curves) {
  const counts = curve.tp.map((_, index) => countsAt(curve, index));
  curve.recall = counts.map(({ tp, fn }) => tp / (tp + fn));
  curve.fpr = counts.map(({ fp, tn }) => fp / (fp + tn));
  curve.precision = counts.map(({ tp, fp }) => tp / (tp + fp));
}
