// The Fleet view.

import { el, empty, hint, badge, selector, table, row } from './dom.js';
import { age, duration, moment } from './text.js';

const rollouts = (page) => (page.overview.fleets ?? []).filter(({ id }) => page.nodes.has(id));

const messageOf = (cluster) => (cluster.awaitsApproval ? 'waits for approval' : cluster.message);

const itemOf = (cluster, node) => ({
  state: cluster.like,
  names: [node.name, cluster.name, cluster.wave, cluster.state, cluster.like],
  message: messageOf(cluster),
});

function lastSeen({ at, before, everySeconds }) {
  if (at) return el('time', { datetime: at, title: moment(at).textContent }, `seen ${age(at)} ago`);
  if (before) return el('span', { class: 'silent' }, 'silent since ', moment(before));
  return el('span', { class: 'hint' }, everySeconds ? `checked every ${duration(everySeconds * 1000)}` : 'no answer on record');
}

const clusterRow = (cluster) => row({ 'data-key': cluster.name, 'data-match': cluster.like },
  cluster.name, badge(cluster.like, cluster.state), cluster.wave,
  cluster.revision && el('code', {}, cluster.revision.replace('sha256:', '').slice(0, 12)), lastSeen(cluster.seen), messageOf(cluster));

function section({ id, clusters, unattended }, page) {
  const node = page.nodes.get(id);
  const rows = clusters.filter((cluster) => page.matches(itemOf(cluster, node))).map(clusterRow);
  return el('section', { 'data-key': id },
    el('h2', {}, selector(id, { class: 'link', 'aria-pressed': String(id === page.selected) }, node.name), ' ', badge(node.state)),
    hint(node.message),
    unattended && hint('The operator cannot use kubeconfig contexts: these clusters are checked only while a keelson fleet command runs.'),
    rows.length ? table('stacked', ['Cluster', 'State', 'Wave', 'Revision', 'Last seen', 'Detail'], rows) : clusters.length && hint('No cluster matches.'));
}

function draw(page) {
  const { namespace, limits } = page.overview;
  if (rollouts(page).length) return rollouts(page).map((rollout) => section(rollout, page));
  if (limits.hidden?.includes('Rollout')) return empty('You may not list Rollouts.');
  return empty(namespace ? 'Rollouts are cluster-scoped. Start keelson ui without -n to see fleets.' : 'There is no Rollout in this cluster.');
}

export const fleet = {
  draw,
  items: (page) => rollouts(page).flatMap(({ id, clusters }) => clusters.map((cluster) => itemOf(cluster, page.nodes.get(id)))),
};
