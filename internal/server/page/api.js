import { byId } from "./dom.js";

/** @type {Promise<void> | undefined} */
let asking;

/** Requests that are refused together share one question. */
function askForToken() {
  asking ??= new Promise((resolve) => {
    const dialog = byId("token-dialog", HTMLDialogElement);
    const input = byId("token", HTMLInputElement);
    byId("token-prompt", HTMLElement).textContent = sessionStorage.getItem("token")
      ? "That token was refused. Give http.token from the config file."
      : "This server needs http.token from its config file.";
    dialog.onclose = () => {
      sessionStorage.setItem("token", input.value.trim());
      input.value = "";
      asking = undefined;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

/**
 * Returns a successful response, or throws the server's own message.
 * @param {string} path
 * @param {Record<string, string>} parameters
 * @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
export async function request(path, parameters, signal) {
  const token = sessionStorage.getItem("token");
  // A header holds bytes, which fetch takes one to a character.
  const headers = token
    ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` }
    : undefined;
  const response = await fetch(`v1/${path}?${new URLSearchParams(parameters)}`, { headers, signal }).catch((error) => {
    throw error instanceof TypeError ? new Error("geotail does not answer") : error;
  });
  if (response.status === 401) {
    if (token === sessionStorage.getItem("token")) await askForToken();
    return request(path, parameters, signal);
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `the server answered ${response.status}`);
}

/**
 * @template {keyof Answers} P
 * @param {P} path
 * @param {Record<string, string>} [parameters]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[P]>}
 */
export async function get(path, parameters = {}, signal = undefined) {
  return JSON.parse(await (await request(path, parameters, signal)).text(), keepDigits);
}

/**
 * Keeps a bigint as its digits, where a number would round it to another entity's id.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_key, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
}

/**
 * Says what keeps an answer from being whole.
 * @param {Answer} answer
 * @param {string} rest how to get the rows left out
 */
export function caveats(answer, rest) {
  const lines = [...(answer.warnings ?? [])];
  if (answer.partial) lines.push(`This answer is partial: ${answer.error ?? "time ran out"}. ${rest}`);
  else if (answer.next_cursor)
    lines.push(`These are only the first ${answer.count.toLocaleString("en")} rows. ${rest}`);
  return lines.join("\n");
}
