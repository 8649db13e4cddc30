// A redraw changes the nodes that are there, and replaces as few as it can. A click whose button is replaced
// between press and release is lost, and so are the focus and selected text.

import { present } from './dom.js';

const keyOf = (node) => node?.dataset?.key;

function update(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name === 'style') node.style.cssText = value; // The content security policy refuses it as an attribute.
    else if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  updateChildren(node, [...wanted.childNodes]);
}

// updateChildren pairs nodes by their data-key, and those without one by their place.
function updateChildren(parent, wanted) {
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const child of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  wanted.forEach((next, at) => {
    const here = parent.childNodes[at] ?? null;
    const old = keyOf(next) ? keyed.get(keyOf(next)) : !keyOf(here) && here;
    keyed.delete(keyOf(next));
    const node = old?.nodeName === next.nodeName ? old : next;
    if (node !== here) parent.insertBefore(node, here);
    if (node !== next) update(node, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export function redraw(region, ...children) {
  const focused = document.activeElement;
  updateChildren(region, present(children).map((child) => (typeof child === 'string' ? new Text(child) : child)));
  if (region.contains(focused) && focused !== document.activeElement) focused.focus({ preventScroll: true });
}
