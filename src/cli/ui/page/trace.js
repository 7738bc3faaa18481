// The view of what happened to a message, or to the messages of a key.

import { get } from "./api.js";
import { h } from "./dom.js";
import { currentRoute, href } from "./route.js";
import { empty, loadInto } from "./states.js";
import { badge, button, heading, line, muted, timestamp, traceLink } from "./widgets.js";

/** @import { Step, Story } from "./types.js" */
/** @import { Tone } from "./widgets.js" */

/** @type {Record<string, Tone | undefined>} */
const TONES = {
  published: "info",
  refused: "bad",
  waiting: "warn",
  failed: "warn",
  handled: "good",
  "dead-letter": "bad",
};

export function traceView() {
  const q = currentRoute().params.get("q");
  if (!q) {
    const hint = empty("Nothing to trace yet", "Type a key or a message id into the search box above.");
    return [heading("Trace", "The story of a message."), h("div", { class: "card" }, hint)];
  }
  const body = h("div");
  const reload = loadInto(body, () => get("trace", { q }), render);
  return [heading("Trace", line(`The story of ${q}, newest message first.`), button("Refresh", reload)), body];
}

/** @param {Story[]} stories */
function render(stories) {
  if (stories.length > 0) return h("div", { class: "stack" }, ...stories.map(storyCard));
  return h("div", { class: "card" }, empty("No message found", "The key or message id must match exactly."));
}

/** @param {Story} story */
function storyCard(story) {
  return h(
    "article",
    { class: "card", "data-test": "story" },
    h(
      "div",
      { class: "card-head" },
      h("h2", {}, traceLink(story.message_id, "line")),
      h("div", { class: "meta" }, line(story.topic), traceLink(story.key, "line", story.key_value)),
    ),
    h("ol", { class: "timeline" }, ...story.steps.map((step) => stepItem(step, story))),
  );
}

/**
 * @param {Step} step
 * @param {Story} story
 */
function stepItem({ at, kind, consumer, text }, { topic, key }) {
  const tone = TONES[kind] ?? "plain";
  const letters = href("/dead-letters", { consumer, topic, key });
  return h(
    "li",
    { class: tone },
    h("div", { class: "when muted" }, at ? timestamp(at) : muted("no time")),
    h(
      "div",
      { class: "what" },
      h(
        "div",
        { class: "meta" },
        badge(kind, tone),
        consumer && line(consumer),
        kind === "dead-letter" && h("a", { href: letters }, "See the dead letters"),
      ),
      h("p", {}, text),
    ),
  );
}
