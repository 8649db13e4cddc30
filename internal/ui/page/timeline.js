import { el, empty, selector, duration, moment } from './dom.js';

export function timeline(page) {
  const spans = page.overview.timeline.filter((span) => page.nodes.has(span.id))
    .map((span) => ({ ...span, from: Date.parse(span.start), to: span.end ? Date.parse(span.end) : Date.now() }));
  if (!spans.length) return empty('Nothing has been installed yet.');
  const origin = spans[0].from;
  const total = Math.max(...spans.map((span) => span.to)) - origin || 1;
  const share = (milliseconds) => `${(100 * milliseconds) / total}%`;
  const row = (span) => {
    const node = page.nodes.get(span.id);
    const took = duration(span.to - span.from) + (span.end ? '' : ' so far');
    return page.matches(node) && selector(span.id, { class: span.critical ? 'span critical' : 'span', 'aria-pressed': String(span.id === page.selected) },
      el('span', { class: 'name' }, node.name, span.critical && el('span', { class: 'unseen' }, ', on the critical path')),
      el('span', { class: 'track' },
        el('span', { class: 'bar', 'data-state': node.state, style: { left: share(span.from - origin), width: share(span.to - span.from) } })),
      el('span', { class: 'took' }, took));
  };
  return [
    el('h2', {}, 'The last rollout began ', moment(spans[0].start), spans.every((span) => span.end) ? ` and took ${duration(total)}` : ' and has not ended'),
    el('p', { class: 'hint' }, 'A bar runs from an add-on’s first write until it was ready. Solid bars are the critical path.'),
    el('div', { class: 'span axis', 'aria-hidden': true }, el('span'),
      el('span', { class: 'track' }, [0, 1, 2, 3, 4].map((quarter) => el('span', { style: { left: `${25 * quarter}%` } }, duration((total * quarter) / 4))))),
    spans.map(row),
  ];
}
