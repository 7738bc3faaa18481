// What stands in for data that is on its way, absent or out of reach.

import { fill, h } from "./dom.js";
import { reason } from "./format.js";
import { button } from "./widgets.js";

const REFRESH_MS = 2000;

export const loading = () => h("div", { class: "state loading", role: "status" }, "Loading…");

/**
 * @param {string} title
 * @param {string} hint
 * @param {string} [command] What the hint tells the operator to run.
 */
export const empty = (title, hint, command) =>
  h(
    "div",
    { class: "state", "data-test": "empty" },
    h("strong", {}, title),
    h("p", {}, hint),
    !!command && h("code", { class: "mono" }, command),
  );

export const noMatch = () => empty("Nothing matches", "Consumer, topic and key must match exactly.");

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failure(error, retry) {
  return h(
    "div",
    { class: "state failure", role: "alert", "data-test": "error" },
    h("strong", {}, "Could not load this"),
    h("p", {}, reason(error)),
    button("Try again", retry),
  );
}

/**
 * Fills `element` with what `render` makes of the data. The old content stays during a reload, and after one that finds
 * the same data, to keep the scroll and the focus.
 * @template T
 * @param {HTMLElement} element
 * @param {() => Promise<T>} load
 * @param {(data: T) => Node} render
 * @returns {() => Promise<void>} Loads again.
 */
export function loadInto(element, load, render) {
  let latest = 0;
  let shown = "";
  async function reload() {
    const turn = ++latest;
    const { content, show } = await load().then(
      (data) => ({ content: JSON.stringify(data), show: () => render(data) }),
      (error) => ({ content: reason(error), show: () => failure(error, reload) }),
    );
    if (turn !== latest || content === shown) return;
    shown = content;
    const focused = element.contains(document.activeElement) && document.activeElement;
    fill(element, show());
    if (focused instanceof HTMLElement) (focused.isConnected ? focused : element).focus({ preventScroll: true });
  }
  element.tabIndex = -1;
  fill(element, loading());
  reload();
  return reload;
}

/**
 * Reloads a view until the operator leaves it, since what a change leads to comes only after its answer.
 * A slow database is asked less often, and text that is selected is not replaced.
 * @param {() => Promise<unknown>} reload
 * @param {AbortSignal} left
 */
export async function keepFresh(reload, left) {
  let took = 0;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(REFRESH_MS, 10 * took)));
    if (left.aborted) return;
    const began = performance.now();
    if (!document.hidden && getSelection()?.type !== "Range") await reload();
    took = performance.now() - began;
  }
}
