// The view of the whole system, which refreshes itself.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { consumersCard } from "./consumers.js";
import { h, patch } from "./dom.js";
import { flow } from "./flow.js";
import { clock, counted, reason } from "./format.js";
import { pausesCard, scopes } from "./pauses.js";
import { progressCard } from "./progress.js";
import { relaysCard } from "./relays.js";
import { scheduledSummary } from "./scheduled.js";
import { loading } from "./states.js";
import { lossNotice, stallNotice } from "./trouble.js";
import { badge, heading } from "./widgets.js";

/** @import { Consumer, Loss, Sample, Status } from "./types.js" */

const REFRESH_MS = 2000;
const SHOWN_LOSSES = 5;

/** @param {AbortSignal} left Aborts when the operator leaves the view. */
export function overviewView(left) {
  const charts = [
    chart("Backlog", "pending", "info"),
    chart("Published per second", "published_per_second", "good"),
    chart("Held keys", "held_keys", "warn"),
    chart("Dead letters", "dead_letters", "bad"),
  ];
  const pulse = h("div");
  const notices = h("div", { class: "stack", role: "status" });
  const stages = h("div", {}, loading());
  const history = h("div", { class: "charts", hidden: true }, ...charts.map(({ element }) => element));
  const members = h("div", { class: "members" });
  const losses = h("div", { class: "stack", role: "status" });
  const progress = h("div");
  const pauses = h("div");
  let shownLosses = "";
  let shownPauses = "";
  /** @type {Status | null} */
  let status = null;

  async function refresh() {
    /** @type {[Promise<Status>, Promise<Sample[]>, Promise<Loss[]>]} */
    const requests = [get("status"), get("history"), get("losses", { limit: SHOWN_LOSSES + 1 })];
    const [fresh, samples, lost] = await Promise.allSettled(requests);
    if (lost.status === "fulfilled") showLosses(lost.value);
    if (fresh.status === "fulfilled") status = fresh.value;
    if (samples.status === "fulfilled") {
      for (const { update } of charts) update(samples.value);
      history.hidden = false;
    }
    const stale = fresh.status === "rejected";
    const failed = [fresh, samples, lost].find((result) => result.status === "rejected");
    const problem = failed && h("p", { class: "notice bad", "data-test": "error" }, reason(failed.reason));
    const since = status ? `, as of ${clock(status.now)}` : "";
    patch(pulse, h("div", {}, stale ? badge(`Reconnecting${since}`, "bad") : badge("Live", "good")));
    patch(notices, h("div", {}, problem, ...(status ? warnings(status) : [])));
    patch(stages, h("div", {}, status && flow(status), status && scheduledSummary(status.scheduled)));
    if (status) patch(members, h("div", {}, consumersCard(status.consumers), relaysCard(status.relays)));
    if (status) patch(progress, h("div", {}, status.consumers.length > 0 && progressCard(status.consumers)));
    if (status) showPauses(status.consumers);
    for (const part of [stages, members, progress, pauses]) part.classList.toggle("stale", stale);
  }

  /**
   * Replaces them only when they change, so that a button keeps both its focus and its own loss.
   * @param {Loss[]} all
   */
  function showLosses(all) {
    const ids = all.map((loss) => loss.id).join();
    if (ids === shownLosses) return;
    shownLosses = ids;
    losses.replaceChildren(...all.slice(0, SHOWN_LOSSES).map((loss) => lossNotice(loss, refresh)));
    if (all.length > SHOWN_LOSSES) {
      losses.append(h("p", { class: "notice bad" }, "There are more losses. To see all, run oncebox losses list"));
    }
  }

  /**
   * Replaces them only when they change, for the same reason.
   * @param {Consumer[]} consumers
   */
  function showPauses(consumers) {
    const rows = scopes(consumers);
    if (JSON.stringify(rows) === shownPauses) return;
    shownPauses = JSON.stringify(rows);
    const focused = document.activeElement?.id ?? "";
    pauses.replaceChildren(...(rows.length > 0 ? [pausesCard(rows, refresh)] : []));
    document.getElementById(focused)?.focus({ preventScroll: true });
  }

  // Each round waits for the last, so that a slow database is not asked more and more.
  async function poll() {
    while (!left.aborted) {
      if (!document.hidden || !status) await refresh();
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    }
  }

  poll();
  return [
    heading("Overview", "The way of a message, from the outbox to its effect.", pulse),
    h("div", { class: "stack" }, notices, losses, stages, history, members, progress, pauses),
  ];
}

/** @param {Status} status */
function warnings({ outbox, relays, cdc, stalls, consumers }) {
  const stalled = relays.filter((relay) => relay.stalled).length;
  const texts = [
    relays.length === 0 && outbox.pending > 0 && "Events are pending, and no relay is running to publish them.",
    cdc && (cdc.ending || !cdc.connected) && "The CDC connector is not publishing: run oncebox doctor.",
    stalled > 0 && `${counted(stalled, "relay")} ${stalled === 1 ? "is" : "are"} stalled.`,
    ...consumers.flatMap(({ name, pauses }) =>
      pauses.map(({ topic }) => `${name} is paused on ${topic ?? "all topics"}.`),
    ),
  ];
  return [...stalls.map(stallNotice), ...texts.map((text) => text && h("p", { class: "notice warn" }, text))];
}
