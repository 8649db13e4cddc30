// Moving between add-ons with the arrow keys.

const directions = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function centre(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}

// moveFocus goes to the nearest add-on in an arrow key's direction, and reports whether the key was one.
export function moveFocus(region, key) {
  const direction = directions[key];
  if (!direction) return false;
  const candidates = [...region.querySelectorAll('[data-id]:not([data-faded])')];
  if (!region.contains(document.activeElement)) {
    candidates[0]?.focus();
    return true;
  }
  const [x, y] = centre(document.activeElement);
  const distance = (element) => {
    const [toX, toY] = centre(element);
    const along = (toX - x) * direction[0] + (toY - y) * direction[1];
    const across = Math.abs((toX - x) * direction[1] + (toY - y) * direction[0]);
    return along > 1 ? along + 3 * across : Infinity;
  };
  const nearest = candidates.map((element) => [distance(element), element]).sort(([a], [b]) => a - b)[0];
  if (nearest?.[0] < Infinity) nearest[1].focus();
  return true;
}
