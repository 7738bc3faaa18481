// The dialog that asks before a change, takes the operator's name, and stays until the change has ended.

import { get } from "./api.js";
import { h } from "./dom.js";
import { reason } from "./format.js";
import { button } from "./widgets.js";

/** @import { Child } from "./dom.js" */

const STORAGE_KEY = "oncebox-name";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child[]} body
 * @property {string} label Of the button that confirms.
 * @property {boolean} [destructive]
 * @property {string} address Of the view that it is asked in. It ends when the operator leaves that.
 */

/**
 * @template T
 * @param {Question} question
 * @param {(name: string | null) => Promise<T>} change
 * @returns {Promise<T | null>} Null if the operator cancels. It fails if the change does after they have left.
 */
export async function askThen({ title, body, label, destructive, address }, change) {
  const user = nameField(await get("user"));
  if (location.hash !== address) return null;
  const cancel = button("Cancel", () => dialog.close());
  const confirm = h("button", { class: destructive ? "primary danger" : "primary", "data-test": "confirm" }, label);
  const problem = h("p", { class: "notice bad", role: "alert", "data-test": "error", hidden: true });
  const actions = h("div", { class: "actions" }, cancel, confirm);
  const form = h("form", {}, h("h2", { id: "confirm-title" }, title), ...body, user.element, problem, actions);
  const dialog = h("dialog", { "aria-labelledby": "confirm-title", "data-test": "question" }, form);
  document.body.append(dialog);
  dialog.showModal();
  // Cancel has the focus unless a name is needed, so that a stray Enter changes nothing.
  if (user.name() !== "") cancel.focus();

  return new Promise((resolve, reject) => {
    const listening = new AbortController();
    function remove() {
      listening.abort();
      dialog.close();
      dialog.remove();
      if (!confirm.disabled) resolve(null);
    }
    addEventListener("hashchange", remove, { signal: listening.signal });
    // A change that is under way cannot be cancelled, so the dialog stays to show how it ends.
    dialog.addEventListener("close", () => (confirm.disabled ? dialog.showModal() : remove()), {
      signal: listening.signal,
    });
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      confirm.disabled = cancel.disabled = problem.hidden = true;
      confirm.textContent = "Working…";
      try {
        user.remember();
        resolve(await change(user.name()));
        remove();
      } catch (error) {
        if (!dialog.isConnected) reject(error);
        problem.textContent = reason(error);
        problem.hidden = false;
      }
      confirm.disabled = cancel.disabled = false;
      confirm.textContent = label;
    });
  });
}

/** @param {string | null} namedByProxy */
function nameField(namedByProxy) {
  if (namedByProxy !== null) {
    const element = h("p", { class: "muted", "data-test": "user" }, `The audit log will name ${namedByProxy}.`);
    return { element, name: () => null, remember() {} };
  }
  const input = h("input", {
    "data-test": "name",
    value: localStorage.getItem(STORAGE_KEY),
    autocomplete: "name",
    required: true,
    pattern: ".*\\S.*",
    maxlength: 100,
  });
  return {
    element: h("label", { class: "field" }, "Your name, for the audit log", input),
    name: () => input.value.trim(),
    remember: () => localStorage.setItem(STORAGE_KEY, input.value.trim()),
  };
}
