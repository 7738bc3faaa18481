// Calls the server.

import { withQuery } from "./route.js";
import { replaceToken, storedToken } from "./token.js";

/** @import { Query } from "./route.js" */
/** @import { Outcome, Selection } from "./types.js" */

const READ_TIMEOUT_MS = 30_000;

/**
 * @template T
 * @param {string} path
 * @param {Query} query
 * @returns {Promise<T>}
 */
export const get = (path, query = {}) => request(withQuery(path, query));

/**
 * Counts the rows of a change. The server keeps their ids under the name `plan`.
 *
 * @param {string} path
 * @param {Selection} selection
 * @returns {Promise<{matched: number, warning: string | null, plan: string}>}
 */
export const dryRun = (path, selection) => request(path, JSON.stringify(selection));

/**
 * @param {string} plan
 * @param {string | null} name
 * @returns {Promise<Outcome>}
 */
export const apply = (plan, name) => request("apply", JSON.stringify({ plan, name }));

/**
 * @param {"pause" | "resume"} action
 * @param {{consumer: string, topic: string | null, name: string | null}} scope
 * @returns {Promise<boolean>} Whether that changed anything.
 */
export const switchFlow = (action, scope) => request(action, JSON.stringify(scope));

/**
 * @param {string} path
 * @param {string} [body]
 */
async function request(path, body) {
  for (;;) {
    const token = storedToken();
    const response = await send(path, token, body);
    const json = await response.json().catch(() => undefined);
    if (response.status === 401) await replaceToken(token);
    else if (!response.ok) throw new Error(json?.error ?? `The server answered with status ${response.status}.`);
    else if (json === undefined) throw new Error("The server's answer could not be read.");
    else return json;
  }
}

/**
 * @param {string} path
 * @param {string | null} token
 * @param {string} [body]
 */
async function send(path, token, body) {
  const headers = new Headers();
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (body) headers.set("Content-Type", "application/json");
  // A change has no timeout, because giving up on it here would not stop it.
  const init = body ? { method: "POST", body } : { signal: AbortSignal.timeout(READ_TIMEOUT_MS) };
  try {
    return await fetch(`api/${path}`, { ...init, headers, cache: "no-store" });
  } catch {
    throw new Error("The server did not answer.");
  }
}
