// Keeps the page current: fetches it again after each change, and swaps in the parts that differ.

const SHORTEST_PAUSE_MS = 1000;
/** A large fleet is slow to fetch, and so is fetched less often. */
const PAUSE_PER_FETCH_TIME = 4;

const live = /** @type {HTMLInputElement} */ (document.getElementById("live"));
const failure = /** @type {HTMLElement} */ (document.getElementById("failure"));

/** @type {EventSource | undefined} */
let changes;
let isStale = false;
let isFetching = false;

/**
 * @param {string} cause Empty if all is well.
 * @returns {void}
 */
function showFailure(cause) {
  const text = cause && `This may be out of date: ${cause}`;
  // A screen reader reads an alert out each time that it is set.
  if (failure.textContent !== text) failure.textContent = text;
}

/**
 * @param {Element} part
 * @param {Element} fresh
 * @returns {void}
 */
function swap(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement?.id : undefined;
  const scrolled = part.querySelector(".scroll")?.scrollLeft ?? 0;
  part.replaceChildren(...fresh.childNodes);
  part.querySelector(".scroll")?.scrollTo({ left: scrolled });
  if (focused === undefined) return;
  const successor = document.getElementById(focused) ?? /** @type {HTMLElement} */ (part);
  if (successor === part) successor.tabIndex = -1;
  successor.focus({ preventScroll: true });
}

/** @returns {Promise<void>} */
async function fetchPage() {
  const reply = await fetch(location.href);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const cause = page.getElementById("failure")?.textContent ?? reply.statusText;
  showFailure(cause);
  isStale ||= cause !== "";
  if (cause) return;
  for (const part of document.querySelectorAll("[data-part]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== part.innerHTML) swap(part, fresh);
  }
}

/** @returns {Promise<void>} */
async function refresh() {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  while (isStale && changes) {
    isStale = false;
    const began = performance.now();
    await fetchPage().catch(() => showFailure("`keyfleet ui` does not answer"));
    const pause = Math.max(SHORTEST_PAUSE_MS, (performance.now() - began) * PAUSE_PER_FETCH_TIME);
    await new Promise((resume) => setTimeout(resume, pause));
  }
  isFetching = false;
}

/**
 * A browser allows few connections to one address, so a hidden tab gives its own up.
 * @returns {void}
 */
function follow() {
  changes?.close();
  changes = live.checked && !document.hidden ? new EventSource("/changes") : undefined;
  changes?.addEventListener("message", refresh);
  changes?.addEventListener("error", refresh);
}

live.addEventListener("change", follow);
document.addEventListener("visibilitychange", follow);
follow();
