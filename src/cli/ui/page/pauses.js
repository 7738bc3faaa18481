// Which consumers and topics are paused, with a button for each that pauses or resumes it.

import { switchFlow } from "./api.js";
import { h } from "./dom.js";
import { reason } from "./format.js";
import { askThen } from "./question.js";
import { table } from "./table.js";
import { toast } from "./toast.js";
import { age, badge, line, muted } from "./widgets.js";

/** @import { Layout } from "./table.js" */
/** @import { Consumer, Pause } from "./types.js" */

/**
 * One topic of a consumer, or with no topic all of them.
 * @typedef {{consumer: string, topic: string | null, pause: Pause | undefined}} Scope
 */

/**
 * @param {Consumer[]} consumers
 * @returns {Scope[]}
 */
export function scopes(consumers) {
  return consumers.flatMap(({ name, partitions, pauses }) => {
    const topics = new Set([null, ...[...partitions, ...pauses].map((it) => it.topic)]);
    /** @param {string | null} topic */
    const pauseOf = (topic) => pauses.findLast((it) => it.topic === topic || it.topic === null);
    return [...topics].map((topic) => ({ consumer: name, topic, pause: pauseOf(topic) }));
  });
}

/**
 * @param {Scope[]} rows
 * @param {() => unknown} refresh
 */
export function pausesCard(rows, refresh) {
  /** @type {Layout<Scope>} */
  const layout = {
    hook: "scope",
    columns: [
      { title: "Consumer", cell: (row) => line(row.consumer) },
      { title: "Topic", cell: (row) => (row.topic ? line(row.topic) : muted("all topics")) },
      { title: "Pause", cell: ({ pause }) => (pause ? pausedBy(pause) : muted("–")) },
      {
        title: "Action",
        class: "w-s right",
        cell: (row) => (row.pause?.is_rebuild ? muted("–") : switchButton(row, refresh)),
      },
    ],
  };
  return h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, "Pauses")), table(layout, rows));
}

/** @param {Pause} pause */
function pausedBy({ actor, since, is_rebuild: isRebuild }) {
  const state = badge(isRebuild ? "rebuilding" : "paused", "warn");
  return h("div", { class: "meta", "data-test": "paused" }, state, age(since), line(`by ${actor}`));
}

/**
 * @param {Scope} scope
 * @param {() => unknown} refresh
 */
function switchButton({ consumer, topic, pause }, refresh) {
  const action = pause ? "resume" : "pause";
  const what = topic ? `topic ${topic} of ${consumer}` : consumer;
  const label = pause ? "Resume" : "Pause";

  async function click() {
    try {
      const meaning = pause ? "Its handlers run again." : "It starts no more handlers, and its messages wait in Kafka.";
      const question = { title: `${label} ${what}?`, body: [h("p", {}, meaning)], label, address: location.hash };
      const changed = await askThen(question, (name) => switchFlow(action, { consumer, topic, name }));
      if (changed !== null) toast(`${label}d ${what}.`, "good");
    } catch (error) {
      toast(reason(error), "bad");
    }
    refresh();
  }

  const id = `switch ${consumer} ${topic}`.replaceAll(" ", ":");
  return h("button", { id, type: "button", "data-test": action, "aria-label": `${label} ${what}`, click }, label);
}
