// Shows the view that the address names, and wires the header.

import { auditView } from "./audit.js";
import { deadLettersView } from "./dead-letters.js";
import { byId, fill } from "./dom.js";
import { heldView } from "./held.js";
import { outboxView } from "./outbox.js";
import { overviewView } from "./overview.js";
import { currentRoute, go, href } from "./route.js";
import { scheduledView } from "./scheduled.js";
import { empty } from "./states.js";
import { traceView } from "./trace.js";
import { updateAges } from "./widgets.js";

/** @type {Record<string, ((left: AbortSignal) => Node[]) | undefined>} */
const VIEWS = {
  "/": overviewView,
  "/scheduled": scheduledView,
  "/outbox": outboxView,
  "/held": heldView,
  "/dead-letters": deadLettersView,
  "/trace": traceView,
  "/audit": auditView,
};

const main = byId("view");
const search = /** @type {HTMLInputElement} */ (byId("search"));
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const { path, params } = currentRoute();
  const view = (Object.hasOwn(VIEWS, path) && VIEWS[path]) || (() => [empty("No such page", "Choose a view above.")]);
  fill(main, ...view(visit.signal));
  document.title = `${main.querySelector("h1")?.textContent ?? "Not found"} · oncebox`;
  search.value = (path === "/trace" && params.get("q")) || "";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === href(path) ? "page" : null;
  }
}

addEventListener("hashchange", () => {
  // A filter keeps the focus although its form is built again.
  const focused = document.activeElement?.id ?? "";
  show();
  scrollTo(0, 0);
  (document.getElementById(focused) ?? main).focus({ preventScroll: true });
});

byId("search-form").addEventListener("submit", (event) => {
  event.preventDefault();
  go("/trace", { q: search.value.trim() || null });
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
  search.select();
});

setInterval(updateAges, 5000);
show();
