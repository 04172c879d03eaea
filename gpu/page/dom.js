/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text @param {"" | "good" | "bad"} [tone] */
export function showStatus(text, tone = "") {
  Object.assign(element("status"), { textContent: text, className: tone });
}

/** @param {{ name: string, browser: string, version: string }} device */
export function showDevice({ name, browser, version }) {
  element("device").textContent = name;
  element("browser").textContent = `${browser} ${version}`;
}
