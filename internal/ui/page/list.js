// The List view.

import { el, empty, badge, selector, table, row } from './dom.js';
import { nodeItem } from './filter.js';
import { age } from './text.js';

const addons = (page) => page.overview.nodes.filter((node) => node.addon);

function namespaces({ namespace, targets = [] }) {
  const others = targets.filter((target) => target !== namespace);
  const text = others.length > 2 ? `${others.length} namespaces` : others.join(', ');
  return [namespace, text && el('span', { class: 'hint', title: `Installs into ${targets.join(', ')}` }, ` → ${text}`)];
}

function draw(page) {
  const rows = addons(page).filter((node) => page.matches(nodeItem(node))).map((node) => row({ 'data-key': node.id, 'data-match': node.state },
    selector(node.id, { class: 'link', 'aria-pressed': String(node.id === page.selected) }, node.name),
    [badge(node.state), node.drifted && [' ', badge('Drifted')]],
    node.since && el('time', { datetime: node.since }, `${node.ready ? 'ready' : 'not ready'} for ${age(node.since, page.now)}`),
    node.kind, namespaces(node), node.message));
  return rows.length ? table('stacked addons', ['Name', 'State', 'Since', 'Kind', 'Namespace', 'Detail'], rows) : empty('Nothing matches.');
}

export const list = { draw, items: (page) => addons(page).map(nodeItem) };
