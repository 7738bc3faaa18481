// The address after the #, which holds the view and its filters so that it can be shared.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined) params.set(name, String(value));
  }
  const text = params.toString();
  return text ? `${path}?${text}` : path;
}

/**
 * @param {string} path
 * @param {Query} query
 */
export const href = (path, query = {}) => `#${withQuery(path, query)}`;

export function currentRoute() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", params: new URLSearchParams(query.join("?")) };
}

/**
 * @param {string} path
 * @param {Query} query
 */
export function go(path, query) {
  const target = href(path, query);
  // Asking for the same thing again should fetch it again.
  if (location.hash === target) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = target;
}
