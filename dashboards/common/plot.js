// Draws one view of a chart specification (chart.py) with uPlot.

const [HOUR_S, DAY_S] = [3600, 86400];
const RAIN_PERIODS = [[HOUR_S, "hour"], [6 * HOUR_S, "6 h"], [DAY_S, "day"], [7 * DAY_S, "week"], [30 * DAY_S, "30 days"]];
const RAIN_HEIGHT = 0.3; // of the plot
const AXIS_FONT = "11px system-ui, sans-serif";
const timeFormats = new Map();

const formatNumber = (value) => String(Number(value.toPrecision(6))).replace("-", "−");

/** Return the `day`, `month`, `year`, `hour`, `minute` and `timeZoneName` of epoch seconds in `timeZone`. */
function splitTime(timeS, timeZone) {
  if (!timeFormats.has(timeZone)) {
    const date = { day: "numeric", month: "short", year: "numeric", timeZone, timeZoneName: "longOffset" };
    timeFormats.set(timeZone, new Intl.DateTimeFormat("en-US", { ...date, hour: "2-digit", minute: "2-digit", hourCycle: "h23" }));
  }
  return Object.fromEntries(timeFormats.get(timeZone).formatToParts(timeS * 1000).map(({ type, value }) => [type, value]));
}

function formatTime(timeS, spec) {
  const { day, month, year, hour, minute, timeZoneName } = splitTime(timeS, spec.timezone);
  const offset = timeZoneName.replace("GMT", "") || "+00:00";
  return `${day} ${month} ${year} ${hour}:${minute} ${spec.timezone_names[offset] ?? `UTC${offset}`}`;
}

/** Label each tick, with the next larger unit on a second line wherever that changes. */
function formatTimeTicks(ticks, step, timeZone) {
  let previous;
  return ticks.map((tick) => {
    // The margin keeps a date's label right when daylight saving moves its tick before midnight.
    const { day, month, year, hour, minute } = splitTime(step < DAY_S ? tick : tick + 2 * HOUR_S, timeZone);
    if (step >= 365 * DAY_S) return year;
    const [label, context] =
      step < DAY_S ? [`${hour}:${minute}`, `${day} ${month}`] : [step < 28 * DAY_S ? `${day} ${month}` : month, year];
    const text = context === previous ? label : `${label}\n${context}`;
    previous = context;
    return text;
  });
}

/** Return the indices of the points with no neighbour, which a line would not show. */
function findIsolatedPoints(plot, seriesIndex) {
  const column = plot.data[seriesIndex], indices = [...column.keys()].filter((index) => column[index] !== undefined);
  const hasValue = (position) => column[indices[position]] != null;
  return indices.filter((_, position) => hasValue(position) && !hasValue(position - 1) && !hasValue(position + 1));
}

/** Draw the layers that lie behind the lines. */
function drawBackground(plot, layers, getColor) {
  const { ctx, bbox } = plot, ratio = devicePixelRatio, bottom = bbox.top + bbox.height;
  const toX = (x) => Math.min(Math.max(plot.valToPos(x, "x", true), -bbox.width), 3 * bbox.width);
  const toY = (y) => plot.valToPos(y, "y", true);
  const addBox = (start, end, top, base) => {
    const width = Math.max(toX(end) - toX(start), 1.5 * ratio);
    ctx.rect((toX(start) + toX(end) - width) / 2, top, width, base - top);
  };
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  for (const layer of layers.filter(({ kind }) => kind !== "line")) {
    ctx.beginPath();
    const base = layer.kind === "strip" ? bbox.top + 5 * ratio : bottom;
    for (const [start, end] of layer.spans ?? []) addBox(start, end ?? Infinity, bbox.top, base);
    layer.bars?.times.forEach((x, index) => {
      const value = layer.bars.values[index], isRain = layer.kind === "rain";
      const top = isRain ? bottom - (RAIN_HEIGHT * bbox.height * value) / layer.maximum : toY(value);
      addBox(x - layer.width / 2, x + layer.width / 2, top, isRain ? bottom : toY(0));
    });
    if (layer.kind === "level") {
      for (let x = 0; x < bbox.width; x += 9 * ratio) ctx.rect(bbox.left + x, toY(layer.value), 5 * ratio, ratio);
    }
    ctx.fillStyle = getColor(layer.style, layer.kind === "spans" ? "--shade" : "--tone");
    ctx.fill();
  }
  ctx.restore();
}

/** Return the `layers` reduced to `xRange` and `width` pixels, with uPlot's `data`, the `yRange` and the `legend`. */
function buildView(spec, xRange, width) {
  const pixelWidth = (xRange[1] - xRange[0]) / width, points = [], legend = [];
  const layers = spec.layers.map((layer) => {
    const { kind, style, name, trace } = layer;
    if (kind === "rain") {
      const [period, label] = RAIN_PERIODS.find(([period]) => period >= 1.5 * pixelWidth) ?? RAIN_PERIODS.at(-1);
      const bars = sumByPeriod(trace, xRange, period), maximum = Math.max(0, ...bars.values);
      if (maximum) legend.push({ kind, style, name: `${name}, up to ${Number(maximum.toPrecision(3))} ${layer.unit} per ${label}` });
      return { ...layer, bars, maximum, period, label, width: 0.8 * period };
    }
    const isVisible = layer.spans?.some(([start, end]) => start <= xRange[1] && (end ?? Infinity) >= xRange[0]) ?? true;
    if (name && isVisible) legend.push(layer);
    if (kind === "level") points.push([layer.value, GOOD]);
    if (kind === "bars") points.push([0, GOOD], ...Array.from(trace.values, (value) => [value, GOOD]));
    if (kind !== "line") return { ...layer, bars: trace };
    const indices = selectVisiblePoints(trace, xRange, pixelWidth, layer.isScatter);
    const isReference = style === "neighbour"; // another sensor's faults must not set the scale
    for (const index of indices) points.push([trace.values[index], isReference && trace.qualities[index] !== GOOD ? BAD : trace.qualities[index]]);
    return { ...layer, indices };
  });
  const yRange = spec.y_labels.length ? [-0.5, spec.y_labels.length - 0.5] : (spec.y_range ?? computeValueRange(points));
  const lines = layers.filter(({ kind }) => kind === "line");
  const tables = lines.map(({ trace, indices }) => buildLineTable(trace, indices, 3 * pixelWidth, yRange));
  [[2, "suspect", "Suspect"], [3, "bad", "Bad"]].forEach(([column, style, name]) => {
    const hasFlags = tables.some((table, index) => lines[index].style === "reading" && table[column].some((value) => value !== null));
    if (hasFlags) legend.push({ kind: "line", style, name });
  });
  const distance = (value) => Math.max(yRange[0] - value, value - yRange[1]);
  const extreme = points.reduce((extreme, [value]) => (distance(value) > distance(extreme) ? value : extreme), yRange[0]);
  if (distance(extreme) > 0) legend.push({ kind: "note", style: "muted", name: `Off the scale, to ${formatNumber(extreme)}` });
  return { layers, legend, xRange, yRange, data: uPlot.join([[xRange], ...tables]) };
}

/** Return uPlot's options. `getView` returns the current result of `buildView`. */
function buildOptions(spec, getView, getColor) {
  const series = spec.layers.filter(({ kind }) => kind === "line").flatMap(({ isScatter, style: lineStyle }) =>
    [lineStyle, "suspect", "bad"].map((style, index) => ({
      show: !index || lineStyle === "reading",
      width: index || style === "predicted" ? 1.8 : 1.2,
      stroke: () => getColor(style),
      points: { show: isScatter, filter: isScatter ? null : findIsolatedPoints, size: isScatter ? 3 : 5, width: 0, fill: () => getColor(style) },
      ...(isScatter && { paths: () => null }),
    })));
  const makeAxis = (labels, options) => ({
    font: AXIS_FONT,
    stroke: () => getColor("muted"),
    grid: { width: 1, stroke: () => getColor("grid") },
    ticks: { show: false },
    gap: 4,
    ...options,
    ...(labels.length && { splits: () => [...labels.keys()], values: () => labels }),
  });
  const measureLabels = (_, labels) => 10 + 6.6 * Math.max(5, ...(labels ?? []).map((label) => label.length));
  return {
    series: [{}, ...series],
    tzDate: (timeS) => uPlot.tzDate(new Date(timeS * 1000), spec.timezone),
    scales: { x: { time: !spec.x_labels.length, range: () => getView().xRange }, y: { range: () => getView().yRange } },
    axes: [
      makeAxis(spec.x_labels, { size: 36, space: 56, values: (_, ticks, _axis, _space, step) => formatTimeTicks(ticks, step, spec.timezone) }),
      makeAxis(spec.y_labels, { size: measureLabels, space: 26, values: (_, ticks) => ticks.map(formatNumber) }),
    ],
    padding: [6, 18, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: Boolean(spec.zoom_limits), setScale: false }, bind: { dblclick: () => null } },
    hooks: { drawAxes: [(plot) => drawBackground(plot, getView().layers, getColor)] },
  };
}

/** Describe the point of each layer that is nearest to `x`, if it is within `tolerance`. */
function describePoint(spec, view, x, tolerance) {
  const parts = [];
  let time = null;
  for (const layer of view.layers.filter(({ trace }) => trace).reverse()) {
    const { times, values, qualities, reasons } = layer.bars ?? layer.trace;
    const distance = (index) => Math.abs(times[index] - (time ?? x));
    const index = (layer.indices ?? [...times.keys()]).reduce((best, index) => (distance(index) < distance(best) ? index : best), 0);
    if (!(distance(index) <= (layer.period ? layer.period / 2 : (layer.width ?? tolerance)))) continue;
    if (layer.period) {
      parts.push(`${layer.name} ${Number(values[index].toPrecision(3))} ${layer.unit} per ${layer.label}`);
      continue;
    }
    time ??= times[index];
    const value = spec.y_labels[values[index]] ?? `${formatNumber(values[index])} ${spec.unit}`.trim();
    const flags = [QUALITY_NAMES[qualities[index]], spec.reasons[reasons[index]]].filter(Boolean).join(": ");
    parts.push(`${layer.name} ${value}${flags === "good" ? "" : ` (${flags})`}`.trim());
  }
  return [spec.x_labels[Math.round(x)] ?? formatTime(time ?? x, spec), ...parts].join(" · ");
}
