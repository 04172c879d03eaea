/**
 * Makes `shown` look like `fresh` by changing only what differs, so that focus, selection and
 * scrolling stay. Children with an ID keep their identity when they move. A form that the user
 * has touched stays as it is.
 * @param {Node} shown
 * @param {Node} fresh
 */
export function morph(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.isEqualNode(fresh) || shown.matches("form[data-touched], output")) return;
  copyAttributes(shown, fresh);

  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(key));
  const spare = new Map([...shown.children].map((child) => [key(child), child]));
  for (const [name, child] of spare) {
    if (name && !keys.has(name)) child.remove();
  }
  let next = shown.firstChild;
  for (const child of wanted) {
    const fits = next && !key(next) && next.nodeName === child.nodeName;
    const kept = key(child) ? spare.get(key(child)) : fits ? next : undefined;
    if (kept) morph(kept, child);
    if (kept && kept === next) next = kept.nextSibling;
    else shown.insertBefore(kept ?? child, next);
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

/** @param {Node} node */
function key(node) {
  return node instanceof Element ? (node.getAttribute("id") ?? "") : "";
}

/** @param {Element} shown @param {Element} fresh */
function copyAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}
