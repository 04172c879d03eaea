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
let paused = false;

/** The server knows only UTC. @param {Document} page */
function localise(page) {
  for (const time of page.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString();
    const clock = CLOCKS[time.dataset.clock ?? ""];
    if (clock) time.textContent = date.toLocaleString(undefined, clock);
  }
}

/** @param {"Live" | "Paused" | "Offline"} state @param {string} [problem] */
function show(state, problem = "") {
  toggle.textContent = toggle.dataset.state = state;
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

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (paused) return;
    if (response.ok) {
      apply(page);
      show("Live");
    } else if (response.status === 401) {
      show("Offline", "You are signed out, so this page no longer updates. Reload it to sign in.");
    } else {
      show("Offline", page.getElementById("problem")?.textContent ?? `The coordinator answers ${response.status}.`);
    }
  } catch {
    show("Offline", "The coordinator does not answer. This page shows what it last knew.");
  }
}

/** Sends an action, and keeps what was typed if it is refused. @param {HTMLFormElement} form */
async function send(form) {
  const output = /** @type {HTMLOutputElement} */ (form.querySelector("output"));
  const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  output.textContent = "";
  try {
    const response = await fetch(form.action, { method: "POST", body });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    output.className = response.ok ? "good" : "bad";
    if (!response.ok) {
      output.textContent = page.getElementById("problem")?.textContent ?? `Refused (${response.status}).`;
      return;
    }
    form.removeAttribute("data-touched");
    await refreshNow(page, response.url);
    form.reset();
    output.className = "good";
    output.textContent = form.dataset.done ?? "";
  } catch {
    output.className = "bad";
    output.textContent = "The coordinator does not answer. Try again.";
  }
}

/** @param {Document} page @param {string} url */
async function refreshNow(page, url) {
  if (new URL(url).search === location.search) apply(page);
  else await refresh();
}

document.addEventListener("input", ({ target }) => {
  if (target instanceof Element) target.closest("form")?.setAttribute("data-touched", "");
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form instanceof HTMLFormElement && form.querySelector("output")) {
    event.preventDefault();
    void send(form);
  }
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
  show(paused ? "Paused" : "Live");
});

localise(document);
toggle.hidden = false;
for (;;) {
  await new Promise((wake) => setTimeout(wake, PERIOD_MS));
  if (!paused && !document.hidden) await refresh();
}
