// Makes a change: a dry run, a question, the change itself and a toast.

import { apply, dryRun } from "./api.js";
import { h } from "./dom.js";
import { counted, number, reason } from "./format.js";
import { askThen } from "./question.js";
import { clearToast, toast } from "./toast.js";
import { errorText, facts } from "./widgets.js";

/** @import { Action } from "./actions.js" */
/** @import { Selection } from "./types.js" */

// A second click during a slow dry run must not stack a second dialog.
let changing = false;

/**
 * @param {Action} action
 * @param {Selection} selection
 * @param {() => unknown} refresh
 * @param {Selection} described What the dialog shows, where an id alone would say little.
 */
export function changeButton(action, selection, refresh, described = selection) {
  const classes = action.destructive && "danger";
  const element = h("button", { type: "button", class: classes, "data-test": action.hook, click }, action.label);

  async function click() {
    if (changing) return;
    changing = true;
    element.ariaDisabled = "true";
    clearToast();
    try {
      if (await change(action, selection, described)) refresh();
    } catch (error) {
      toast(reason(error), "bad");
    }
    element.ariaDisabled = null;
    changing = false;
  }

  return element;
}

/**
 * @param {Action} action
 * @param {Selection} selection
 * @param {Selection} described
 * @returns {Promise<boolean>} Whether the view is now out of date.
 */
async function change(action, selection, described) {
  const address = location.hash;
  const { matched, warning, plan } = await dryRun(action.path, selection);
  if (matched === 0) {
    toast(`Nothing was changed: there is no such ${action.noun} any more.`, "warn");
    return true;
  }
  const shown = Object.entries(described).filter(([name, value]) => name !== "all" && value !== undefined);
  const body = [
    h("p", {}, action.meaning),
    facts(shown.map(([name, value]) => [name, errorText(String(value))])),
    warning && h("p", { class: "notice bad", "data-test": "warning" }, warning),
    action.warning && h("p", { class: "notice warn" }, action.warning),
  ];
  const title = `${action.ask} ${counted(matched, action.noun)}?`;
  const destructive = action.destructive || warning !== null;
  const outcome = await askThen({ title, body, label: action.label, destructive, address }, (name) =>
    apply(plan, name),
  );
  if (!outcome) return false;
  const done = `${action.done} ${counted(outcome.changed, action.noun)}`;
  const left = outcome.matched - outcome.changed;
  if (left > 0) toast(`${done}. Left out, as running or changed meanwhile: ${number(left)}.`, "warn");
  else toast(`${done}.`, "good");
  return true;
}

/**
 * The buttons for all that a list's filters match. One that destroys needs a filter, so that it cannot reach every row.
 * @param {Action[]} actions
 * @param {Selection} selection
 * @param {() => unknown} refresh
 */
export function buttonsForAll(actions, selection, refresh) {
  const isFiltered = Object.keys(selection).length > 0;
  const buttons = actions
    .filter((action) => isFiltered || !action.destructive)
    .map((action) => {
      const label = `${action.label}: all${isFiltered ? " matches" : ""}`;
      return changeButton({ ...action, label, hook: `${action.hook}-all` }, { ...selection, all: true }, refresh);
    });
  return h("div", { class: "actions" }, ...buttons);
}
