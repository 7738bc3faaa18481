// The view of who changed what, and when.

import { h } from "./dom.js";
import { number } from "./format.js";
import { pagedList } from "./list.js";
import { empty, keepFresh } from "./states.js";
import { badge, button, heading, line, timestamp } from "./widgets.js";

/** @import { Layout } from "./table.js" */
/** @import { AuditEntry } from "./types.js" */

/** @type {Layout<AuditEntry>} */
const LAYOUT = {
  hook: "audit-entry",
  columns: [
    { title: "When", class: "w-l", cell: (entry) => timestamp(entry.at) },
    { title: "Who", class: "w-l", cell: (entry) => line(entry.actor) },
    { title: "Action", class: "w-l", cell: (entry) => badge(entry.action) },
    { title: "Selection", cell: (entry) => h("div", { class: "mono scrolls" }, entry.selection) },
    { title: "Changed", class: "w-s right", cell: (entry) => number(entry.changed) },
  ],
};

/** @param {AbortSignal} left */
export function auditView(left) {
  const hint = "What operators change is recorded here. In a terminal:";
  const list = pagedList("audit", {}, LAYOUT, () => empty("No changes yet", hint, "oncebox audit"));
  keepFresh(list.reload, left);
  return [
    heading("Audit", "Who changed what, newest first.", button("Refresh", list.reload)),
    h("div", { class: "card" }, list.element),
  ];
}
