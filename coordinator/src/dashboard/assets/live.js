import { morph } from "./morph.js";

const PERIOD_MS = 3000;
const TIMEOUT_MS = 15000;

/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const CLOCKS = {
  second: { timeStyle: "medium" },
  minute: { weekday: "short", hour: "numeric", minute: "2-digit" },
  day: { month: "short", day: "numeric" },
};

const toggle = /** @type {HTMLButtonElement} */ (document.getElementById("live"));
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
const sending = new Set();
let paused = false;
/** Counts refreshes, so that a late answer does not replace a newer one. */
let turns = 0;

/** The server knows only UTC. @param {Document} page */
function localise(page) {
  for (const time of page.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString();
    const clock = CLOCKS[time.dataset.clock ?? ""];
    if (clock) time.textContent = date.toLocaleString(undefined, clock);
  }
}

/** @param {string} problem */
function show(problem) {
  toggle.textContent = toggle.dataset.state = problem ? "Offline" : paused ? "Paused" : "Live";
  if (offline.textContent !== problem) offline.textContent = problem;
}

/** @param {Document} page */
function apply(page) {
  const [shown, fresh] = [document, page].map((from) => from.querySelector("main"));
  if (!shown || !fresh) return;
  const focused = document.activeElement;
  localise(page);
  morph(shown, fresh);
  document.title = page.title;
  // A row that moves loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/** @param {Response} response */
async function read(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const problem = page.getElementById("problem")?.textContent ?? `The coordinator answers ${response.status}.`;
  return { page, problem };
}

async function refresh() {
  const turn = ++turns;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const { page, problem } = await read(response);
    if (turn !== turns) return;
    if (response.ok) apply(page);
    if (response.status === 401) show("You are signed out, so this page no longer updates. Reload it to sign in.");
    else show(response.ok ? "" : problem);
  } catch {
    show("The coordinator does not answer. This page shows what it last knew.");
  }
}

/**
 * Sends an action, and keeps what was typed if it is refused.
 * @param {HTMLFormElement} form
 * @param {HTMLOutputElement} output
 */
async function send(form, output) {
  /** @param {"good" | "bad"} className @param {string} textContent */
  const tell = (className, textContent) => Object.assign(output, { className, textContent });
  const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  try {
    const response = await fetch(form.action, { method: "POST", body });
    if (!response.ok) return void tell("bad", (await read(response)).problem);
    form.removeAttribute("data-touched");
    await refresh();
    form.reset();
    tell("good", form.dataset.done ?? "");
  } catch {
    tell("bad", "The coordinator does not answer. Try again.");
  }
}

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element ? target.closest("form") : null;
  form?.setAttribute("data-touched", "");
  form?.querySelector("output")?.replaceChildren();
});

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const output = form.querySelector("output");
  if (!output) return;
  event.preventDefault();
  if (sending.has(form)) return;
  sending.add(form);
  void send(form, output).finally(() => sending.delete(form));
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select");
  if (event.key === "/" && search && !typing) {
    event.preventDefault();
    search.focus();
  }
});

toggle.addEventListener("click", () => {
  paused = !paused;
  show("");
});

localise(document);
toggle.hidden = false;
for (;;) {
  await new Promise((wake) => setTimeout(wake, PERIOD_MS));
  if (!paused && !document.hidden) await refresh();
}
