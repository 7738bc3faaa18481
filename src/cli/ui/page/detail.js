// The detail of one stored message: a dead letter or an outbox row.

import { h } from "./dom.js";
import { size } from "./format.js";
import { badge, facts, muted } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Content, Payload } from "./types.js" */

/** @type {Partial<Record<Payload["format"], string>>} */
const WITHOUT_TEXT = { tombstone: "A tombstone has no payload.", erased: "The payload was erased." };

/**
 * @param {Content} content
 * @param {{buttons: Child[], errors: [string, string | null][], about: [string, Child][]}} parts
 */
export function messageDetail({ headers, payload }, { buttons, errors, about }) {
  const headerFacts = facts(
    headers.map(({ name, value }) => [name, value ? h("span", { class: "mono" }, value) : muted("no value")]),
  );
  return h(
    "div",
    { class: "detail", "data-test": "detail" },
    h("div", { class: "actions" }, ...buttons),
    h(
      "div",
      {},
      ...errors.map(([title, text]) => (text ? section(title, h("pre", { class: "error", tabindex: 0 }, text)) : null)),
      payloadSection(payload),
    ),
    h(
      "div",
      {},
      section("Message", facts(about)),
      section("Headers", headers.length > 0 ? headerFacts : muted("None")),
    ),
  );
}

/**
 * @param {string} title
 * @param {Child} body
 */
const section = (title, body) => h("section", {}, h("h3", {}, title), body);

/** @param {Payload} payload */
function payloadSection({ format, text, size: bytes, note }) {
  const absent = WITHOUT_TEXT[format];
  return h(
    "section",
    {},
    h("h3", {}, "Payload", badge(format), !absent && muted(size(bytes))),
    !!note && h("p", { class: "notice warn" }, note),
    h("pre", { class: absent && "muted", "data-test": "payload", tabindex: 0 }, absent ?? text),
  );
}
