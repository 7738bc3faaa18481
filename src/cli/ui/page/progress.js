// Which instance reads which partitions of each consumer, and how far behind it is.

import { h } from "./dom.js";
import { number } from "./format.js";
import { table } from "./table.js";
import { age, badge, line, muted } from "./widgets.js";

/** @import { Layout } from "./table.js" */
/** @import { Consumer, Partition } from "./types.js" */

/**
 * The partitions of one topic that one instance reads, or that nobody does.
 * @typedef {{consumer: Consumer, instance: string | null, topic: string | null, partitions: Partition[]}} Share
 */

/** @type {Layout<Share>} */
const LAYOUT = {
  hook: "progress",
  columns: [
    { title: "Consumer", cell: (row) => line(row.consumer.name) },
    { title: "Instance", cell: instance },
    { title: "Topic", cell: (row) => (row.topic ? line(row.topic) : muted("–")) },
    { title: "Partitions", class: "w-m", cell: (row) => line(row.partitions.map((it) => it.partition).join(", ")) },
    { title: "Lag", class: "w-xs right", cell: lag },
    { title: "Last progress", class: "w-s right", cell: lastProgress },
  ],
};

/** @param {Consumer[]} consumers */
export function progressCard(consumers) {
  return h(
    "section",
    { class: "card" },
    h("div", { class: "card-head" }, h("h2", {}, "Instances and partitions")),
    table(LAYOUT, consumers.flatMap(shares)),
  );
}

/** @param {Consumer} consumer */
function shares(consumer) {
  /** @type {Share[]} */
  const all = [];
  for (const partition of consumer.partitions) {
    const { instance, topic } = partition;
    const share = all.find((it) => it.instance === instance && it.topic === topic);
    if (share) share.partitions.push(partition);
    else all.push({ consumer, instance, topic, partitions: [partition] });
  }
  for (const { id } of consumer.instances) {
    if (!all.some((it) => it.instance === id)) all.push({ consumer, instance: id, topic: null, partitions: [] });
  }
  return all.length > 0 ? all : [{ consumer, instance: null, topic: null, partitions: [] }];
}

/** @param {Share} share */
function instance({ consumer, instance }) {
  if (instance) return line(instance, "mono");
  return badge(consumer.instances.length > 0 ? "unassigned" : "not running", "warn");
}

/** @param {Share} share */
function lag({ partitions }) {
  const known = partitions.flatMap((it) => it.lag ?? []);
  return known.length > 0 ? number(known.reduce((sum, lag) => sum + lag)) : muted("–");
}

/** @param {Share} share */
function lastProgress({ partitions }) {
  const times = partitions.map((it) => it.progressed_at).sort((a, b) => Date.parse(b) - Date.parse(a));
  return times[0] ? age(times[0]) : muted("–");
}
