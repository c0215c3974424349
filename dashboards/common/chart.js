// The headland-chart element (chart.html). It draws when it nears the viewport, so a long page opens quickly.

const MIN_ZOOM_S = 600;

class HeadlandChart extends HTMLElement {
  #spec; #view; #plot; #loading; #request; #range;
  #pointers = new Map(); // the x of each finger
  #colors = new Map();
  #resizeObserver = new ResizeObserver(() => this.#plot && this.#plot.width !== this.clientWidth && this.#draw());
  #viewportObserver = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && this.show(), { rootMargin: "300px" });

  /** Whether the user has zoomed or panned, in which case a page should not replace this chart. */
  get isZoomed() {
    return Boolean(this.#range);
  }

  connectedCallback() {
    this.#resizeObserver.observe(this);
    this.#viewportObserver.observe(this);
  }

  disconnectedCallback() {
    this.#resizeObserver.disconnect();
    this.#viewportObserver.disconnect();
    this.#plot?.destroy();
    this.#plot = null;
  }

  async show() {
    await this.#load();
    if (!this.#plot) this.#draw();
  }

  /** Show the x range from `start` to `end`, moved and clamped to fit the zoom limits. */
  async setRange(start, end) {
    await this.#load();
    const [first, last] = this.#spec.zoom_limits, span = Math.min(Math.max(end - start, MIN_ZOOM_S), last - first);
    start = Math.min(Math.max((start + end - span) / 2, first), last - span);
    this.#range = [start, start + span];
    this.#draw();
    if (this.#spec.source_url) await this.#fetchRange();
  }

  #load() {
    return (this.#loading ??= this.#setSpec(JSON.parse(this.querySelector("script").text)).then(() => this.#addListeners()));
  }

  async #setSpec(spec) {
    const layers = spec.layers.map(async (layer) => ({ ...layer, trace: layer.trace && (await loadTrace(layer.trace)) }));
    this.#spec = { ...spec, ...this.#spec, reasons: spec.reasons, layers: await Promise.all(layers) };
  }

  async #fetchRange() {
    this.#request?.abort();
    const { signal } = (this.#request = new AbortController()), url = new URL(this.#spec.source_url, location);
    await new Promise((resolve) => setTimeout(resolve, 150)); // debounce a gesture
    if (signal.aborted) return;
    const [start, end] = this.#range ?? this.#spec.x_range;
    url.searchParams.set("start", Math.floor(start));
    url.searchParams.set("end", Math.ceil(end));
    this.#setStatus("Loading…", "loading");
    try {
      const response = await fetch(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(30_000)]) });
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      await this.#setSpec(await response.json());
      this.#plot?.destroy(); // the layers may differ
      this.#plot = null;
      this.#draw();
    } catch (error) {
      if (!signal.aborted) this.#setStatus(`These readings could not be loaded (${error.message}).`, "failed");
    }
  }

  #getColor = (style, property = "--tone") => {
    if (!this.#colors.has(style + property)) {
      const probe = this.appendChild(Object.assign(document.createElement("i"), { className: style, hidden: true }));
      probe.style.color = `var(${property})`;
      this.#colors.set(style + property, getComputedStyle(probe).color);
      probe.remove();
    }
    return this.#colors.get(style + property);
  };

  #draw() {
    const container = this.querySelector(".plot"), size = { width: container.clientWidth, height: container.clientHeight };
    if (!size.width) return;
    this.#view = buildView(this.#spec, this.#range ?? this.#spec.x_range, size.width);
    if (this.#plot) {
      this.#plot.setSize(size);
      this.#plot.setData(this.#view.data);
    } else {
      const options = buildOptions(this.#spec, () => this.#view, this.#getColor);
      options.hooks.setSelect = [(plot) => this.#zoomToSelection(plot)];
      options.hooks.setCursor = [(plot) => this.#showCursor(plot)];
      this.#plot = new uPlot({ ...options, ...size }, this.#view.data, container);
    }
    const entries = this.#view.legend.map(({ kind, style, name }) =>
      Object.assign(document.createElement("span"), { className: `${kind} ${style}`, textContent: name }));
    const legend = this.querySelector(".legend");
    legend.replaceChildren(legend.firstElementChild, ...entries);
    this.#showRange();
  }

  #setStatus(text, state) {
    this.querySelector("output").textContent = text;
    this.dataset.state = state;
  }

  #showRange() {
    const { layers, xRange } = this.#view, { zoom_limits } = this.#spec;
    const traces = layers.filter(({ kind }) => kind === "line" || kind === "bars").map(({ trace }) => trace);
    const isEmpty = !traces.some(({ times }) => times[findLowerBound(times, xRange[0])] <= xRange[1]);
    const notes = [
      zoom_limits && xRange.map((time) => formatTime(time, this.#spec)).join(" to "),
      isEmpty ? "No readings in this period" : zoom_limits && traces.at(-1).isDownsampled && "not every reading is drawn",
    ];
    this.#setStatus(notes.filter(Boolean).join(" · "), "ready");
  }

  #showCursor(plot) {
    if (this.dataset.state !== "ready") return;
    if (!(plot.cursor.left >= 0)) return this.#showRange();
    const x = plot.posToVal(plot.cursor.left, "x"), tolerance = plot.posToVal(plot.cursor.left + 30, "x") - x;
    this.#setStatus(describePoint(this.#spec, this.#view, x, tolerance), "ready");
  }

  #zoomToSelection(plot) {
    const { left, width } = plot.select;
    if (width > 4) this.setRange(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
    plot.setSelect({ width: 0, height: 0 }, false);
  }

  /** Scale the range by `factor` about `anchor`, then move it by `shift`. Both are fractions of its width. */
  #transformRange(factor, shift = 0, anchor = 0.5) {
    const [start, end] = this.#range ?? this.#spec.x_range, span = end - start;
    const newStart = start + span * (anchor * (1 - factor) + shift);
    this.setRange(newStart, newStart + span * factor);
  }

  #resetRange() {
    this.#range = null;
    this.#draw();
    if (this.#spec.source_url) this.#fetchRange();
  }

  /** One finger pans, and two zoom. */
  #followTouch({ pointerId, clientX }) {
    const previousX = this.#pointers.get(pointerId), { left, width } = this.#plot.over.getBoundingClientRect();
    const [, otherX] = [...this.#pointers].find(([id]) => id !== pointerId) ?? [];
    this.#pointers.set(pointerId, clientX);
    if (otherX === undefined) return this.#transformRange(1, (previousX - clientX) / width);
    const [before, after] = [previousX, clientX].map((x) => Math.max(Math.abs(x - otherX), 20));
    this.#transformRange(before / after, 0, (otherX - left) / width);
  }

  #addListeners() {
    if (!this.#spec.zoom_limits) return;
    const container = this.querySelector(".plot");
    this.querySelector(".controls").onclick = ({ target: { dataset } }) => {
      if ("reset" in dataset) return this.#resetRange();
      const isAtEnd = this.#spec.source_url && this.#view.xRange[1] >= this.#spec.zoom_limits[1]; // keep the present in view
      if (dataset.zoom || dataset.pan) this.#transformRange(Number(dataset.zoom ?? 1), Number(dataset.pan ?? 0), isAtEnd ? 1 : 0.5);
    };
    container.ondblclick = () => this.#resetRange();
    container.onpointerdown = (event) => void (event.pointerType === "touch" && this.#pointers.set(event.pointerId, event.clientX));
    container.onpointermove = (event) => void (this.#pointers.has(event.pointerId) && this.#followTouch(event));
    container.onpointerup = container.onpointercancel = (event) => void this.#pointers.delete(event.pointerId);
  }

  static {
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      for (const chart of document.querySelectorAll("headland-chart")) {
        chart.#colors.clear();
        chart.#plot?.redraw();
      }
    });
  }
}

customElements.define("headland-chart", HeadlandChart);
