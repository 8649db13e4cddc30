// The details pane. It starts from the overview's node, so that it never shows another add-on than the selected one.

import { el, empty, hint, badge, selector, table, row } from './dom.js';
import { drift } from './drift.js';
import { severity } from './filter.js';
import { age, moment, qualified } from './text.js';

const section = (id, title, ...content) => el('section', { id, 'data-key': id }, el('h3', {}, title), content);

// nodeLink is plain text for what the page does not show, such as an add-on of another namespace.
const nodeLink = (node, text) => (node ? selector(node.id, { class: 'link' }, text) : text);

const findNode = (page, ref) => page.namesakes.get(ref.name)?.find((node) => node.kind === ref.kind && node.namespace === ref.namespace);

function heading(node, page) {
  const set = page.nodes.get(node.set);
  const origin = [node.kind, node.namespace && `in ${node.namespace}`, set && `from ${set.kind} ${set.name}`].filter(Boolean).join(' ');
  return [
    el('h2', {}, node.name, ' ', badge(node.state)),
    hint(origin, node.since && [el('br'), node.ready ? 'Ready since ' : 'Not ready since ', moment(node.since), ` (${age(node.since, page.now)})`]),
  ];
}

const cause = (why, page) => section('cause', 'Why',
  el('ol', { class: 'chain' }, why.chain.map((each) => el('li', { 'data-state': each.state },
    nodeLink(findNode(page, each), `${each.kind} ${qualified(each)}`), ' ', badge(each.state), el('p', {}, each.message)))),
  why.log && el('pre', { tabindex: 0 }, why.log),
  why.next && el('p', { class: 'next' }, el('strong', {}, 'Next: '), why.next));

function after(edges, page) {
  const name = (node) => (page.qualifier(node) ? qualified(node) : node.name);
  return section('after', 'Comes after', table('', ['Name', 'Because'], edges.map((edge) => {
    const node = page.nodes.get(edge.to);
    return row({}, nodeLink(node, node ? name(node) : edge.to), edge.reason);
  })));
}

function objects(all, page) {
  const rank = (each) => (each.broken ? 100 : 0) + (each.state ? severity(each.state) : 0) + (each.drifted ? 1 : 0);
  return section('objects', 'Objects', table('', ['Kind', 'Name'], all.toSorted((a, b) => rank(b) - rank(a)).map((each) =>
    row({ class: each.broken && 'broken', 'data-state': each.broken && each.state }, each.kind, [
      nodeLink(findNode(page, each), qualified(each)), ' ', each.state !== 'Ready' && badge(each.state), ' ', each.drifted && badge('Drifted'),
    ]))));
}

const history = ({ revisions, events }) => [
  revisions?.length && section('history', 'History', table('', ['Revision', 'When', 'Chart', 'Status'], revisions.toReversed().map((r) =>
    row({}, r.revision, moment(r.time), `${r.chart} ${r.chartVersion}`, el('span', { title: r.description }, r.status))))),
  events?.length && section('events', 'Events', el('ul', { class: 'events' }, events.toReversed().map((event) =>
    el('li', { 'data-state': event.warning && 'Failed' }, el('strong', {}, event.reason), ' ', moment(event.time), el('p', {}, event.message))))),
];

// progress tells of a read from the cluster that has not ended, or has failed.
const progress = (what, { pending, problem }) => [
  pending && el('p', { class: 'hint reading' }, `Reading ${what}…`),
  problem && el('p', { class: 'warning' }, `Cannot read ${what}: ${problem}`),
];

const body = (d, page) => [
  d.why.ready && el('p', {}, d.message),
  d.stored && hint(`${d.stored}.`),
  d.warnings?.map((warning) => el('p', { class: 'warning' }, warning)),
  !d.why.ready && cause(d.why, page),
  d.drift && section('drift', 'Drift', progress('the drift', d.drift), drift(d.drift.value ?? [])),
  d.objects?.length && objects(d.objects, page),
  d.after?.length && after(d.after, page),
  progress('the history', d.history),
  history(d.history.value),
];

export function detail(page) {
  const close = el('button', { type: 'button', id: 'close', 'data-key': 'close', 'aria-label': 'Close the details' }, '×');
  const d = page.detail?.id === page.selected && page.detail;
  if (d.gone) return [close, empty(`${page.selected} does not exist.`)];
  const node = d || page.nodes.get(page.selected);
  return [close, node && heading(node, page), d ? body(d, page) : [node && el('p', {}, node.message), !page.offline && progress('the details', { pending: true })]];
}
