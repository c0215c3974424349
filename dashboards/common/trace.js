// Decodes what trace.py encodes, and reduces a trace to what a plot can show.

const QUALITY_NAMES = ["unchecked", "good", "suspect", "bad"];
const [GOOD, SUSPECT, BAD] = [1, 2, 3];
const OUTLIER_FACTOR = 1.5; // a flagged value extends the axis only if within this many ranges of the trusted values
const sharedTraces = new Map();

async function decompressBytes(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

/** Undo the byte planes, the zigzag encoding and the delta encoding. */
function decodeIntegers(planes, count) {
  const column = new Float64Array(count);
  for (let index = 0, total = 0; index < count && planes.length; index++) {
    const lowByte = planes[index];
    let magnitude = lowByte >> 1;
    for (let offset = index + count, scale = 128; offset < planes.length; offset += count, scale *= 256) magnitude += planes[offset] * scale;
    column[index] = total += lowByte & 1 ? -1 - magnitude : magnitude;
  }
  return column;
}

async function decodeTrace({ count, firstMs, stepMs, levels, columns, isDownsampled }) {
  const entries = Object.entries(columns).map(async ([name, base64]) => [name, decodeIntegers(new Uint8Array(await decompressBytes(base64)), count)]);
  const { ticks: times, codes: values, ...flags } = Object.fromEntries(await Promise.all(entries));
  const dictionary = new Float32Array(await decompressBytes(levels));
  for (let index = 0; index < count; index++) {
    times[index] = (firstMs + times[index] * stepMs) / 1000;
    values[index] = dictionary[values[index]];
  }
  return { times, values, isDownsampled, ...flags };
}

/** Decode `source`, which is an encoded trace or the id of an element that holds one. */
function loadTrace(source) {
  if (typeof source !== "string") return decodeTrace(source);
  if (!sharedTraces.has(source)) sharedTraces.set(source, decodeTrace(JSON.parse(document.getElementById(source).text)));
  return sharedTraces.get(source);
}

/** Return the index of the first of `times` that is not less than `time` (binary search). */
function findLowerBound(times, time) {
  let low = 0, high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Return the indices of each pixel's minimum, maximum and worst quality, and of a point beyond each edge.
 *  A scatter plot gets the first and the middle point in place of the extremes. */
function selectVisiblePoints({ times, values, qualities }, [start, end], pixelWidth, isScatter) {
  const first = Math.max(findLowerBound(times, start) - 1, 0);
  const last = Math.min(findLowerBound(times, end), times.length - 1);
  const indices = [];
  for (let index = first; index <= last; ) {
    const pixelEnd = start + (Math.floor((times[index] - start) / pixelWidth) + 1) * pixelWidth;
    const pixelFirst = index;
    let lowest = index, highest = index, worst = index;
    while (++index <= last && times[index] < pixelEnd) {
      if (values[index] < values[lowest]) lowest = index;
      if (values[index] > values[highest]) highest = index;
      if (qualities[index] > qualities[worst]) worst = index;
    }
    if (isScatter) [lowest, highest] = [pixelFirst, (pixelFirst + index - 1) >> 1];
    indices.push(...new Set([lowest, highest, worst].sort((a, b) => a - b)));
  }
  return indices;
}

/** Return uPlot's columns for the points at `indices`: the times, then the values of all, suspect and bad points. */
function buildLineTable({ times, values, qualities, segments }, indices, minGap, [low, high]) {
  const table = [[], [], [], []];
  const appendRow = (...row) => row.forEach((cell, column) => table[column].push(cell));
  let previous = indices[0];
  for (const index of indices) {
    const isGap = segments[index] !== segments[previous] && times[index] - times[previous] > minGap;
    if (isGap) appendRow((times[index] + times[previous]) / 2, null, null, null);
    const value = Math.min(Math.max(values[index], low), high), quality = qualities[index];
    appendRow(times[index], value, quality === SUSPECT ? value : null, quality === BAD ? value : null);
    previous = index;
  }
  return table;
}

/** Return the range of `points` ([value, quality] pairs) without outliers, such as saturated readings. */
function computeValueRange(points) {
  const sorted = Float64Array.from(points.filter(([, quality]) => quality !== BAD), ([value]) => value).sort();
  let trusted = points.filter(([, quality]) => quality === GOOD).map(([value]) => value);
  if (sorted.length) trusted.push(...[0.05, 0.95].map((rank) => sorted[Math.round(rank * (sorted.length - 1))]));
  if (!trusted.length) trusted = points.length ? points.map(([value]) => value) : [0, 1];
  let low = Math.min(...trusted), high = Math.max(...trusted);
  const tolerance = OUTLIER_FACTOR * (high - low || Math.abs(high) || Infinity);
  const inliers = points.map(([value]) => value).filter((value) => value >= low - tolerance && value <= high + tolerance);
  [low, high] = [Math.min(low, ...inliers), Math.max(high, ...inliers)];
  const margin = high > low ? Math.max(0.06 * (high - low), 1e-4 * Math.abs(high)) : 0.1 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}

/** Return the centre and the total of each `period` that has an amount between `start` and `end`. */
function sumByPeriod({ times, values }, [start, end], period) {
  const totals = new Map();
  for (let index = findLowerBound(times, start - period); times[index] <= end + period; index++) {
    const centre = (Math.ceil(times[index] / period) - 0.5) * period; // an amount is that of the time before it
    totals.set(centre, (totals.get(centre) ?? 0) + values[index]);
  }
  return { times: [...totals.keys()], values: [...totals.values()] };
}
