// The Certificates view.

import { el, empty, badge, table, row } from './dom.js';
import { duration, qualified } from './text.js';

const soon = 30 * 24 * 3600 * 1000;

// A certificate takes the colour of the add-on state that is most like its own.
function expiry(certificate) {
  const left = Date.parse(certificate.notAfter) - Date.now();
  if (left <= 0) return { state: 'Failed', text: `expired ${duration(left)} ago` };
  return { state: left < soon ? 'Waiting' : 'Ready', text: `${duration(left)} left` };
}

const itemOf = (each) => ({ state: expiry(each).state, names: [qualified(each), each.subject, each.kind] });

function draw(page) {
  if (!page.certificates || page.certificates.pending) return empty('Reading the certificates…');
  const { value: all, problem } = page.certificates;
  const rows = (all ?? []).filter((each) => page.matches(itemOf(each))).map((each) => {
    const { state, text } = expiry(each);
    return row({ 'data-match': state }, qualified(each), badge(state, text), each.notAfter.slice(0, 10), each.kind, each.managed ? 'Keelson renews it' : 'you renew it', each.subject);
  });
  return [
    problem && el('p', { class: 'warning' }, `This list is not complete: ${problem}`),
    rows.length && table('stacked', ['Name', 'Valid', 'Expires', 'Of', 'Renewal', 'Subject'], rows),
    !rows.length && !problem && empty(all?.length ? 'Nothing matches.' : 'No add-on has a certificate.'),
  ];
}

export const certificates = { draw, items: (page) => (page.certificates?.value ?? []).map(itemOf) };
