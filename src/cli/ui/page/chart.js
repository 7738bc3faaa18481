// A chart of one figure over time.

import { fill, h, svg } from "./dom.js";
import { clock, compact, number } from "./format.js";

/** @import { Sample } from "./types.js" */
/** @import { Tone } from "./widgets.js" */

// The drawing is 100 by 100 and stretches to its box. Labels are HTML, so that they do not stretch.
const SIDE = 100;

/**
 * @param {string} title
 * @param {Exclude<keyof Sample, "at">} field
 * @param {Tone} tone
 */
export function chart(title, field, tone) {
  const area = svg("path", { class: "area" });
  const curve = svg("path", { class: "curve" });
  const cursor = svg("path", { class: "cursor" });
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", role: "img" },
    svg("path", { class: "rules", d: `M0 0H${SIDE}M0 ${SIDE / 2}H${SIDE}M0 ${SIDE}H${SIDE}` }),
    area,
    curve,
    cursor,
  );
  const reading = h("span");
  const values = h("div", { class: "values" });
  const times = h("div", { class: "times" });
  const element = h(
    "figure",
    { class: `card chart ${tone}` },
    h("figcaption", {}, h("span", { class: "muted" }, title), reading),
    values,
    drawing,
    times,
  );

  /** @type {{x: number, sample: Sample}[]} */
  let points = [];
  /** @type {number | null} */
  let pointer = null;

  function showReading() {
    const x = pointer ?? SIDE;
    const nearest = points.toSorted((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x)).at(0);
    const pointed = nearest && pointer !== null;
    cursor.setAttribute("d", pointed ? `M${nearest.x} 0V${SIDE}` : "");
    fill(
      reading,
      pointed && h("span", { class: "small muted" }, `${clock(nearest.sample.at)} `),
      nearest && h("strong", {}, number(nearest.sample[field])),
    );
  }

  drawing.addEventListener("pointermove", (event) => {
    const box = drawing.getBoundingClientRect();
    if (event instanceof PointerEvent) pointer = ((event.clientX - box.left) / box.width) * SIDE;
    showReading();
  });
  drawing.addEventListener("pointerleave", () => {
    pointer = null;
    showReading();
  });

  /** @param {Sample[]} samples */
  function update(samples) {
    const peak = Math.max(0, ...samples.map((sample) => sample[field]));
    const top = roundUp(peak);
    const moments = samples.map((sample) => Date.parse(sample.at));
    const span = moments[moments.length - 1] - moments[0];
    points = samples.map((sample, index) => ({ x: span ? ((moments[index] - moments[0]) / span) * SIDE : 0, sample }));
    const path = points.map(({ x, sample }) => `${x.toFixed(2)} ${(SIDE * (1 - sample[field] / top)).toFixed(2)}`);
    const drawable = span > 0;
    curve.setAttribute("d", drawable ? `M${path.join("L")}` : "");
    area.setAttribute("d", drawable ? `M0 ${SIDE}L${path.join("L")}V${SIDE}Z` : "");
    drawing.setAttribute("aria-label", `${title} over time, at most ${number(peak)}`);
    fill(values, ...[top, top / 2, 0].map((value) => h("span", {}, compact(value))));
    const ends = drawable
      ? [samples[0], samples[samples.length - 1]].map(({ at }) => clock(at))
      : ["Collecting samples…"];
    fill(times, ...ends.map((text) => h("span", {}, text)));
    showReading();
  }

  return { element, update };
}

/**
 * A round number whose half is whole too.
 * @param {number} peak
 */
function roundUp(peak) {
  const unit = 10 ** Math.max(0, Math.ceil(Math.log10(peak)) - 1);
  return unit * ([2, 4, 6, 8].find((step) => step * unit >= peak) ?? 10);
}
