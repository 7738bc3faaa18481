// The bearer token, and the form that asks for it.

import { h } from "./dom.js";

const STORAGE_KEY = "oncebox-token";

/** @type {Promise<void> | null} */
let asking = null;

export const storedToken = () => sessionStorage.getItem(STORAGE_KEY);

/**
 * Resolves once there is another token to try. Requests that were refused together share one form.
 * @param {string | null} refused
 */
export async function replaceToken(refused) {
  if (storedToken() !== refused) return;
  asking ??= ask(refused !== null).then((token) => {
    sessionStorage.setItem(STORAGE_KEY, token);
    asking = null;
  });
  await asking;
}

/**
 * @param {boolean} again
 * @returns {Promise<string>}
 */
function ask(again) {
  const input = h("input", {
    type: "password",
    "data-test": "token",
    autocomplete: "off",
    required: true,
    // fetch throws on other characters in a header, and the form would never come back.
    pattern: "[ -~]+",
    title: "Printable ASCII characters",
  });
  const form = h(
    "form",
    {},
    h("h2", { id: "token-title" }, "This server needs a token"),
    h("p", { class: "muted" }, "It is kept in this tab until you close it."),
    h("label", { class: "field" }, "Token", input),
    again && h("p", { class: "notice bad", role: "alert" }, "The server refused that token."),
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Continue")),
  );
  const dialog = h("dialog", { "aria-labelledby": "token-title" }, form);
  // Nothing works without the token, so Escape has nowhere to lead.
  dialog.addEventListener("close", () => dialog.isConnected && dialog.showModal());
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      dialog.close();
      dialog.remove();
      resolve(input.value.trim());
    });
  });
}
