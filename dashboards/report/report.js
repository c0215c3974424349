// Expands a row of the sensor table, and zooms a chart to a finding or to a point of the timeline.

document.addEventListener("click", ({ target, clientX }) => {
  const link = target.closest("[data-range]"), row = target.closest(".sensors .row");
  if (link) {
    const chart = link.closest("article, td").querySelector("headland-chart");
    chart?.setRange(...JSON.parse(link.dataset.range));
    chart?.scrollIntoView({ block: "nearest" });
  } else if (row) {
    const detail = row.nextElementSibling, timeline = target.closest(".timeline");
    detail.hidden = !timeline && !detail.hidden;
    row.querySelector("button").ariaExpanded = !detail.hidden;
    if (timeline) {
      const [first, last] = JSON.parse(row.closest("table").dataset.limits), { left, width } = timeline.getBoundingClientRect();
      const time = first + ((last - first) * (clientX - left)) / width, margin = (last - first) / 20;
      detail.querySelector("headland-chart")?.setRange(time - margin, time + margin);
    }
  }
});

// Printing cannot wait for a chart, so those outside the viewport are drawn in the background.
for (const chart of document.querySelectorAll("headland-chart:not(.detail *)")) {
  await new Promise((resolve) => setTimeout(resolve, 100));
  await chart.show();
}
