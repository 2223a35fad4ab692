import { get } from "./api.js";
import { box } from "./box.js";
import { byId, cause, opened, repeat } from "./dom.js";
import { live } from "./live.js";
import { addOutline, addTiles, map } from "./map.js";
import { showStatus } from "./status.js";

const tools = [live, box];
const problem = byId("problem", HTMLElement);
/** @type {Tool | undefined} */
let current;
let tiled = false;

/** @param {Tool} tool */
function tab(tool) {
  return byId(`${tool.name}-tab`, HTMLButtonElement);
}

/** @param {Tool} chosen */
function choose(chosen) {
  current = chosen;
  for (const tool of tools) {
    tab(tool).ariaPressed = String(tool === chosen);
    byId(tool.name, HTMLElement).hidden = tool !== chosen;
    tool.layer.remove();
  }
  map.closePopup().addLayer(chosen.layer);
  chosen.show();
}

/** Views can be set up, and gain columns, while the page is open. */
async function listViews() {
  try {
    const { views, tile_url } = await get("views");
    if (tile_url && !tiled) {
      tiled = true;
      addTiles(tile_url);
    }
    for (const tool of tools) {
      const able = views.filter((view) => view.answers.includes(tool.kind));
      tool.offer(able);
      tab(tool).disabled = able.length === 0;
    }
    const usable = tools.filter((tool) => !tab(tool).disabled);
    const first = usable.find((tool) => tool.name === opened.get("tool")) ?? usable[0];
    if (!current && first) choose(first);
    problem.textContent =
      views.find((view) => view.problem)?.problem ??
      (first ? "" : "This page shows latest, geohash and elasticsearch views, and the config has none.");
  } catch (error) {
    problem.textContent = cause(error);
  }
}

for (const tool of tools) tab(tool).onclick = () => choose(tool);
// The strips above and below the map grow and shrink with what they say.
new ResizeObserver(() => map.invalidateSize()).observe(map.getContainer());
repeat(5000, listViews);
repeat(2000, showStatus);
addOutline();
