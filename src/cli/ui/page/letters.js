// The dead letters of one group, each opening to its detail.

import { DISCARD_LETTERS, MARK, REDRIVE } from "./actions.js";
import { get } from "./api.js";
import { changeButton } from "./change.js";
import { messageDetail } from "./detail.js";
import { h } from "./dom.js";
import { pagedList } from "./list.js";
import { empty, loadInto } from "./states.js";
import { badge, errorText, keyText, timestamp, traceLink } from "./widgets.js";

/** @import { Layout } from "./table.js" */
/** @import { Content, Letter, Selection } from "./types.js" */

/**
 * @param {Selection} selection
 * @param {() => unknown} refresh
 */
export function letterList(selection, refresh) {
  /** @type {Layout<Letter>} */
  const layout = {
    hook: "letter",
    columns: [
      { title: "Id", class: "w-s", cell: (letter) => String(letter.id) },
      { title: "Key", class: "w-l", cell: (letter) => keyText(letter.key_value ?? letter.key) },
      { title: "Error", cell: (letter) => errorText(letter.error) },
      { title: "FAIL mark", class: "w-s", cell: markBadge },
      { title: "Dead since", class: "w-l", cell: (letter) => timestamp(letter.created_at) },
    ],
    detail({ id }) {
      const element = h("div");
      loadInto(
        element,
        () => get(`dead-letters/${id}`),
        (/** @type {Letter & Content} */ letter) => letterDetail(letter, refresh),
      );
      return element;
    },
  };
  return pagedList("dead-letters", selection, layout, () => empty("No letters left", "This group is now empty."));
}

/** @param {Letter} letter */
const markBadge = (letter) => (letter.marked ? badge("marked") : badge("unmarked", "warn"));

/**
 * @param {Letter & Content} letter
 * @param {() => unknown} refresh
 */
function letterDetail(letter, refresh) {
  const { id, consumer, topic, key } = letter;
  const withPayload = letter.marked ? [REDRIVE] : [REDRIVE, MARK];
  const actions = [...(letter.erased ? [] : withPayload), DISCARD_LETTERS];
  const described = { id, consumer, topic, key: key ?? undefined };
  return messageDetail(letter, {
    buttons: actions.map((action) => changeButton(action, { id }, refresh, described)),
    errors: [
      ["Error", letter.error],
      ["Error of the FAIL mark", letter.mark_error],
    ],
    about: [
      ["Message id", traceLink(letter.message_id)],
      ["Key", traceLink(key, "", letter.key_value)],
      ["Consumer", consumer],
      ["Topic", topic],
      ["Place", `partition ${letter.partition}, offset ${letter.offset}`],
      ["Cause", letter.cause],
      ["Attempts", String(letter.attempts)],
      ["FAIL mark", markBadge(letter)],
      ["Payload", letter.erased && badge("erased", "warn")],
    ],
  });
}
