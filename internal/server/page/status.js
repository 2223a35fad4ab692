// The strip that shows each view's lag and backlog, at the daemon where it is worst.

import { get } from "./api.js";
import { byId, cause, count, duration, element } from "./dom.js";

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/**
 * @param {string} name
 * @param {ViewReport[]} reports
 */
function describeView(name, reports) {
  const lag = Math.max(...reports.map((report) => report.lag_seconds));
  const backlog = Math.max(...reports.map((report) => report.backlog_bytes));
  const gaps = reports.flatMap((report) => report.gaps ?? []).length;
  const faults = [gaps > 0 && count(gaps, "gap"), reports.find((report) => report.error)?.error].filter(Boolean);
  const line = element("p", "", faults.length > 0 ? "problem" : "");
  line.append(element("b", name), [` lag ${duration(lag)}`, `backlog ${size(backlog)}`, ...faults].join(", "));
  return line;
}

/** @param {Answers["status"]} cluster */
function describe({ nodes }) {
  const reports = nodes.flatMap((node) => (node.live && node.report?.views) || []);
  const lines = [...new Set(reports.map((report) => report.name))].map((name) =>
    describeView(
      name,
      reports.filter((report) => report.name === name),
    ),
  );
  for (const { address, live, report } of nodes) {
    const state = report && [report.state, report.cause].filter(Boolean).join(": ");
    const fault = !live ? "no live daemon" : report?.state !== "running" ? state : report.log.problem;
    if (fault) lines.push(element("p", `${address || "This daemon"}: ${fault}`, "problem"));
  }
  return lines;
}

export async function showStatus() {
  const lines = await get("status", {}, AbortSignal.timeout(15_000)).then(describe, (error) => [
    element("p", `No status: ${cause(error)}`, "problem"),
  ]);
  byId("status", HTMLElement).replaceChildren(...lines);
}
