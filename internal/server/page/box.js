// The box tool: the rows in a box and a time range, and what it took to find them.

import { caveats, get, request } from "./api.js";
import { byId, cause, count, element, fillTable, offer, opened, remember, spell } from "./dom.js";
import { dot, map, near, position, showDetails } from "./map.js";

const tableRows = 200;

const viewChoice = byId("box-view", HTMLSelectElement);
const bbox = byId("bbox", HTMLInputElement);
const from = byId("from", HTMLInputElement);
const to = byId("to", HTMLInputElement);
const drawButton = byId("draw", HTMLButtonElement);
const summary = byId("box-summary", HTMLElement);
const notice = byId("box-notice", HTMLElement);
const downloads = byId("downloads", HTMLElement);
const table = byId("box-rows", HTMLTableElement);

const layer = L.layerGroup();
const boxStyle = { color: "#1c2733", weight: 2, fill: false, interactive: false };
const cellStyle = { color: "#2a8a5a", weight: 1, fillOpacity: 0.08, interactive: false };
/** @type {View[]} */
let views = [];
/** @type {Record<string, string>} */
let asked = {};
let underWay = new AbortController();

/** @type {Tool} */
export const box = {
  name: "box",
  kind: "box",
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
    remember({ tool: box.name });
    if (bbox.value) search();
  },
};

async function search() {
  const view = views.find(({ name }) => name === viewChoice.value);
  if (!view) return;
  underWay.abort();
  underWay = new AbortController();
  const { signal } = underWay;
  asked = { view: view.name, bbox: bbox.value, from: from.value, to: to.value };
  remember({ tool: box.name, ...asked });
  layer.clearLayers();
  fillTable(table, [], []);
  [summary.textContent, notice.textContent, downloads.hidden] = ["Searching…", "", true];
  try {
    draw(view, await get("box", { ...asked, explain: "true" }, signal));
  } catch (error) {
    if (!signal.aborted) [summary.textContent, notice.textContent] = ["", cause(error)];
  }
}

/**
 * @param {View} view
 * @param {Answer} answer
 */
function draw(view, answer) {
  const { rows, explain } = answer;
  if (!explain?.bbox) throw new Error("the answer has no explanation");
  const [west, south, east, north] = explain.bbox;
  const width = east - west + (west > east ? 360 : 0);
  const middle = near(west + width / 2, map.getCenter().lng);
  const bounds = L.latLngBounds([south, middle - width / 2], [north, middle + width / 2]);
  for (const { bbox: cell } of explain.cells ?? []) {
    const centre = (cell[0] + cell[2]) / 2;
    const shift = near(centre, middle) - centre;
    L.rectangle(L.latLngBounds([cell[1], cell[0] + shift], [cell[3], cell[2] + shift]), cellStyle).addTo(layer);
  }
  for (const row of rows) {
    const place = position(view, row, middle);
    if (place) dot(row, place).addTo(layer);
  }
  L.rectangle(bounds, boxStyle).addTo(layer);
  const inSight = map.getBounds();
  if (!inSight.contains(bounds) || map.getBoundsZoom(bounds) > map.getZoom() + 3) {
    map.fitBounds(bounds.pad(0.3), { animate: false });
  }

  const columns = view.columns ?? [];
  const lines = rows.slice(0, tableRows).map((row) => ({
    cells: columns.map((name) => spell(row[name])),
    onclick: () => showDetails(row, position(view, row, middle)),
  }));
  fillTable(table, columns, lines);
  const effort = explain.cells
    ? `, of ${explain.rows_read.toLocaleString("en")} read from ${count(explain.cells.length, "cell")} and ${count(explain.partitions_read, "partition")}`
    : "";
  const shortened = rows.length > tableRows ? ` The table has the first ${tableRows}.` : "";
  summary.textContent = `${count(answer.count, "row")} in ${explain.elapsed_ms.toFixed(1)} ms${effort}.${shortened}`;
  notice.textContent = caveats(answer, "Narrow the search, or download all rows.");
  downloads.hidden = false;
}

/** @param {HTMLButtonElement} button */
async function download(button) {
  button.disabled = true;
  try {
    const name = `${asked.view}.${button.value}`;
    const response = await request("box", { ...asked, format: button.value });
    const href = URL.createObjectURL(await response.blob());
    Object.assign(element("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    notice.textContent = `The download failed: ${cause(error)}`;
  }
  button.disabled = false;
}

/** @param {boolean} on */
function setDrawing(on) {
  drawButton.ariaPressed = String(on);
  map.getContainer().classList.toggle("drawing", on);
  map.dragging[on ? "disable" : "enable"]();
}

/**
 * The map repeats east and west, and the API takes longitudes from -180 to 180.
 * @param {L.LatLngBounds} drawn
 */
function asBBox(drawn) {
  const whole = drawn.getEast() - drawn.getWest() >= 360;
  const [west, east] = whole ? [-180, 180] : [near(drawn.getWest(), 0), near(drawn.getEast(), 0)];
  return [west, drawn.getSouth(), east, drawn.getNorth()].map((degrees) => Number(degrees.toFixed(5))).join(",");
}

/** @param {PointerEvent} down */
function startDrawing(down) {
  const onControl = down.target instanceof Element && down.target.closest(".leaflet-control");
  if (drawButton.ariaPressed !== "true" || down.button !== 0 || onControl) return;
  const surface = map.getContainer();
  const corner = map.mouseEventToLatLng(down);
  const outline = L.rectangle(L.latLngBounds(corner, corner), boxStyle).addTo(map);
  surface.setPointerCapture(down.pointerId);
  surface.onpointermove = (move) => outline.setBounds(L.latLngBounds(corner, map.mouseEventToLatLng(move)));
  surface.onpointerup = surface.onpointercancel = (up) => {
    surface.onpointermove = surface.onpointerup = surface.onpointercancel = null;
    outline.remove();
    setDrawing(false);
    if (up.type === "pointercancel" || (up.x === down.x && up.y === down.y)) return;
    bbox.value = asBBox(L.latLngBounds(corner, map.mouseEventToLatLng(up)));
    search();
  };
}

for (const input of [bbox, from, to]) input.value = opened.get(input.id) ?? input.value;
for (const button of downloads.querySelectorAll("button")) button.onclick = () => download(button);
byId("box-form", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  search();
};
viewChoice.onchange = () => bbox.value && search();
drawButton.onclick = () => setDrawing(drawButton.ariaPressed !== "true");
map.getContainer().onpointerdown = startDrawing;
layer.on("remove", () => {
  underWay.abort();
  setDrawing(false);
});
