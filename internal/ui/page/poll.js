// Keeps the page's data current. Every request is answered at once, so any number of tabs can share the
// browser's six connections.

const interval = 500;
const patience = 5000;

// read returns null for what does not exist.
async function read(path, query = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(patience) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function update(page) {
  const { selected, view } = page;
  const [{ contact, version, overview }, detail, certificates] = await Promise.all([
    read('overview', { have: page.version }),
    selected && read('detail', { id: selected }),
    view === 'certificates' ? read('certificates') : page.certificates,
  ]);
  Object.assign(page, { contact, version, certificates, detail: detail ?? { id: selected, gone: true } });
  if (overview) page.show(overview);
}

// poll calls draw after each attempt. It returns a function that asks for the next one at once.
export function poll(page, draw) {
  let timer;
  let running = false;
  let again = false;
  async function attempt() {
    again = running;
    if (running) return;
    clearTimeout(timer);
    running = true;
    page.offline = await update(page).then(() => false, () => true);
    running = false;
    const pending = page.detail?.history?.pending && !page.offline;
    timer = setTimeout(attempt, again ? 0 : interval / (pending ? 2 : 1));
    draw();
  }
  // A browser slows the timers of a hidden tab.
  document.addEventListener('visibilitychange', attempt);
  attempt();
  return attempt;
}
