// Everything on the page is built here, from nodes and never from markup, so that text stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(node.style, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const empty = (text) => el('p', { class: 'empty' }, text);

// A state has a sign as well as a colour.
export const badge = (state, text = state) => state && el('span', { class: 'badge', 'data-state': state }, text);

// selector is a button that selects a node. Its key lets the focus outlive a redraw.
export const selector = (id, attributes, ...children) =>
  el('button', { type: 'button', 'data-id': id, 'data-key': id, ...attributes }, children);

export const table = (headings, rows) => el('table', {},
  el('thead', {}, el('tr', {}, headings.map((heading) => el('th', { scope: 'col' }, heading)))),
  el('tbody', {}, rows.map((cells) => el('tr', {}, cells.map((cell) => el('td', {}, cell))))));

// redraw replaces a region's content, and keeps its focus and scroll position.
export function redraw(region, ...children) {
  const key = region.contains(document.activeElement) && document.activeElement.dataset.key;
  const { scrollLeft, scrollTop } = region;
  region.replaceChildren(...children.flat(Infinity).filter(Boolean));
  region.scrollTo(scrollLeft, scrollTop);
  if (key) region.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export function duration(milliseconds) {
  const seconds = Math.abs(milliseconds) / 1000;
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export const moment = (time) => el('time', { datetime: time },
  new Date(time).toLocaleString([], { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hour12: false }));

export const qualified = (ref) => (ref.namespace ? `${ref.namespace}/${ref.name}` : ref.name);
