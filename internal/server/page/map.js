import { element, spell } from "./dom.js";

export const map = L.map("map", {
  preferCanvas: true,
  minZoom: 1,
  maxZoom: 19,
  zoomSnap: 0.25,
  maxBounds: L.latLngBounds([-90, -540], [90, 540]),
}).setView([30, 0], 2);
L.control.scale({ imperial: false }).addTo(map);

/** Draws the outline that is built in. Tiles, where they load, cover it. */
export async function addOutline() {
  const { body } = await fetch("third_party/world-atlas/countries-50m.json.gz");
  const atlas = await new Response(body?.pipeThrough(new DecompressionStream("gzip"))).json();
  /** @type {GeoJSON.MultiPolygon[]} */
  const countries = atlas.objects.countries.geometries.map((/** @type {TopoJSON.Polygon} */ country) =>
    topojson.merge(atlas, [country]),
  );
  map.createPane("outline").style.zIndex = "100";
  const renderer = L.canvas({ pane: "outline" });
  const style = { renderer, interactive: false, color: "#a9b4bd", weight: 1, fillColor: "#f6f5f0", fillOpacity: 1 };
  for (const shift of [-360, 0, 360]) {
    for (const polygon of countries.flatMap((country) => country.coordinates)) {
      const rings = polygon.map((ring) => unwrap(ring, shift));
      L.polygon(rings, style).addTo(map);
    }
  }
  map.attributionControl.addAttribution("Made with Natural Earth");
}

/**
 * Keeps a ring that crosses the antimeridian in one piece.
 * @param {GeoJSON.Position[]} ring
 * @param {number} shift
 */
function unwrap(ring, shift) {
  let previous = ring[0][0] + shift;
  return ring.map(([lon, lat]) => {
    previous = near(lon, previous);
    return L.latLng(lat, previous);
  });
}

/**
 * Returns the longitude in the copy of the world that is nearest to another.
 * @param {number} lon
 * @param {number} other
 */
export function near(lon, other) {
  return lon + 360 * Math.round((other - lon) / 360);
}

/** @param {string} url */
export function addTiles(url) {
  const host = url.split("/")[2].replace(/^\{\w+\}\./, "");
  const osm = /(^|\.)openstreetmap\.org$/.test(host);
  // Leaflet takes an attribution as markup.
  const attribution = element("span", osm ? "© OpenStreetMap contributors" : `Tiles: ${host}`).outerHTML;
  L.tileLayer(url, { maxZoom: 19, attribution }).addTo(map);
}

/**
 * Returns where a row lies, if it has a valid position.
 * @param {View} view
 * @param {Row} row
 * @param {number} [around] a longitude that it is drawn near to
 */
export function position(view, row, around) {
  const [lat, lon] = [row[view.lat ?? ""], row[view.lon ?? ""]];
  if (typeof lat !== "number" || typeof lon !== "number" || Math.abs(lat) > 90 || Math.abs(lon) > 180) return undefined;
  return L.latLng(lat, near(lon, around ?? lon));
}

/**
 * Shows a row's values at its place.
 * @param {Row} row
 * @param {L.LatLng | undefined} at
 */
export function showDetails(row, at) {
  const lines = Object.entries(row).map(([name, value]) => `${name}: ${spell(value)}`);
  if (at) map.openPopup(element("div", lines.join("\n"), "details"), at, { maxWidth: 480 });
}

const fresh = { radius: 3, stroke: false, fillColor: "#1763b8", fillOpacity: 0.7 };
// A ring, so that it differs by more than its colour.
const stale = { radius: 5, color: "#d2500f", weight: 2, fillColor: "#fff", fillOpacity: 0.8 };

/**
 * @param {Row} row
 * @param {L.LatLng} at
 */
export function dot(row, at, isStale = false) {
  const style = { ...(isStale ? stale : fresh), bubblingMouseEvents: false };
  return L.circleMarker(at, style).on("click", () => showDetails(row, at));
}
