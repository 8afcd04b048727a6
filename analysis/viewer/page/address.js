// The page's state lives in its address, so that links, reloading and Back all work.

/** These parameters select the data, and are kept from page to page. */
const KEPT_PARAMETERS = ["run", "from", "to", "ranks"];

export function readAddress() {
  const [page, query] = location.hash.slice(1).split("?");
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * @param {string} page
 * @param {Record<string, string | number | null>} [changes] Null or "" drops a parameter.
 */
export function addressOf(page, changes = {}) {
  const kept = Object.entries(readAddress().params).filter(([key]) =>
    KEPT_PARAMETERS.includes(key),
  );
  const query = new URLSearchParams(kept);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") query.delete(key);
    else query.set(key, String(value));
  }
  return `#${page}${String(query) ? "?" : ""}${query}`;
}

/** Changes parameters, and stays on the page.
 * @param {Record<string, string | number | null>} changes
 */
export function changeAddress(changes) {
  const { page, params } = readAddress();
  location.hash = addressOf(page, { ...params, ...changes });
}
