// Work that has stopped, and messages that may have been lost.

import { ACKNOWLEDGE } from "./actions.js";
import { changeButton } from "./change.js";
import { h } from "./dom.js";
import { clock } from "./format.js";

/** @import { Loss, Stall } from "./types.js" */

/** @param {Stall} stall */
export function stallNotice({ kind, consumer, topic, cause, since }) {
  const where = topic ? ` on ${topic}` : "";
  /** @type {Record<string, string | undefined>} */
  const texts = {
    "consumer-not-running": `${consumer} is not running: ${cause}. Start it, or if it is gone for good, run oncebox retire --consumer=${consumer}`,
    overdue: `Scheduled events are overdue: ${cause}`,
    "breaker-open": `The circuit breaker has stopped ${consumer}${where} since ${clock(since)}: ${cause}`,
    "forgotten-pause": `${consumer} is still paused${where}: ${cause}`,
  };
  const text = texts[kind] ?? `${consumer ?? "Publishing"} has stopped${where} since ${clock(since)}: ${cause}`;
  return h("p", { class: "notice bad", "data-test": "stall" }, text);
}

/**
 * @param {Loss} loss
 * @param {() => unknown} refresh
 */
export function lossNotice({ id, consumer, topic, detail }, refresh) {
  return h(
    "div",
    { class: "notice bad loss", "data-test": "loss" },
    h("span", {}, `${consumer} may have lost messages of ${topic}: ${detail}`),
    changeButton(ACKNOWLEDGE, { id }, refresh, { consumer, topic }),
  );
}
