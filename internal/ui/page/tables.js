import { el, empty, badge, selector, table, duration, qualified } from './dom.js';

export const list = (page) => table(['Name', 'Namespace', 'Kind', 'State', 'Detail'],
  page.overview.nodes.filter((node) => node.addon && page.matches(node)).map((node) => [
    selector(node.id, { class: 'link', 'aria-pressed': String(node.id === page.selected) }, node.name),
    node.namespace, node.kind, badge(node.state), node.message,
  ]));

function expiry(certificate) {
  const left = Date.parse(certificate.notAfter) - Date.now();
  const soon = 30 * 24 * 3600 * 1000;
  if (left <= 0) return badge('Failed', `expired ${duration(left)} ago`);
  return badge(left < soon ? 'Waiting' : 'Ready', duration(left));
}

export function certificates(page) {
  if (!page.certificates) return empty('Reading the certificates…');
  const { certificates: all, problem } = page.certificates;
  return [
    problem && el('p', { class: 'warning' }, problem),
    all.length ? table(['Name', 'Subject', 'Of', 'Expires', 'Left', 'Renewed by'], all.map((each) => [
      qualified(each), each.subject, each.kind, each.notAfter.slice(0, 10), expiry(each), each.managed ? 'Keelson' : 'you',
    ])) : empty('No add-on has a certificate.'),
  ];
}

// A cluster's state takes the colour of the add-on state that is most like it.
const clusterStates = {
  Pending: 'Waiting', Unreachable: 'Waiting', Applying: 'Applying', Soaking: 'Applying', Ready: 'Ready', Failed: 'Failed', Degraded: 'Failed', Lost: 'Failed',
};

export function fleet(page) {
  if (!page.overview.fleets?.length) return empty('There is no Rollout in this cluster.');
  return page.overview.fleets.map(({ id, clusters }) => {
    const node = page.nodes.get(id);
    return node && [
      el('h2', {}, selector(id, { class: 'link' }, node.name), ' ', badge(node.state)),
      el('p', { class: 'hint' }, node.message),
      table(['Cluster', 'Wave', 'State', 'Revision', 'Detail'],
        (clusters ?? []).filter((cluster) => page.matches(cluster)).map((cluster) => [
          cluster.name, cluster.wave, badge(clusterStates[cluster.state], cluster.state), el('code', {}, cluster.revision?.replace('sha256:', '').slice(0, 12)), cluster.message,
        ])),
    ];
  });
}
