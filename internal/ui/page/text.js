// How times and names are written.

import { el } from './dom.js';

export function duration(milliseconds) {
  const seconds = Math.abs(milliseconds) / 1000;
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  if (seconds < 1000 * 86400) return `${Math.round(seconds / 86400)} days`;
  return `${Math.round(seconds / 86400 / 365.25)} years`;
}

const clock = new Intl.DateTimeFormat([], { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });

export const moment = (time) => el('time', { datetime: time }, clock.format(new Date(time)));

// age is the time that has passed, in whole seconds at the finest.
export const age = (time, now = Date.now()) => duration(Math.max(0, Math.floor((now - Date.parse(time)) / 1000) * 1000));

export const qualified = (ref) => (ref.namespace ? `${ref.namespace}/${ref.name}` : ref.name);

// words turns "ImagePull" into "image pull", and "MissingCRD" into "missing CRD".
export const words = (name) => name.replace(/([a-z])([A-Z])|([A-Z])([A-Z][a-z])/g, '$1$3 $2$4').replace(/\b[A-Z](?=[a-z])/g, (first) => first.toLowerCase());
