// Makes a change: a dry run, a question, the change itself and a toast.

import { apply, dryRun } from "./api.js";
import { h } from "./dom.js";
import { counted, number, reason } from "./format.js";
import { clearToast, toast } from "./toast.js";
import { button, errorText, facts } from "./widgets.js";

/** @import { Action } from "./actions.js" */
/** @import { Outcome, Selection } from "./types.js" */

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
  const { matched, plan } = await dryRun(action.path, selection);
  if (matched === 0) {
    toast(`No ${action.noun} matched, so nothing was changed.`, "warn");
    return true;
  }
  const outcome = await confirmThen(action, matched, described, () => apply(plan));
  if (!outcome) return false;
  const done = `${action.done} ${counted(outcome.changed, action.noun)}`;
  if (outcome.changed < outcome.matched) toast(`${done}, of ${number(outcome.matched)} matched.`, "warn");
  else toast(`${done}.`, outcome.changed > 0 ? "good" : "warn");
  return true;
}

/**
 * @param {Action} action
 * @param {number} matched
 * @param {Selection} described
 * @param {() => Promise<Outcome>} apply
 * @returns {Promise<Outcome | null>} Null if the operator cancels.
 */
function confirmThen(action, matched, described, apply) {
  const cancel = button("Cancel", () => dialog.close());
  const classes = action.destructive ? "primary danger" : "primary";
  const confirm = h("button", { type: "button", class: classes, "data-test": "confirm" }, action.label);
  const problem = h("p", { class: "notice bad", role: "alert", "data-test": "error", hidden: true });
  const dialog = h(
    "dialog",
    { "aria-labelledby": "confirm-title" },
    h("h2", { id: "confirm-title" }, `${action.ask} ${counted(matched, action.noun)}?`),
    h("p", {}, action.meaning),
    facts(Object.entries(described).map(([name, value]) => [name, value !== undefined && errorText(String(value))])),
    action.warning && h("p", { class: "notice warn" }, action.warning),
    problem,
    // Cancel comes first and so has the focus: a stray Enter changes nothing.
    h("div", { class: "actions" }, cancel, confirm),
  );
  document.body.append(dialog);
  dialog.showModal();

  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      // A change that is under way cannot be cancelled, so the dialog stays to show how it ends.
      if (confirm.disabled) return dialog.showModal();
      dialog.remove();
      resolve(null);
    });
    confirm.addEventListener("click", async () => {
      confirm.disabled = cancel.disabled = problem.hidden = true;
      confirm.textContent = "Working…";
      try {
        resolve(await apply());
        dialog.close();
      } catch (error) {
        problem.textContent = reason(error);
        problem.hidden = false;
      }
      confirm.disabled = cancel.disabled = false;
      confirm.textContent = action.label;
    });
  });
}
