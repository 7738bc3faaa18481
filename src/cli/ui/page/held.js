// The view of keys whose messages wait in the database.

import { GIVE_UP, RETRY_HELD } from "./actions.js";
import { buttonsForAll, changeButton } from "./change.js";
import { h } from "./dom.js";
import { filters } from "./filters.js";
import { counted, number } from "./format.js";
import { pagedList } from "./list.js";
import { href } from "./route.js";
import { empty, keepFresh, noMatch } from "./states.js";
import { age, badge, button, errorText, heading, line, traceLink } from "./widgets.js";

/** @import { Layout } from "./table.js" */
/** @import { HeldKey } from "./types.js" */

/** @param {AbortSignal} left */
export function heldView(left) {
  const { form, selection, active } = filters(["consumer", "topic", "key", "error"]);
  /** @type {Layout<HeldKey>} */
  const layout = {
    hook: "held-key",
    columns: [
      { title: "Key", class: "w-l", cell: keyCell },
      { title: "Head", cell: headCell },
      { title: "Waits for", class: "w-m", cell: phaseCell },
      { title: "Queued", class: "w-xs right", cell: (held) => number(held.queued) },
      { title: "Held since", class: "w-s", cell: (held) => age(held.held_since) },
      { title: "Actions", class: "w-l right", cell: (held) => actionsCell(held, () => list.reload()) },
    ],
  };
  const hint = "A key shows here while one of its messages waits for a retry. In a terminal:";
  const whenEmpty = () => (active ? noMatch() : empty("No held keys", hint, "oncebox held list"));
  /** @type {(rows: HeldKey[]) => Node} */
  const head = (rows) =>
    h("div", { class: "card-head" }, "Longest held first", buttonsForAll(actionsFor(rows), selection, list.reload));
  const list = pagedList("held", selection, layout, whenEmpty, head);
  keepFresh(list.reload, left);
  const summary = "Each key waits behind a failed message, or is working through a burst. Other keys flow.";
  return [
    heading("Held keys", summary, button("Refresh", list.reload)),
    form,
    h("div", { class: "card" }, list.element),
  ];
}

/** @param {HeldKey} held */
const keyCell = (held) =>
  h("div", {}, traceLink(held.key, "line", held.key_value), line(`${held.consumer} on ${held.topic}`, "small muted"));

/** @param {HeldKey} held */
const headCell = (held) => h("div", {}, errorText(held.error), traceLink(held.message_id, "line small"));

/** @param {HeldKey} held */
function phaseCell({ phase, attempts, max_attempts: most, error, due_at }) {
  const uncounted = error === null ? "its turn" : "a later try";
  const badges = {
    RUN:
      attempts + 1 === most ? badge("its last attempt", "warn") : badge(attempts > 0 ? "a retry" : uncounted, "info"),
    FAIL: badge("its FAIL mark", "warn"),
    DEAD: badge("an operator", "bad"),
  };
  const due = phase !== "DEAD" && due_at && h("div", {}, "due ", age(due_at));
  const used = most === null ? counted(attempts, "attempt") : `${number(attempts)} of ${counted(most, "attempt")}`;
  return h("div", {}, badges[phase], h("div", { class: "small muted" }, `${used} used`, due));
}

/**
 * A message whose attempts are spent cannot be given up, and one that is a dead letter cannot be retried here.
 * @param {Pick<HeldKey, "phase">[]} keys
 */
const actionsFor = (keys) => [
  ...(keys.some(({ phase }) => phase !== "DEAD") ? [RETRY_HELD] : []),
  ...(keys.some(({ phase }) => phase === "RUN") ? [GIVE_UP] : []),
];

/**
 * @param {HeldKey} held
 * @param {() => unknown} refresh
 */
function actionsCell({ id, consumer, topic, key, phase }, refresh) {
  const described = { consumer, topic, key: key ?? undefined };
  if (phase === "DEAD") return h("a", { href: href("/dead-letters", described) }, "See its dead letter");
  const buttons = actionsFor([{ phase }]).map((action) => changeButton(action, { id }, refresh, described));
  return h("div", { class: "actions" }, ...buttons);
}
