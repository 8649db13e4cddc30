// How an add-on's objects differ from their manifests. keelson ui has hidden the secrets.

import { el, hint } from './dom.js';
import { qualified } from './text.js';

function side(label, value) {
  const text = typeof value === 'string' ? value : JSON.stringify(value, null, 1);
  return [el('dt', {}, label), el('dd', { class: label }, value === undefined ? el('em', {}, 'not set') : el('code', {}, text || '""'))];
}

const field = ({ path, before, after }) => el('div', { class: 'field' },
  el('code', {}, path), el('dl', {}, side('live', before), side('wanted', after)));

export const drift = (objects) => objects.map((each) => el('div', { class: 'drift' },
  el('p', {}, el('strong', {}, `${each.kind} ${qualified(each)}`), each.missing && ' is missing'),
  each.fields?.map(field),
  each.note && hint(each.note)));
