// The page's state, and what the user's actions do to it.

import { byId, empty } from './dom.js';
import { redraw } from './redraw.js';
import { current, linkTo, go, amend } from './address.js';
import { matcher, chips, inTrouble } from './filter.js';
import { notices, freshness } from './notices.js';
import { poll } from './poll.js';
import { reveal, selection, worstMatch } from './reveal.js';
import { moveFocus } from './keys.js';
import { detail } from './detail.js';
import { graph } from './graph.js';
import { list } from './list.js';
import { timeline } from './timeline.js';
import { fleet } from './fleet.js';
import { certificates } from './certificates.js';

// A view has draw, and items, which lists what its chips count.
const views = new Map(Object.entries({ graph, list, timeline, fleet, certificates }));
const main = byId('view');

const page = {
  // These come from keelson ui. The detail may be that of an earlier selection.
  overview: null, version: '', contact: null, detail: null, certificates: null, offline: false,
  nodes: new Map(),
  namesakes: new Map(),
  zoom: 1,
  matches: () => true,
  get view() { return views.has(current('view')) ? current('view') : 'graph'; },
  get selected() { return current('id'); },
  get filtered() { return Boolean(current('q').trim() || current('state')); },
  // now stands still while nothing is known.
  get now() { return freshness(this) === 'lost' ? Date.parse(this.contact.answered) : Date.now(); },
  show(overview) {
    this.overview = overview;
    this.nodes = new Map(overview.nodes.map((node) => [node.id, node]));
    this.namesakes = Map.groupBy(overview.nodes, (node) => node.name);
  },
  // qualifier is a node's namespace if its name is also used in another.
  qualifier(node) { return this.namesakes.get(node.name).some((other) => other.namespace !== node.namespace) && node.namespace; },
};

// sought finds what is to be scrolled to. It is kept until that is on the page.
let sought = null;

// linked finds what the address asks for, or else the worst trouble.
function linked(region) {
  const worst = worstMatch(region);
  return selection(region) ?? ((page.filtered || inTrouble(worst?.dataset.match)) && worst);
}

function nothingToShow({ limits, namespace }) {
  if (limits.hidden || limits.narrowed) return empty('There are no add-ons that you may read.');
  return empty(namespace ? `There are no add-ons in the namespace ${namespace}.` : 'There are no add-ons. Add some with: keelson apply -f PATH');
}

function drawHeader(items) {
  const { title, namespace } = page.overview;
  for (const link of document.querySelectorAll('nav a')) {
    link.href = linkTo({ view: link.dataset.view });
    link.ariaCurrent = link.dataset.view === page.view ? 'page' : null;
  }
  document.title = `${freshness(page) === 'lost' ? '(out of date) ' : ''}${title} · Keelson`;
  redraw(byId('title'), namespace ? `${title} · ${namespace}` : title);
  redraw(byId('counts'), chips(items, current('state')));
  redraw(byId('found'), page.filtered && `${items.filter(page.matches).length} of ${items.length}`);
}

function draw() {
  if (page.overview || page.offline) redraw(byId('notices'), notices(page));
  if (!page.overview) return;
  const view = views.get(page.view);
  page.matches = matcher(current('q'), current('state'));
  document.body.dataset.freshness = freshness(page);
  drawHeader(view.items(page));
  redraw(main, !page.nodes.size && view !== certificates ? nothingToShow(page.overview) : view.draw(page));
  byId('detail').hidden = !page.selected;
  redraw(byId('detail'), page.selected && detail(page));
  const target = sought?.(main);
  if (target) reveal(target, main);
  if (target || !(page.selected || page.filtered)) sought = null;
}

const refresh = poll(page, draw);

function navigate(seek) {
  sought = seek;
  if (byId('filter').value !== current('q')) byId('filter').value = current('q');
  draw();
  refresh();
}

function select(id) {
  if (id !== page.selected) byId('detail').scrollTo(0, 0);
  go({ id });
  navigate(selection);
}

navigate(linked);
addEventListener('hashchange', () => navigate(linked));

byId('filter').addEventListener('input', ({ target }) => {
  amend({ q: target.value });
  navigate(worstMatch);
});

addEventListener('click', ({ target }) => {
  const button = target.closest('button');
  const { id, only, zoom } = button?.dataset ?? {};
  if (id || button?.id === 'close') {
    select(id);
  } else if (only) {
    amend({ state: only === current('state') ? '' : only });
    navigate(worstMatch);
  } else if (zoom) {
    page.zoom = Math.min(1.25, Math.max(0.2, page.zoom * zoom));
    navigate(linked);
  }
});

addEventListener('keydown', (event) => {
  const typing = event.target === byId('filter');
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === '/' && !typing) {
    byId('filter').focus();
  } else if (event.key === 'Escape' && page.selected) {
    selection(main)?.focus();
    select('');
  } else if (event.key === 'Enter' && typing && page.filtered) {
    const match = worstMatch(main);
    (match?.querySelector('[data-id]') ?? match)?.click();
  } else if (byId('detail').contains(event.target) || (typing && event.key !== 'ArrowDown') || !moveFocus(main, event.key)) {
    return;
  }
  event.preventDefault();
});
