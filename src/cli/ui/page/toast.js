// One passing message at a time.

import { byId, fill, h } from "./dom.js";

const SHOWN_MS = 8000;

/**
 * @param {string} text
 * @param {"good" | "warn" | "bad"} tone
 */
export function toast(text, tone) {
  const element = h("div", { class: `toast ${tone}`, "data-test": "toast" }, text);
  fill(byId("toasts"), element);
  setTimeout(() => element.remove(), tone === "good" ? SHOWN_MS : 2 * SHOWN_MS);
}

export function clearToast() {
  fill(byId("toasts"));
}
