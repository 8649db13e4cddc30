// The Graph view. keelson ui has placed the boxes and routed the lines.

import { el, svg, empty, selector } from './dom.js';
import { inTrouble, nodeItem, ownCause } from './filter.js';
import { qualified, words } from './text.js';

function path([first, ...rest]) {
  let [x, y] = first;
  return rest.reduce((text, [toX, toY]) => {
    const middle = (x + toX) / 2;
    const curve = `C${middle},${y} ${middle},${toY} ${toX},${toY}`;
    [x, y] = [toX, toY];
    return `${text} ${curve}`;
  }, `M${x},${y}`);
}

function box(node, page, style) {
  const matches = page.matches(nodeItem(node));
  const attributes = {
    class: node.addon ? 'box' : 'box plain',
    style,
    title: `${node.kind} ${qualified(node)}: ${node.message || node.state}`,
    'data-state': node.state,
    'data-match': matches && node.state,
    'data-faded': !matches,
    'aria-pressed': String(node.id === page.selected),
  };
  const cause = inTrouble(node.state) && ownCause(node) !== node.state && words(ownCause(node));
  const note = cause || (node.drifted ? el('span', { class: 'drifted' }, 'drifted') : node.kind);
  const namespace = page.qualifier(node);
  return selector(node.id, attributes,
    el('strong', {}, node.name), namespace && el('span', { class: 'namespace' }, namespace), el('small', {}, `${node.state} · `, note));
}

function line(edge, page) {
  const near = edge.from === page.selected || edge.to === page.selected;
  const blocking = page.nodes.get(edge.from)?.state === 'Waiting' && page.nodes.get(edge.to)?.state !== 'Ready';
  const classes = [edge.member && 'member', near && 'near', blocking && 'blocking'].filter(Boolean).join(' ');
  return svg('path', { d: path(edge.points), class: classes, 'marker-end': 'url(#arrow)' },
    svg('title', {}, `${edge.from} comes after ${edge.to}: ${edge.reason}`));
}

const arrow = () => svg('marker', { id: 'arrow', viewBox: '0 0 8 8', refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: 'userSpaceOnUse', orient: 'auto' },
  svg('polygon', { points: '0,0 8,4 0,8' }));

function draw(page) {
  const { width, height, boxes, lines } = page.overview.drawing;
  const placed = page.overview.nodes.filter((node) => Object.hasOwn(boxes, node.id));
  const loose = page.overview.nodes.filter((node) => !Object.hasOwn(boxes, node.id) && page.matches(nodeItem(node)));
  if (!placed.length && !loose.length) return empty('Nothing matches.');
  return [
    placed.length && [
      el('h2', {}, 'In order, from left to right'),
      el('div', { class: 'drawing', 'data-filtered': page.filtered, style: { width: `${width}px`, height: `${height}px`, zoom: page.zoom } },
        svg('svg', { width, height, 'aria-hidden': true }, arrow(), lines.map((edge) => line(edge, page))),
        placed.map((node) => box(node, page, { left: `${boxes[node.id][0]}px`, top: `${boxes[node.id][1]}px` }))),
      el('div', { class: 'zoom' },
        el('button', { type: 'button', 'data-zoom': 0.8, 'data-key': 'out', 'aria-label': 'Zoom out' }, '−'),
        el('button', { type: 'button', 'data-zoom': 1.25, 'data-key': 'in', 'aria-label': 'Zoom in' }, '+')),
    ],
    loose.length && [el('h2', {}, 'Not ordered'), el('div', { class: 'loose' }, loose.map((node) => box(node, page, {})))],
  ];
}

export const graph = { draw, items: (page) => page.overview.nodes.filter((node) => node.addon).map(nodeItem) };
