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
 * @template Row
 * @param {Layout<Row>} layout
 * @param {Row[]} rows
 */
export function table(layout, rows) {
  const titles = layout.columns.map((column) => h("th", { class: column.class, scope: "col" }, column.title));
  return h("table", {}, h("thead", {}, h("tr", {}, ...titles)), tableBody(layout, rows));
}

/**
 * @template Row
 * @param {Layout<Row>} layout
 * @param {Row[]} rows
 */
export function tableBody({ columns, hook, detail }, rows) {
  const body = h("tbody");
  for (const row of rows) {
    const cells = columns.map((column) =>
      h("td", { class: column.class, "data-label": column.title }, h("div", {}, column.cell(row))),
    );
    const element = h("tr", { "data-test": hook }, ...cells);
    if (detail) makeOpenable(element, () => detail(row));
    body.append(element);
  }
  return body;
}

/**
 * @param {HTMLTableRowElement} row
 * @param {() => Node} detail
 */
function makeOpenable(row, detail) {
  // The first cell becomes a real button, for the keyboard. Its clicks reach the row.
  const first = row.cells[0];
  const toggle = h("button", { type: "button", class: "disclosure", "aria-expanded": "false" }, ...first.childNodes);
  first.append(toggle);
  row.classList.add("openable");
  row.addEventListener("click", () => {
    const open = row.classList.toggle("open");
    toggle.ariaExpanded = String(open);
    if (open) row.after(h("tr", { class: "detail-row" }, h("td", { colspan: row.cells.length }, detail())));
    else row.nextElementSibling?.remove();
  });
}
