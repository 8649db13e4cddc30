import { el, badge, selector, table, moment, qualified } from './dom.js';

const section = (title, items, draw) => items?.length && el('section', {}, el('h3', {}, title), draw(items));

function cause({ why }, page) {
  if (why.ready) return null;
  const link = (each) => {
    const node = page.overview.nodes.find((other) => other.kind === each.kind && qualified(other) === qualified(each));
    const name = `${each.kind} ${qualified(each)}`;
    return el('li', {}, node ? selector(node.id, { class: 'link' }, name) : name, ' ', badge(each.state), el('p', {}, each.message));
  };
  return el('section', { id: 'cause' },
    el('h3', {}, 'Why'),
    el('ol', { class: 'chain' }, why.chain.map(link)),
    why.log && el('pre', { tabindex: 0 }, why.log),
    why.next && el('p', { class: 'next' }, el('strong', {}, 'Next: '), why.next));
}

export const detail = (d, page, set = page.nodes.get(d.set)) => [
  el('button', { type: 'button', id: 'close', 'data-key': 'close', 'aria-label': 'Close the details' }, '×'),
  el('h2', {}, d.name, ' ', badge(d.state)),
  el('p', { class: 'hint' }, [d.kind, d.namespace && `in ${d.namespace}`, set && `from ${set.kind} ${set.name}`].filter(Boolean).join(' ')),
  d.why.ready && el('p', {}, d.message),
  [...(d.warnings ?? []), d.problem].map((warning) => warning && el('p', { class: 'warning' }, warning)),
  cause(d, page),
  section('Comes after', d.after, (edges) =>
    table(['Name', 'Because'], edges.map((edge) => [selector(edge.to, { class: 'link' }, page.nodes.get(edge.to)?.name), edge.reason]))),
  section('History', d.revisions?.toReversed(), (revisions) =>
    table(['Revision', 'When', 'Chart', 'Status'], revisions.map((r) => [r.revision, moment(r.time), `${r.chart} ${r.chartVersion}`, el('span', { title: r.description }, r.status)]))),
  section('Events', d.events?.toReversed(), (events) => el('ul', { class: 'events' }, events.map((event) =>
    el('li', { 'data-state': event.warning && 'Failed' }, el('strong', {}, event.reason), ' ', moment(event.time), el('p', {}, event.message))))),
  section('Objects', d.objects, (objects) =>
    table(['Kind', 'Name'], objects.map((each) => [each.kind, [qualified(each), ' ', each.state !== 'Ready' && badge(each.state)]]))),
];
