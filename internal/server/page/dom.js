// Values from the database reach the page only through textContent, never as markup.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 */
export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** @param {unknown} value */
export function spell(value) {
  return typeof value === "string" ? value : value === null || value === undefined ? "" : JSON.stringify(value);
}

/** @param {unknown} error */
export function cause(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const size = Math.abs(seconds);
  if (size < 10) return `${seconds.toFixed(1)} s`;
  if (size < 120) return `${Math.round(seconds)} s`;
  if (size < 7200) return `${Math.round(seconds / 60)} min`;
  return size < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/**
 * Offers the values, and chooses the wanted one if it is among them.
 * @param {HTMLSelectElement} select
 * @param {string[]} values
 * @param {string | null} wanted
 */
export function offer(select, values, wanted) {
  // Replacing the options would close the list while someone is choosing from it.
  if (values.length !== select.length || values.some((value, i) => select.options[i].value !== value)) {
    select.replaceChildren(...values.map((value) => new Option(value, value)));
  }
  if (wanted !== null && values.includes(wanted)) select.value = wanted;
}

/**
 * Changes only the cells that differ, so that scrolling and selected text survive a refresh.
 * @param {HTMLTableElement} table
 * @param {string[]} headings
 * @param {{cells: string[], className?: string, onclick: () => void}[]} lines
 */
export function fillTable(table, headings, lines) {
  const head = table.createTHead();
  fillRow(head.rows[0] ?? head.insertRow(), "th", headings);
  const body = table.tBodies[0] ?? table.createTBody();
  const rows = [...body.rows];
  for (const extra of rows.slice(lines.length)) extra.remove();
  lines.forEach(({ cells, className = "", onclick }, i) => {
    const row = rows[i] ?? body.appendChild(element("tr"));
    fillRow(Object.assign(row, { className, onclick }), "td", cells);
  });
}

/**
 * @param {HTMLTableRowElement} row
 * @param {"th" | "td"} tag
 * @param {string[]} texts
 */
function fillRow(row, tag, texts) {
  if (row.cells.length !== texts.length) row.replaceChildren(...texts.map(() => element(tag)));
  texts.forEach((text, i) => {
    if (row.cells[i].textContent !== text) row.cells[i].textContent = text;
  });
}

/** The settings that the page was opened with. They are kept in the address, so that a screen can be bookmarked. */
export const opened = new URLSearchParams(location.hash.slice(1));

/** @param {Record<string, string>} settings */
export function remember(settings) {
  history.replaceState(null, "", `#${new URLSearchParams(settings)}`);
}

/**
 * Runs a task now, and again a pause after each run, but not while the page is out of sight.
 * @param {number} pause in milliseconds
 * @param {() => Promise<void>} task
 */
export async function repeat(pause, task) {
  for (;;) {
    if (!document.hidden) await task();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
