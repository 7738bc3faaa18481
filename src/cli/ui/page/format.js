// Numbers, sizes and times as text.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} value */
export const number = (value) => WHOLE.format(value);

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} bytes */
export const size = (bytes) => (bytes < 1024 ? counted(bytes, "byte") : `${number(bytes / 1024)} KiB`);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** @param {string} at */
export function relative(at) {
  const seconds = (Date.now() - Date.parse(at)) / 1000;
  if (Math.abs(seconds) < 1) return "now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

/** @param {number} value */
const pad = (value) => String(value).padStart(2, "0");

/**
 * The time of day in the browser's zone, with that zone's offset from UTC.
 * @param {string} at
 */
export function clock(at) {
  const date = new Date(at);
  const east = -date.getTimezoneOffset();
  const offset = `${east < 0 ? "-" : "+"}${pad(Math.floor(Math.abs(east) / 60))}:${pad(Math.abs(east) % 60)}`;
  return `${[date.getHours(), date.getMinutes(), date.getSeconds()].map(pad).join(":")} ${east === 0 ? "UTC" : offset}`;
}

/** @param {string} at */
export function dateTime(at) {
  const date = new Date(at);
  return `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())} ${clock(at)}`;
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
