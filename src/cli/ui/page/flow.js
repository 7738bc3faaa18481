// The way of a message, with the count at each stage.

import { h } from "./dom.js";
import { compact, counted, duration, number } from "./format.js";
import { href } from "./route.js";

/** @import { Child } from "./dom.js" */
/** @import { Status } from "./types.js" */

/** @param {Status} status */
export function flow({ outbox, relays, consumers, undelivered_alerts: alerts }) {
  /** @param {"held_keys" | "queued" | "dead_letters" | "unmarked"} field */
  const total = (field) => consumers.reduce((sum, consumer) => sum + consumer[field], 0);
  const oldest = outbox.oldest_pending_seconds;
  const [held, letters] = [total("held_keys"), total("dead_letters")];
  return h(
    "div",
    { class: "flow" },
    part(
      "Outbox to Kafka",
      stage("Pending", number(outbox.pending), oldest === null ? "nothing waits" : `oldest ${duration(oldest)}`),
      stage("Processing", number(outbox.processing), counted(relays.length, "live relay")),
      outbox.sent_is_estimate
        ? stage("Sent", `~${compact(outbox.sent)}`, "an estimate")
        : stage("Sent", number(outbox.sent), "acknowledged"),
      h(
        "a",
        { class: `branch ${outbox.dead > 0 ? "bad" : "plain"}`, href: href("/outbox") },
        counted(outbox.dead, "dead row"),
      ),
    ),
    part(
      "Consumers, when a message fails",
      stage("Held keys", number(held), `${counted(total("queued"), "message")} queued`, {
        path: "/held",
        tone: held > 0 ? "warn" : "plain",
      }),
      stage(
        "Dead letters",
        // The style sheet draws the commas, so that a script reads bare digits.
        h(
          "span",
          { class: "thousands", "data-test": "dead-letter-count" },
          ...number(letters)
            .split(",")
            .map((digits) => h("span", {}, digits)),
        ),
        `${number(total("unmarked"))} unmarked`,
        { path: "/dead-letters", tone: letters > 0 ? "bad" : "plain" },
      ),
      h("span", { class: `branch ${alerts > 0 ? "bad" : "plain"}` }, counted(alerts, "undelivered alert")),
    ),
  );
}

/**
 * @param {string} title
 * @param {Child[]} stages
 */
const part = (title, ...stages) =>
  h("section", { class: "card part" }, h("h2", {}, title), h("div", { class: "stages" }, ...stages));

/**
 * @param {string} title
 * @param {Child} count
 * @param {string} note
 * @param {{path: string, tone: string}} [link]
 */
function stage(title, count, note, link) {
  return h(
    link ? "a" : "div",
    { class: `stage ${link?.tone ?? "plain"}`, href: link && href(link.path) },
    h("span", {}, title),
    h("strong", {}, count),
    h("span", { class: "small muted" }, note),
  );
}
