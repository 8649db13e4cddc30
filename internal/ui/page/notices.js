// How far the page can be trusted: whether it is current, who looks after the cluster, and what the user may not read.

import { el } from './dom.js';
import { age, moment } from './text.js';

const notice = (id, tone, headline, ...text) =>
  el('p', { id, class: `notice ${tone}`, 'data-key': id }, el('strong', tone === 'alarm' ? { role: 'alert' } : {}, headline), ' ', text);

const since = (time) => ['since ', moment(time), ` (${age(time)} ago)`];

// freshness is "lost" while nothing on the page is current, and "recorded" while nobody is known to keep the states so.
export function freshness({ offline, contact, overview }) {
  if (offline || contact.lost) return 'lost';
  return overview.limits.recorded && contact.holder !== 'operator' ? 'recorded' : 'live';
}

function contactNotice({ offline, contact, overview }) {
  if (offline) {
    return notice('offline', 'alarm', 'keelson ui does not answer.', contact && ['Nothing here has been updated ', since(contact.answered), '. '],
      'If you restart it, open the new address that it prints.');
  }
  if (contact.lost) {
    return notice('lost', 'alarm', 'Lost connection to the cluster.', 'It has not been read ', since(contact.answered), `: ${contact.lost}. The page shows its state at that time.`);
  }
  switch (overview.nodes.length && contact.holder) {
    case 'nobody': return notice('unattended', 'caution', 'No operator is running,', 'so nothing is being repaired or retried. Start one with ', el('code', {}, 'keelson run'), '.');
    case 'unknown': return notice('unattended', 'caution', 'Cannot tell whether an operator is running:', 'you may not read its Lease.');
    default: return null;
  }
}

const limitNotices = ({ recorded, hidden, narrowed, namespace }) => [
  recorded && notice('recorded', 'caution', 'These states are as last recorded, and not checked:', `${recorded}. Objects, drift and Helm’s history are not known either.`),
  hidden && notice('hidden', 'caution', 'Add-ons may be missing:', `you may not list ${hidden.join(', ')}.`),
  narrowed && notice('narrowed', 'caution', 'Other namespaces are missing:', `you may list ${narrowed.join(', ')} only in ${namespace}.`),
];

export const notices = (page) => [contactNotice(page), page.overview && limitNotices(page.overview.limits)];
