// Read the data that html_curves.py embeds, derive each curve's rates, and format numbers.
// The scripts are joined in the order of _SCRIPTS in html.py, and share one scope. A curve's arrays
// have an entry for each threshold, from the fewest rows flagged to the most.
const { curves, digits } = JSON.parse(document.getElementById("data").textContent);

// Format a count or a sum of weights, with thousands separators.
function formatCount(count) {
  const significant = Number.isInteger(count) ? 21 : Math.max(4, String(Math.round(count)).length);
  return count.toLocaleString("en-US", { maximumSignificantDigits: Math.min(significant, 21) });
}

// Format a rate, adding decimals if it would otherwise round to a 0 or a 1 that it is not.
function formatRate(value, minDecimals = digits) {
  if (Number.isNaN(value)) return "undefined";
  for (let places = minDecimals; places <= 17; places++) {
    const text = value.toFixed(places);
    if (Number(text) === value || ![0, 1].includes(Math.abs(text))) return text;
    if (places >= minDecimals + 2 && Math.abs(value) < 0.5) break;
  }
  return value.toExponential(0);
}

// Return the confusion matrix at the threshold with this index.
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
