// What stands in for data that is on its way, absent or out of reach.

import { fill, h } from "./dom.js";
import { reason } from "./format.js";
import { button } from "./widgets.js";

export const loading = () => h("div", { class: "state loading", role: "status" }, "Loading…");

/**
 * @param {string} title
 * @param {string} hint
 */
export const empty = (title, hint) => h("div", { class: "state" }, h("strong", {}, title), h("p", {}, hint));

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
 * Fills `element` with what `render` makes of the data. The old content stays during a reload, to keep the scroll.
 * @template T
 * @param {HTMLElement} element
 * @param {() => Promise<T>} load
 * @param {(data: T) => Node} render
 * @returns {() => Promise<void>} Loads again.
 */
export function loadInto(element, load, render) {
  let latest = 0;
  async function reload() {
    const turn = ++latest;
    element.ariaBusy = "true";
    const show = await load().then(
      (data) => () => render(data),
      (error) => () => failure(error, reload),
    );
    if (turn !== latest) return;
    const focused = element.contains(document.activeElement) && document.activeElement;
    fill(element, show());
    element.ariaBusy = "false";
    if (focused instanceof HTMLElement) (focused.isConnected ? focused : element).focus({ preventScroll: true });
  }
  element.tabIndex = -1;
  fill(element, loading());
  reload();
  return reload;
}
