// The form that narrows a list.

import { h } from "./dom.js";
import { currentRoute, go, href } from "./route.js";

/** @import { Selection } from "./types.js" */

const LABELS = { consumer: "Consumer", topic: "Topic", key: "Key", error: "Error contains" };

/** @param {(keyof typeof LABELS)[]} names */
export function filters(names) {
  const { path, params } = currentRoute();
  /** @type {Selection} */
  const selection = {};
  const inputs = names.map((name) => {
    const value = params.get(name);
    if (value) selection[name] = value;
    return h("input", {
      id: `filter-${name}`,
      "data-test": `filter-${name}`,
      name,
      value,
      autocomplete: "off",
      spellcheck: "false",
    });
  });
  const active = Object.keys(selection).length > 0;

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    go(path, Object.fromEntries(inputs.map((input) => [input.name, input.value.trim() || null])));
  }

  const form = h(
    "form",
    { class: "filters", "aria-label": "Filters", submit },
    ...names.map((name, index) => h("label", { class: "field" }, LABELS[name], inputs[index])),
    h(
      "div",
      { class: "actions" },
      h("button", { id: "filter-apply" }, "Filter"),
      active && h("a", { href: href(path) }, "Clear"),
    ),
  );
  return { form, selection, active };
}
