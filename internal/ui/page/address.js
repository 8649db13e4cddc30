// The view, the selection, the filter and the chip are kept in the address, so that a link or a reload restores them.

export const current = (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? '';

// linkTo is the present address with some of its parts changed. An empty one is left out.
export function linkTo(changes) {
  const parts = { ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...changes };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
}

// go makes a step that the back button undoes, and amend does not.
export const go = (changes) => history.pushState(null, '', linkTo(changes));
export const amend = (changes) => history.replaceState(null, '', linkTo(changes));
