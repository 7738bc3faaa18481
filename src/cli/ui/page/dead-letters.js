// The view of dead letters, grouped by their error.

import { DISCARD_LETTERS, REDRIVE } from "./actions.js";
import { get } from "./api.js";
import { buttonsForAll, changeButton } from "./change.js";
import { h } from "./dom.js";
import { filters } from "./filters.js";
import { counted, number } from "./format.js";
import { letterList } from "./letters.js";
import { empty, keepFresh, loadInto, noMatch } from "./states.js";
import { age, badge, button, errorText, heading, line } from "./widgets.js";

/** @import { Group } from "./types.js" */

const MOST_GROUPS = 200;

/** @param {AbortSignal} left */
export function deadLettersView(left) {
  const { form, selection, active } = filters(["consumer", "topic", "key", "error"]);
  /** @type {Map<string, ReturnType<typeof letterList>>} The letters of each open group, kept across a refresh. */
  const opened = new Map();
  const body = h("div", { class: "card" });
  const reloadGroups = loadInto(body, () => get("dead-letter-groups", { ...selection }), render);

  /** @type {() => Promise<unknown>} */
  const refresh = () => Promise.all([reloadGroups(), ...[...opened.values()].map((list) => list.reload())]);
  keepFresh(refresh, left);

  /** @param {Group[]} groups */
  function render(groups) {
    const names = groups.map(nameOf);
    for (const name of opened.keys()) if (!names.includes(name)) opened.delete(name);
    if (groups.length > 0) return h("div", {}, summary(groups), ...groups.map(groupSection));
    return active
      ? noMatch()
      : empty(
          "No dead letters",
          "A message that cannot succeed is kept here. In a terminal:",
          "oncebox dead-letters list",
        );
  }

  /** @param {Group[]} groups */
  function summary(groups) {
    const letters = counted(
      groups.reduce((sum, group) => sum + group.count, 0),
      "dead letter",
    );
    const within = groups.length < MOST_GROUPS ? counted(groups.length, "group") : `the ${MOST_GROUPS} largest groups`;
    return h(
      "div",
      { class: "card-head" },
      `${letters} in ${within}`,
      buttonsForAll(actionsFor(groups), selection, refresh),
    );
  }

  /** @param {Group} group */
  function groupSection(group) {
    const name = nameOf(group);
    // The filters stay in, so that a button changes no more than the row counts.
    const members = { ...selection, consumer: group.consumer, topic: group.topic, pattern: group.pattern };
    const toggle = h(
      "button",
      { type: "button", class: "disclosure", "data-test": "open", "aria-expanded": String(opened.has(name)), click },
      h("strong", {}, number(group.count)),
      h("span", { class: "muted" }, group.count === 1 ? " letter" : " letters"),
    );
    const buttons = actionsFor([group]).map((action) => changeButton(action, members, refresh));
    const row = h(
      "div",
      { class: "group", "data-test": "group" },
      toggle,
      describe(group),
      h("div", { class: "actions" }, ...buttons),
    );

    function click() {
      opened.get(name)?.element.remove();
      if (!opened.delete(name)) {
        const list = letterList(members, refresh);
        opened.set(name, list);
        row.after(list.element);
      }
      toggle.ariaExpanded = String(opened.has(name));
    }

    return h("section", { class: "group-section" }, row, opened.get(name)?.element);
  }

  return [
    heading("Dead letters", "Messages that could not succeed, by error.", button("Refresh", refresh)),
    form,
    body,
  ];
}

/**
 * A too-old message may have taken effect already, so each is redriven by itself, after a look at its business record.
 * @param {Group[]} groups
 */
function actionsFor(groups) {
  const canRedrive = groups.some((group) => group.cause !== "too-old" && group.erased < group.count);
  return canRedrive ? [REDRIVE, DISCARD_LETTERS] : [DISCARD_LETTERS];
}

/** @param {Group} group */
const nameOf = (group) => JSON.stringify([group.consumer, group.topic, group.cause, group.pattern]);

/** @param {Group} group */
function describe(group) {
  return h(
    "div",
    {},
    errorText(group.pattern),
    h(
      "div",
      { class: "meta" },
      badge(group.cause),
      group.unmarked > 0 && badge(`${number(group.unmarked)} unmarked`, "warn"),
      line(`${group.consumer} on ${group.topic}`),
      h("span", {}, "first ", age(group.first_at), ", last ", age(group.last_at)),
    ),
    group.cause === "too-old" &&
      h(
        "p",
        { class: "small muted" },
        "These may have taken effect already. Open one to check it and redrive it alone.",
      ),
  );
}
