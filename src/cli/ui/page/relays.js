// The live relays, and the lanes that each of them holds.

import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { empty } from "./states.js";
import { badge, line, muted } from "./widgets.js";

/** @import { Relay } from "./types.js" */

const LANES = 64;

/** @param {Relay[]} relays */
export function relaysCard(relays) {
  const held = new Set(relays.flatMap((relay) => relay.lanes)).size;
  return h(
    "section",
    { class: "card" },
    h("div", { class: "card-head" }, h("h2", {}, "Relays"), muted(`${held} of ${LANES} lanes held`)),
    relays.length === 0 &&
      empty("No live relay", "Nothing is published until a relay runs. Start a consumer, or:", "oncebox relay"),
    ...relays.map(relayRow),
  );
}

/** @param {Relay} relay */
function relayRow({ id, lanes, in_flight, stalled }) {
  const cells = Array.from({ length: LANES }, (_, lane) =>
    h("span", { class: lanes.includes(lane) && "held", title: `Lane ${lane}` }),
  );
  return h(
    "div",
    { class: "relay", "data-test": "relay" },
    line(id, "mono"),
    stalled ? badge("stalled", "bad") : badge("live", "good"),
    h("div", { class: `lanes ${stalled ? "bad" : "info"}`, "aria-hidden": "true" }, ...cells),
    h("span", { class: "small muted" }, `${counted(lanes.length, "lane")}, ${number(in_flight)} in flight`),
  );
}
