// Everything on the page is built here, from nodes and never from markup, so that text stays text.

// present flattens children, and leaves out those of a condition that does not hold.
export const present = (children) => children.flat(Infinity).filter(Boolean);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(node.style, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const empty = (text) => el('p', { class: 'empty' }, text);

export const hint = (...text) => el('p', { class: 'hint' }, text);

// A state has a sign as well as a colour.
export const badge = (state, text = state) => state && el('span', { class: 'badge', 'data-state': state }, text);

// selector is a button that selects a node. Its key lets it outlive a redraw.
export const selector = (id, attributes, ...children) =>
  el('button', { type: 'button', 'data-id': id, 'data-key': id, ...attributes }, children);

export const row = (attributes, ...cells) => el('tr', attributes, cells.map((cell) => el('td', {}, cell)));

export const table = (name, headings, rows) => el('table', { class: name },
  el('thead', {}, el('tr', {}, headings.map((heading) => el('th', { scope: 'col' }, heading)))),
  el('tbody', {}, rows));
