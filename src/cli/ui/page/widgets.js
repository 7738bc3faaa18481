// Small pieces that every view uses.

import { h } from "./dom.js";
import { dateTime, relative } from "./format.js";
import { href } from "./route.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"plain" | "good" | "warn" | "bad" | "info"} Tone */

/**
 * @param {string} title
 * @param {Child} summary
 * @param {Child[]} tools
 */
export function heading(title, summary, ...tools) {
  return h(
    "div",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, summary)),
    h("div", { class: "actions" }, ...tools),
  );
}

/**
 * @param {string} label
 * @param {() => unknown} click
 */
export const button = (label, click) => h("button", { type: "button", click }, label);

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/** @param {string} text */
export const muted = (text) => h("span", { class: "muted" }, text);

/**
 * One line, with the whole text in its tooltip.
 * @param {string} text
 */
export const line = (text, classes = "") => h("span", { class: `line ${classes}`, title: text }, text);

/**
 * A few lines, with the whole text in their tooltip.
 * @param {string | null} text
 */
export const errorText = (text) => (text ? h("span", { class: "clamp mono", title: text }, text) : muted("no error"));

/** @param {string | null} key */
export const keyText = (key) => (key ? line(key, "mono") : muted(key === null ? "no key" : "empty key"));

/**
 * @param {string | null} keyOrId
 * @param {string | null} value An Avro key's, which is shown in place of its bytes.
 */
export function traceLink(keyOrId, classes = "", value = null) {
  if (!keyOrId) return keyText(keyOrId);
  return h("a", { class: `mono ${classes}`, href: href("/trace", { q: keyOrId }), title: keyOrId }, value ?? keyOrId);
}

/** @param {string} at */
export const timestamp = (at) => h("time", { datetime: at, title: at }, dateTime(at));

/** @param {string} at */
export const age = (at) => h("time", { class: "age", datetime: at, title: dateTime(at) }, relative(at));

export function updateAges() {
  for (const time of document.querySelectorAll("time.age")) {
    time.textContent = relative(time.getAttribute("datetime") ?? "");
  }
}

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const entries = pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  return h("dl", { class: "facts" }, ...entries);
}
