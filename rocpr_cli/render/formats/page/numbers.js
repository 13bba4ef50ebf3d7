// Read the data that html_curves.py embeds, derive each curve's rates, and format numbers.
// The scripts are joined in the order of _SCRIPTS in html.py, and share one scope. A curve's arrays
// have an entry for each threshold, from the fewest rows flagged to the most.
const { curves, digits } = JSON.parse(document.getElementById("data").textContent);

// Round as Python does, and so as the tables do: toFixed rounds an exact half up, and not to even.
function rounded(value, places) {
  const [, kept, dropped] = new RegExp(`^(-?\\d+\\.\\d{${places}})(\\d*)$`).exec(value.toFixed(100)) ?? [];
  return /^50*$/.test(dropped) && /[02468]\.?$/.test(kept) ? kept.replace(/\.$/, "") : value.toFixed(places);
}

// Format a count or a sum of weights, as `count` in formatting.py does.
function formatCount(count) {
  const isWhole = !count || count >= 1000 || Math.abs(count - Math.round(count)) < 1e-9 * count;
  if (isWhole) return Number(rounded(count, 0)).toLocaleString("en-US");
  return count >= 10 ? rounded(count, 1) : String(Number(rounded(count, Math.min(2 - Math.floor(Math.log10(count)), 99))));
}

// Read a rate as people type it, such as 0.05, 0,05 or 5%. Anything else is NaN.
function parseRate(text) {
  const [, number, percent] = /^(.+?)\s*(%?)$/.exec(text.trim().replace(",", ".")) ?? [];
  const [mantissa, exponent] = Number(number).toExponential().split("e"); // 7 / 100 is not 0.07
  const rate = Number(`${mantissa}e${exponent - (percent ? 2 : 0)}`);
  return rate >= 0 && rate <= 1 ? rate : NaN;
}

// Format a rate, adding decimals if it would otherwise round to a 0 or a 1 that it is not.
function formatRate(value, minDecimals = digits) {
  if (Number.isNaN(value)) return "undefined";
  for (let places = minDecimals; places <= 17; places++) {
    const text = rounded(value, places);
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
