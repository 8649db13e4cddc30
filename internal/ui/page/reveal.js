// Scrolling to what a filter, a chip or a link asks for.

import { severity } from './filter.js';

function inSight(element, region) {
  const [inner, outer] = [element.getBoundingClientRect(), region.getBoundingClientRect()];
  return inner.top >= outer.top && inner.bottom <= outer.bottom && inner.left >= outer.left && inner.right <= outer.right;
}

export const selection = (region) => region.querySelector('[aria-pressed="true"]');

// worstMatch prefers an add-on to a plain object, and of equals the first in the order of work.
export function worstMatch(region) {
  const rank = (element) => severity(element.dataset.match) - (element.matches('.plain') ? 100 : 0);
  return [...region.querySelectorAll('[data-match]')].reduce((worst, each) => (worst && rank(worst) >= rank(each) ? worst : each), null);
}

export function reveal(element, region) {
  if (!inSight(element, region)) element.scrollIntoView({ block: 'center', inline: 'center' });
}
