// The live screen: one group's entities, on the map and in a table.

import { caveats, get } from "./api.js";
import { byId, cause, duration, fillTable, offer, opened, remember, repeat, spell } from "./dom.js";
import { dot, map, position, showDetails } from "./map.js";

const refreshPause = 1000;
const groupsLife = 30_000;

const panel = byId("live", HTMLElement);
const viewChoice = byId("live-view", HTMLSelectElement);
const groupChoice = byId("group", HTMLSelectElement);
const staleAfter = byId("stale", HTMLSelectElement);
const find = byId("find", HTMLInputElement);
const onlyStale = byId("only-stale", HTMLInputElement);
const summary = byId("live-summary", HTMLElement);
const notice = byId("live-notice", HTMLElement);

const layer = L.featureGroup();
/** @type {View[]} */
let views = [];
/** @type {{view: View, group: string, rows: Row[], at: number} | undefined} */
let shown;
let listed = { view: "", at: 0 };
let fitted = "";
let underWay = new AbortController();

/** @type {Tool} */
export const live = {
  name: "live",
  kind: "latest",
  layer,
  offer(able) {
    views = able;
    offer(
      viewChoice,
      able.map((view) => view.name),
      viewChoice.value || opened.get("view"),
    );
  },
  show() {
    fitted = "";
    refresh();
  },
};

/**
 * @param {View} view
 * @param {AbortSignal} signal
 */
async function listGroups(view, signal) {
  if (listed.view === view.name && groupChoice.length > 0 && Date.now() - listed.at < groupsLife) return;
  const { groups } = await get("groups", { view: view.name }, signal);
  // A group that is empty for now, or past the end of the list, stays on its screen.
  const wanted = listed.view === view.name ? groupChoice.value : listed.view ? null : opened.get("group");
  offer(groupChoice, wanted && !groups.includes(wanted) ? [wanted, ...groups] : groups, wanted);
  byId("group-name", HTMLElement).textContent = view.group ?? "";
  listed = { view: view.name, at: Date.now() };
}

async function refresh() {
  const view = views.find(({ name }) => name === viewChoice.value);
  if (panel.hidden || !view) return;
  underWay.abort();
  const own = new AbortController();
  underWay = own;
  // A server that has stopped answering must not leave a screen that looks live.
  const signal = AbortSignal.any([own.signal, AbortSignal.timeout(15_000)]);
  try {
    await listGroups(view, signal);
    const group = groupChoice.value;
    const answer = group ? await get("latest", { view: view.name, group, timeout: "10s" }, signal) : undefined;
    shown = { view, group, rows: answer?.rows ?? [], at: Date.now() };
    notice.textContent = answer ? caveats(answer, "The API gives the rest.") : "";
  } catch (error) {
    if (own.signal.aborted) return;
    notice.textContent = `Not up to date: ${cause(error)}`;
  }
  draw();
}

function draw() {
  if (!shown || panel.hidden) return;
  const { view, group, rows, at } = shown;
  // Ages go on growing while the server is out of reach.
  const age = (/** @type {Row} */ row) => Number(row[view.age ?? ""]) + (Date.now() - at) / 1000;
  const isStale = (/** @type {Row} */ row) => age(row) > Number(staleAfter.value);
  const columns = (view.columns ?? []).slice(1);
  const wanted = find.value.trim().toLowerCase();
  const lines = [];
  let around;
  layer.clearLayers();
  for (const row of rows) {
    const cells = columns.map((name) => spell(row[name]));
    const stale = isStale(row);
    if ((onlyStale.checked && !stale) || !cells.some((cell) => cell.toLowerCase().includes(wanted))) continue;
    const place = position(view, row, around);
    around ??= place?.lng;
    if (place) layer.addLayer(dot(row, place, stale));
    lines.push({
      cells: [duration(age(row)) + (stale ? ", stale" : ""), ...cells],
      className: stale ? "stale" : "",
      onclick: () => showDetails(row, place),
    });
  }
  fillTable(byId("live-rows", HTMLTableElement), ["age", ...columns], lines);
  summary.textContent = group
    ? `${group}: ${rows.length.toLocaleString("en")} listed, ${rows.filter(isStale).length.toLocaleString("en")} stale`
    : "This view has no rows yet.";
  const subject = JSON.stringify([view.name, group]);
  if (fitted !== subject && around !== undefined) {
    fitted = subject;
    map.closePopup().fitBounds(layer.getBounds(), { padding: [24, 24], maxZoom: 15, animate: false });
  }
  remember({ tool: live.name, view: view.name, group, stale: staleAfter.value });
}

if ([...staleAfter.options].some(({ value }) => value === opened.get("stale"))) {
  staleAfter.value = opened.get("stale") ?? "";
}
byId("live-form", HTMLFormElement).onsubmit = (event) => event.preventDefault();
viewChoice.onchange = groupChoice.onchange = refresh;
staleAfter.onchange = onlyStale.onchange = find.oninput = draw;
repeat(refreshPause, refresh);
