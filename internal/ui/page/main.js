import { el, empty, badge, redraw } from './dom.js';
import { graph } from './graph.js';
import { timeline } from './timeline.js';
import { list, fleet, certificates } from './tables.js';
import { detail } from './detail.js';
import { moveFocus } from './keys.js';

const views = new Map(Object.entries({ graph, list, timeline, fleet, certificates }));
const byId = (id) => document.getElementById(id);

// The view and the selection are kept in the address, so that a link or the back button restores them.
const address = () => new URLSearchParams(location.hash.slice(1));

const page = {
  overview: null,
  nodes: new Map(),
  certificates: null,
  state: '',
  zoom: 1,
  get view() { return views.has(address().get('view')) ? address().get('view') : 'graph'; },
  get selected() { return address().get('id') ?? ''; },
  matches(node) {
    const text = [node.kind, node.namespace, node.name].join('/').toLowerCase();
    return (!this.state || node.state === this.state) && text.includes(byId('filter').value.trim().toLowerCase());
  },
};

function select(id) {
  location.hash = new URLSearchParams(id ? { view: page.view, id } : { view: page.view });
}

function drawCounts() {
  const groups = Map.groupBy(page.overview.nodes.filter((node) => node.addon), (node) => node.state);
  if (page.state && !groups.has(page.state)) page.state = '';
  redraw(byId('counts'), [...groups.keys()].sort().map((state) =>
    el('button', { type: 'button', 'data-only': state, 'data-key': state, 'aria-pressed': String(state === page.state) },
      badge(state, `${groups.get(state).length} ${state.toLowerCase()}`))));
}

function draw() {
  if (!page.overview) return;
  for (const link of document.querySelectorAll('nav a')) link.ariaCurrent = link.hash === `#view=${page.view}` ? 'page' : null;
  byId('title').textContent = page.overview.title;
  drawCounts();
  const bare = !page.nodes.size && page.view !== 'certificates';
  redraw(byId('view'), bare ? empty('There are no add-ons. Add some with: keelson apply -f PATH') : views.get(page.view)(page));
}

async function read(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// One request is under way at a time, and a change during it asks for one more.
let reading = false;
let stale = false;

async function drawDetail() {
  byId('detail').hidden = !page.selected;
  stale = true;
  if (reading) return;
  for (reading = true; stale && page.selected && page.overview;) {
    stale = false;
    const id = page.selected;
    const content = await read(`api/detail?${new URLSearchParams({ id })}`).then((d) => detail(d, page), (error) => empty(`${id}: ${error.message}`));
    if (id === page.selected) redraw(byId('detail'), content);
  }
  reading = false;
}

async function navigate() {
  draw();
  drawDetail();
  if (page.view === 'certificates') {
    page.certificates = await read('api/certificates').catch((error) => ({ certificates: [], problem: error.message }));
    draw();
  }
}

const stream = new EventSource('api/overview');
stream.onopen = () => { byId('offline').hidden = true; };
stream.onerror = () => { byId('offline').hidden = false; };
stream.onmessage = ({ data }) => {
  page.overview = JSON.parse(data);
  page.nodes = new Map(page.overview.nodes.map((node) => [node.id, node]));
  navigate();
};

addEventListener('hashchange', () => {
  navigate();
  byId('view').querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: 'nearest', inline: 'nearest' });
});
byId('filter').addEventListener('input', draw);
setInterval(() => page.view === 'timeline' && page.overview?.timeline.some((span) => !span.end) && draw(), 1000);

addEventListener('click', ({ target }) => {
  const button = target.closest('button');
  const { id, only, zoom } = button?.dataset ?? {};
  if (id || button?.id === 'close') select(id);
  if (only) page.state = page.state === only ? '' : only;
  if (zoom) page.zoom = Math.min(1.25, Math.max(0.2, page.zoom * zoom));
  if (only || zoom) draw();
});

addEventListener('keydown', (event) => {
  const typing = event.target === byId('filter');
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === '/' && !typing) {
    byId('filter').focus();
  } else if (event.key === 'Escape' && page.selected) {
    byId('view').querySelector('[aria-pressed="true"]')?.focus();
    select('');
  } else if (byId('detail').contains(event.target) || (typing && event.key !== 'ArrowDown') || !moveFocus(byId('view'), event.key)) {
    return;
  }
  event.preventDefault();
});
