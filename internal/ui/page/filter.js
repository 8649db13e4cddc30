// What the filter and the chips match, and how many that is.

import { el, badge } from './dom.js';
import { words } from './text.js';

// The worst comes first.
const states = ['Failed', 'Degraded', 'RolledBack', 'Waiting', 'Applying', 'Progressing', 'Removing', 'Suspended', 'Checking', 'Ignored', 'Ready'];

export const severity = (state) => states.length - states.indexOf(state);

export const inTrouble = (state) => state === 'Failed' || state === 'Degraded';

// ownCause is empty for an add-on that only waits for the one that has the cause.
export const ownCause = (node) => (node.root && node.root !== node.id ? '' : node.cause ?? '');

// An item is what the filter sees of a node, a cluster or a certificate: a state, names, and a message.
export const nodeItem = (node) => ({
  state: node.state,
  names: [`${node.kind}/${node.namespace ?? ''}/${node.name}`, node.state, ownCause(node), words(ownCause(node)), node.drifted && 'drifted', ...node.targets ?? []],
  message: ownCause(node) && node.message,
});

// matcher wants every word of the query. The name of a state is not looked for in messages, or "ready" would
// find "has 0 of 1 ready".
export function matcher(query, state) {
  const wanted = query.toLowerCase().split(/\s+/).filter(Boolean);
  const namesState = states.some((each) => each.toLowerCase() === wanted.join(' '));
  return (item) => {
    const text = [...item.names, !namesState && item.message].filter(Boolean).join('\n').toLowerCase();
    return (!state || item.state === state) && wanted.every((word) => text.includes(word));
  };
}

// chips keeps the chosen one when its count falls to zero, so that it can be switched off.
export function chips(items, chosen) {
  const groups = Map.groupBy(items, (item) => item.state);
  return states.filter((state) => groups.has(state) || state === chosen).map((state) =>
    el('button', { type: 'button', 'data-only': state, 'data-key': state, 'aria-pressed': String(state === chosen) },
      badge(state, `${groups.get(state)?.length ?? 0} ${state.toLowerCase()}`)));
}
