// Keeps a page current, and says so plainly when it cannot.

const REFRESH_INTERVAL_MS = 10_000;
const REFRESH_TIMEOUT_MS = 15_000;
const MAX_AGE_MS = 45_000;
const isErrorPage = Boolean(document.querySelector("[data-retry]"));
const editedRegions = new WeakSet();
const regionSources = new Map();
let refreshedMs = Date.now(), isRefreshing = false;

/** Show `problem` and dim the page, or undo both if it is empty. */
function showConnectionProblem(problem) {
  const banner = document.getElementById("connection"), time = document.querySelector("#updated time")?.textContent;
  banner.textContent = problem && `${problem} What you see is from ${time}.`;
  banner.hidden = !problem || isErrorPage;
  document.body.classList.toggle("disconnected", !banner.hidden);
}

function isInUse(region) {
  const hasFocusedField = region.contains(document.activeElement) && document.activeElement.matches("input, select");
  const hasZoomedChart = [...region.querySelectorAll("headland-chart")].some((chart) => chart.isZoomed);
  return editedRegions.has(region) || hasFocusedField || hasZoomedChart;
}

const showCharts = (root) => Promise.all(Array.from(root.querySelectorAll("headland-chart"), (chart) => chart.show()));

async function replaceRegions(page) {
  await showCharts(page); // decode them now, so that they are drawn before the next paint and do not flicker
  for (const newRegion of page.querySelectorAll("[data-live]")) {
    const region = document.getElementById(newRegion.id), source = newRegion.innerHTML;
    if (!region || source === (regionSources.get(region.id) ?? region.innerHTML) || isInUse(region)) continue;
    const openLabels = Array.from(region.querySelectorAll("details[open] summary"), (summary) => summary.textContent);
    for (const summary of newRegion.querySelectorAll("summary")) summary.parentElement.open = openLabels.includes(summary.textContent);
    regionSources.set(region.id, source);
    region.replaceChildren(...newRegion.childNodes);
    showCharts(region);
  }
}

async function refreshPage() {
  if (document.hidden) return;
  if (Date.now() - refreshedMs > MAX_AGE_MS && !document.body.matches(".disconnected")) showConnectionProblem("Updating…");
  if (isRefreshing) return;
  isRefreshing = true;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) });
    const page = document.importNode(new DOMParser().parseFromString(await response.text(), "text/html").body, true);
    if (isErrorPage ? response.ok : response.status === 401) return location.replace(location.href);
    if (!response.ok) return showConnectionProblem(page.querySelector("#error")?.textContent ?? `Headland answered with HTTP ${response.status}.`);
    await replaceRegions(page);
    refreshedMs = Date.now();
    showConnectionProblem("");
  } catch {
    showConnectionProblem("Headland cannot be reached.");
  } finally {
    isRefreshing = false;
  }
}

if (isErrorPage || document.querySelector("main [data-live]")) {
  setInterval(refreshPage, REFRESH_INTERVAL_MS);
  document.addEventListener("visibilitychange", refreshPage);
  addEventListener("online", refreshPage);
}
document.addEventListener("input", ({ target }) => target.closest("[data-live]") && editedRegions.add(target.closest("[data-live]")));
// An action may wait some seconds for a worker, and must not be sent twice meanwhile.
document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  if (event.target.method === "post") event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => document.querySelectorAll("[aria-busy]").forEach((form) => (form.ariaBusy = null)));
