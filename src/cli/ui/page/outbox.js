// The view of outbox rows that Kafka has refused.

import { DISCARD_OUTBOX, RETRY_OUTBOX } from "./actions.js";
import { get } from "./api.js";
import { buttonsForAll, changeButton } from "./change.js";
import { messageDetail } from "./detail.js";
import { h } from "./dom.js";
import { filters } from "./filters.js";
import { number } from "./format.js";
import { pagedList } from "./list.js";
import { empty, keepFresh, loadInto, noMatch } from "./states.js";
import { age, badge, button, errorText, heading, keyText, line, timestamp, traceLink } from "./widgets.js";

/** @import { Layout } from "./table.js" */
/** @import { Content, OutboxRow } from "./types.js" */

const ACTIONS = [RETRY_OUTBOX, DISCARD_OUTBOX];

/** @param {AbortSignal} left */
export function outboxView(left) {
  const { form, selection, active } = filters(["topic", "key", "error"]);
  /** @type {Layout<OutboxRow>} */
  const layout = {
    hook: "outbox-row",
    columns: [
      { title: "Id", class: "w-s", cell: (row) => String(row.id) },
      {
        title: "Key",
        class: "w-l",
        cell: (row) => h("div", {}, keyText(row.key_value ?? row.key), line(row.topic, "small muted")),
      },
      { title: "Error", cell: (row) => errorText(row.error) },
      { title: "State", class: "w-s", cell: (row) => badge(row.state, row.state === "DEAD" ? "bad" : "warn") },
      { title: "Attempts", class: "w-xs right", cell: (row) => number(row.attempts) },
      { title: "Enqueued", class: "w-s", cell: (row) => age(row.enqueued_at) },
    ],
    detail({ id }) {
      const element = h("div");
      loadInto(
        element,
        () => get(`outbox/${id}`),
        (/** @type {OutboxRow & Content} */ row) => rowDetail(row, list.reload),
      );
      return element;
    },
  };
  const hint = "An event shows here when Kafka refuses it. To list the events that simply wait:";
  const whenEmpty = () => (active ? noMatch() : empty("No stuck rows", hint, "oncebox outbox list --state unsent"));
  /** @type {() => Node} */
  const head = () => h("div", { class: "card-head" }, "Oldest first", buttonsForAll(ACTIONS, selection, list.reload));
  const list = pagedList("outbox", selection, layout, whenEmpty, head);
  keepFresh(list.reload, left);
  const summary = "Stuck rows. A PENDING row is tried again by itself; a DEAD row waits for an operator.";
  return [heading("Outbox", summary, button("Refresh", list.reload)), form, h("div", { class: "card" }, list.element)];
}

/**
 * @param {OutboxRow & Content} row
 * @param {() => unknown} refresh
 */
function rowDetail(row, refresh) {
  const { id, topic, key } = row;
  const described = { id, topic, key: key ?? undefined };
  const isStuck = row.state !== "SENT" && row.attempts > 0;
  return messageDetail(row, {
    buttons: (isStuck ? ACTIONS : []).map((action) => changeButton(action, { id }, refresh, described)),
    errors: [["Error", row.error]],
    about: [
      ["Message id", traceLink(row.message_id)],
      ["Key", traceLink(key, "", row.key_value)],
      ["Topic", topic],
      ["Event type", row.event_type],
      ["Enqueued", timestamp(row.enqueued_at)],
      ["Next try", row.state === "PENDING" && row.retry_at && age(row.retry_at)],
    ],
  });
}
