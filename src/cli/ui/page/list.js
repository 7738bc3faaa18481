// A table that is fetched a page at a time.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { number, reason } from "./format.js";
import { loadInto } from "./states.js";
import { table, tableBody } from "./table.js";
import { muted } from "./widgets.js";

/** @import { Layout, Opened } from "./table.js" */
/** @import { Selection } from "./types.js" */

const PAGE = 50;

/**
 * @template {{id: number}} Row
 * @param {string} path
 * @param {Selection} selection
 * @param {Layout<Row>} layout
 * @param {() => Node} whenEmpty
 * @param {(rows: Row[]) => Node} [head] What stands above a list that has rows.
 */
export function pagedList(path, selection, layout, whenEmpty, head) {
  let pagesShown = 1;
  /** @type {Opened} */
  const opened = new Map();

  /**
   * @param {Row[]} before
   * @returns {Promise<Row[]>}
   */
  const pageAfter = (before) => get(path, { ...selection, after: before.at(-1)?.id, limit: PAGE });

  // A reload fetches as many pages as were shown, so that a change does not lose the operator's place.
  async function load() {
    /** @type {Row[]} */
    const rows = [];
    for (let page = 0; page < pagesShown && rows.length === page * PAGE; page++) rows.push(...(await pageAfter(rows)));
    return rows;
  }

  /** @param {Row[]} rows */
  function render(rows) {
    if (rows.length === 0) return whenEmpty();
    const grid = table(layout, rows, opened);
    const note = h("span", { role: "status" }, muted(`${number(rows.length)} shown`));
    const more = h("button", { type: "button", "data-test": "more", click: loadMore }, "Load more");

    async function loadMore() {
      if (more.ariaDisabled) return;
      more.ariaDisabled = "true";
      try {
        const page = await pageAfter(rows);
        rows.push(...page);
        pagesShown = Math.ceil(rows.length / PAGE);
        grid.append(tableBody(layout, page, opened));
        fill(note, muted(`${number(rows.length)} shown`));
        if (page.length < PAGE) more.remove();
      } catch (error) {
        fill(note, h("span", { class: "text-bad" }, reason(error)));
      }
      more.ariaDisabled = null;
    }

    return h("div", {}, head?.(rows), grid, h("div", { class: "pager" }, note, rows.length % PAGE === 0 && more));
  }

  const element = h("div", { class: "list" });
  return { element, reload: loadInto(element, load, render) };
}
