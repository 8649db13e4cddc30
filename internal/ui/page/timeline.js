// The Timeline view.

import { el, empty, hint, selector } from './dom.js';
import { nodeItem } from './filter.js';
import { duration, moment } from './text.js';

const spansOf = (page) => (page.overview.timeline ?? []).filter((span) => page.nodes.has(span.id));

function draw(page) {
  const spans = spansOf(page).map((span) => ({ ...span, from: Date.parse(span.start), to: span.end ? Date.parse(span.end) : page.now }));
  if (!spans.length) return empty(page.overview.limits.recorded ? 'No rollout is recorded in the objects that you may read.' : 'No rollout of these add-ons is on record.');
  const origin = spans[0].from;
  const total = Math.max(...spans.map((span) => span.to)) - origin || 1;
  const share = (milliseconds) => `${(100 * milliseconds) / total}%`;
  const row = (span) => {
    const node = page.nodes.get(span.id);
    const namespace = page.qualifier(node);
    const attributes = { class: span.critical ? 'span critical' : 'span', 'data-match': node.state, 'aria-pressed': String(span.id === page.selected) };
    return page.matches(nodeItem(node)) && selector(span.id, attributes,
      el('span', { class: 'name' }, node.name, namespace && el('span', { class: 'namespace' }, ` ${namespace}`),
        span.critical && el('span', { class: 'unseen' }, ', on the critical path')),
      el('span', { class: 'track' },
        // A bar that has ended tells of the rollout, whatever has happened to the add-on since.
        el('span', { class: 'bar', 'data-state': span.end ? 'Ready' : node.state, style: { left: share(span.from - origin), width: share(span.to - span.from) } })),
      el('span', { class: 'took' }, span.estimated && span.end && '~', duration(span.to - span.from), !span.end && ' so far',
        span.end && node.state !== 'Ready' && el('small', { 'data-state': node.state }, `now ${node.state.toLowerCase()}`)));
  };
  return [
    el('h2', {}, 'The last rollout began ', moment(spans[0].start), spans.every((span) => span.end) ? ` and took ${duration(total)}` : ' and has not ended'),
    hint('A bar runs from the start of an add-on’s revision until it was first ready. Solid bars are the critical path.',
      spans.some((span) => span.estimated && span.end) && ' A time with ~ was not recorded as it happened, and is an estimate.'),
    el('div', { class: 'span axis', 'aria-hidden': true }, el('span'),
      el('span', { class: 'track' }, [0, 1, 2, 3, 4].map((quarter) => el('span', { style: { left: `${25 * quarter}%` } }, duration((total * quarter) / 4))))),
    spans.map(row),
  ];
}

export const timeline = { draw, items: (page) => spansOf(page).map((span) => nodeItem(page.nodes.get(span.id))) };
