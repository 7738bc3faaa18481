// The view of events that wait for their time.

import { CANCEL_SCHEDULED } from "./actions.js";
import { get } from "./api.js";
import { changeButton } from "./change.js";
import { messageDetail } from "./detail.js";
import { h } from "./dom.js";
import { filters } from "./filters.js";
import { counted } from "./format.js";
import { pagedList } from "./list.js";
import { href } from "./route.js";
import { empty, keepFresh, loadInto, noMatch } from "./states.js";
import { age, badge, button, heading, keyText, line, timestamp, traceLink } from "./widgets.js";

/** @import { Layout } from "./table.js" */
/** @import { Content, ScheduledEvent, ScheduledStatus } from "./types.js" */

/** @param {AbortSignal} left */
export function scheduledView(left) {
  const { form, selection, active } = filters(["topic", "key"]);
  /** @type {Layout<ScheduledEvent>} */
  const layout = {
    hook: "scheduled-row",
    columns: [
      { title: "Id", class: "w-s", cell: (row) => String(row.id) },
      {
        title: "Key",
        class: "w-l",
        cell: (row) => h("div", {}, keyText(row.key_value ?? row.key), line(row.topic, "small muted")),
      },
      { title: "Message", cell: (row) => line(row.message_id, "mono") },
      { title: "Due", class: "w-s", cell: (row) => (row.error ? badge("refused", "bad") : age(row.due_at)) },
      { title: "Scheduled", class: "w-s", cell: (row) => age(row.scheduled_at) },
    ],
    detail({ id }) {
      const element = h("div");
      loadInto(
        element,
        () => get(`scheduled/${id}`),
        (/** @type {ScheduledEvent & Content} */ row) => rowDetail(row, list.reload),
      );
      return element;
    },
  };
  const hint = "An event with a time or a delay shows here until it is due. In a terminal:";
  const whenEmpty = () => (active ? noMatch() : empty("No scheduled events", hint, "oncebox scheduled list"));
  const list = pagedList("scheduled", selection, layout, whenEmpty);
  keepFresh(list.reload, left);
  const summary = "Events that wait for their time, in the order in which they were scheduled.";
  const card = h("div", { class: "card" }, list.element);
  return [heading("Scheduled", summary, button("Refresh", list.reload)), form, card];
}

/**
 * One line for the overview.
 * @param {ScheduledStatus} scheduled
 */
export function scheduledSummary({ waiting, waiting_is_estimate: isEstimate, next_due_at: next }) {
  const count = `${isEstimate ? "About " : ""}${counted(waiting, "scheduled event")}`;
  const link = h("a", { href: href("/scheduled"), "data-test": "scheduled-count" }, count);
  return next && h("p", { class: "muted" }, link, ", the first due ", age(next));
}

/**
 * @param {ScheduledEvent & Content} row
 * @param {() => unknown} refresh
 */
function rowDetail(row, refresh) {
  const { id, topic, key } = row;
  return messageDetail(row, {
    buttons: [changeButton(CANCEL_SCHEDULED, { id }, refresh, { id, topic, key: key ?? undefined })],
    errors: [["Why the outbox refuses it", row.error]],
    about: [
      ["Message id", traceLink(row.message_id)],
      ["Key", traceLink(key, "", row.key_value)],
      ["Topic", topic],
      ["Event type", row.event_type],
      ["Scheduled", timestamp(row.scheduled_at)],
      ["Due", timestamp(row.due_at)],
    ],
  });
}
