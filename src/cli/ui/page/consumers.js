// What each consumer holds and has given up on.

import { h } from "./dom.js";
import { duration, number } from "./format.js";
import { href } from "./route.js";
import { empty } from "./states.js";
import { table } from "./table.js";
import { line, muted } from "./widgets.js";

/** @import { Layout } from "./table.js" */
/** @import { Consumer } from "./types.js" */

/** @type {Layout<Consumer>} */
const LAYOUT = {
  hook: "consumer",
  columns: [
    { title: "Name", cell: (row) => line(row.name) },
    { title: "Held keys", class: "w-xs right", cell: (row) => count(row.held_keys, "/held", row) },
    { title: "Queued", class: "w-xs right", cell: (row) => count(row.queued, "/held", row) },
    { title: "Oldest", class: "w-xs right", cell: oldest },
    { title: "Dead letters", class: "w-s right", cell: (row) => count(row.dead_letters, "/dead-letters", row) },
    { title: "Unmarked", class: "w-xs right", cell: (row) => count(row.unmarked, "/dead-letters", row) },
  ],
};

/** @param {Consumer[]} consumers */
export function consumersCard(consumers) {
  return h(
    "section",
    { class: "card" },
    h("div", { class: "card-head" }, h("h2", {}, "Consumers")),
    consumers.length > 0
      ? table(LAYOUT, consumers)
      : empty("No consumers", "None has run on this database yet. To check that one can:", "oncebox doctor"),
  );
}

/**
 * @param {number} value
 * @param {string} path
 * @param {Consumer} consumer
 */
function count(value, path, consumer) {
  return value > 0 ? h("a", { href: href(path, { consumer: consumer.name }) }, number(value)) : muted("0");
}

/** @param {Consumer} consumer */
function oldest({ oldest_held_seconds: seconds }) {
  return seconds === null ? muted("–") : duration(seconds);
}
