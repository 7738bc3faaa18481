// The view of what happened to a message, or to the messages of a key.

import { get } from "./api.js";
import { h } from "./dom.js";
import { currentRoute, href } from "./route.js";
import { empty, loadInto } from "./states.js";
import { badge, button, heading, line, muted, timestamp, traceLink } from "./widgets.js";

/** @import { Step, Stories, Story } from "./types.js" */
/** @import { Tone } from "./widgets.js" */

/** @type {Record<string, Tone | undefined>} */
const TONES = {
  published: "info",
  refused: "bad",
  waiting: "warn",
  failed: "warn",
  handled: "good",
  dead: "bad",
  "dead-letter": "bad",
  marked: "bad",
};
const MOST_STORIES = 200;

export function traceView() {
  const [q, limit] = ["q", "limit"].map((name) => currentRoute().params.get(name));
  if (!q) {
    const hint = empty(
      "Nothing to trace yet",
      "Type a key or a message id into the search box above, or run:",
      "oncebox trace KEY",
    );
    return [heading("Trace", "The story of a message."), h("div", { class: "card" }, hint)];
  }
  const body = h("div");
  const reload = loadInto(
    body,
    () => get("stories", { q, limit }),
    (found) => render(found, q, limit),
  );
  return [heading("Trace", line(`The story of ${q}, newest message first.`), button("Refresh", reload)), body];
}

/**
 * @param {Stories} found
 * @param {string} q
 * @param {string | null} limit
 */
function render({ stories, has_more: hasMore }, q, limit) {
  if (stories.length === 0) {
    const hint = "The key or message id must match exactly. If the producer has another database, start the page with:";
    return h("div", { class: "card" }, empty("No message found", hint, "oncebox ui --producer-url URL"));
  }
  const further =
    Number(limit) < MOST_STORIES
      ? h("a", { href: href("/trace", { q, limit: MOST_STORIES }) }, `Show up to ${MOST_STORIES}`)
      : "Trace one by its id.";
  const text = "The key has older messages. Of those, only the dead letters and the stuck ones are shown. ";
  const notice = hasMore && h("p", { class: "notice warn", "data-test": "has-more" }, text, further);
  return h("div", { class: "stack" }, notice, ...stories.map(storyCard));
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
function stepItem({ at, kind, consumer, actor, text }, { topic, key }) {
  const tone = TONES[kind] ?? (actor ? "info" : "plain");
  const letters = href("/dead-letters", { consumer, topic, key });
  return h(
    "li",
    { class: tone },
    h("div", { class: "when muted" }, at ? timestamp(at) : muted("now")),
    h(
      "div",
      { class: "what" },
      h(
        "div",
        { class: "meta" },
        badge(kind, tone),
        consumer && line(consumer),
        actor && line(`by ${actor}`),
        kind === "dead-letter" && h("a", { href: letters }, "See the dead letters"),
      ),
      h("p", {}, text),
    ),
  );
}
