// A table whose rows may open to a detail.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Layout
 * @property {{title: string, class?: string, cell: (row: Row) => Child}[]} columns
 * @property {string} hook The `data-test` of each row.
 * @property {(row: Row) => Node} [detail]
 */

/**
 * The details that are open, each with the row that it was made for. They stay open when the table is built again.
 * @typedef {Map<unknown, {row: string, detail: Node}>} Opened
 */

/**
 * @template Row
 * @param {Layout<Row>} layout
 * @param {Row[]} rows
 * @param {Opened} opened
 */
export function table(layout, rows, opened = new Map()) {
  const titles = layout.columns.map((column) => h("th", { class: column.class, scope: "col" }, column.title));
  return h("table", {}, h("thead", {}, h("tr", {}, ...titles)), tableBody(layout, rows, opened));
}

/**
 * @template Row
 * @param {Layout<Row>} layout
 * @param {Row[]} rows
 * @param {Opened} opened
 */
export function tableBody({ columns, hook, detail }, rows, opened) {
  const body = h("tbody");
  for (const row of rows) {
    const cells = columns.map((column) =>
      h("td", { class: column.class, "data-label": column.title }, h("div", {}, column.cell(row))),
    );
    const element = h("tr", { "data-test": hook }, ...cells);
    body.append(element);
    if (detail) makeOpenable(element, row, detail, opened);
  }
  return body;
}

/**
 * @template Row
 * @param {HTMLTableRowElement} element
 * @param {Row} row
 * @param {(row: Row) => Node} makeDetail
 * @param {Opened} opened
 */
function makeOpenable(element, row, makeDetail, opened) {
  const id = row instanceof Object && "id" in row ? row.id : row;
  // The first cell becomes a real button, for the keyboard. Its clicks reach the row.
  const first = element.cells[0];
  const toggle = h("button", { type: "button", class: "disclosure", "aria-expanded": "false" }, ...first.childNodes);
  first.append(toggle);
  element.classList.add("openable");

  function switchDetail() {
    const isOpen = element.classList.toggle("open");
    toggle.ariaExpanded = String(isOpen);
    if (!isOpen) {
      opened.delete(id);
      element.nextElementSibling?.remove();
      return;
    }
    const kept = opened.get(id);
    const detail = kept?.row === JSON.stringify(row) ? kept.detail : makeDetail(row);
    opened.set(id, { row: JSON.stringify(row), detail });
    element.after(h("tr", { class: "detail-row" }, h("td", { colspan: element.cells.length }, detail)));
  }

  element.addEventListener("click", switchDetail);
  if (opened.has(id)) switchDetail();
}
