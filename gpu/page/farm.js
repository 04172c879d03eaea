import { element, showDevice, showStatus } from "./dom.js";
import { Runner, Stop } from "./runner.js";

// Lends this browser's GPU to an agent. src/browser/tab.rs has the other side of the messages.

const RATE_SECONDS = 5;

/** Ends the current stay; null while stopped. @type {AbortController | null} */
let stay = null;
let jobsRun = 0;
/** `jobsRun` at each of the last few seconds. */
const counts = [0];

/** @param {Uint8Array} bytes */
function toBase64(bytes) {
  let letters = "";
  for (let at = 0; at < bytes.length; at += 8192) letters += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(letters);
}

/** @param {unknown} error */
const reason = (error) => (error instanceof Error ? error.message : String(error));

/** @returns {Promise<WebSocket | null>} */
function connect() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}${location.pathname}/socket`);
  return new Promise((resolve) => {
    socket.onopen = () => resolve(socket);
    socket.onclose = () => resolve(null);
  });
}

/**
 * Runs jobs until the connection ends. Each connection has a device of its own, so the agent gets
 * rid of a hung one by closing.
 * @param {WebSocket} socket @param {AbortSignal} stopped
 */
async function serve(socket, stopped) {
  /** @param {unknown} message */
  const say = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  const closed = new Promise((resolve) => (socket.onclose = resolve));
  /** @type {Runner} */
  let runner;
  try {
    runner = await Runner.open();
  } catch (error) {
    say({ NoDevice: reason(error) });
    socket.close();
    throw error;
  }
  const device = await runner.describe();
  showDevice(device);

  socket.onmessage = async ({ data }) => {
    /** @type {{ job: import("./runner.js").Job, fresh: boolean }} */
    const { job, fresh } = JSON.parse(data);
    try {
      if (runner.isLost) runner = await Runner.open();
    } catch {
      return socket.close();
    }
    try {
      if (fresh) runner.forgetPipelines();
      const { reads, nanoseconds } = await runner.run(job, () => say("Compiled"));
      say({ Done: { reads: reads.map(toBase64), nanoseconds } });
    } catch (error) {
      say({ [error instanceof Stop ? error.kind : "Failed"]: reason(error) });
    }
    jobsRun++;
  };
  const leave = () => {
    say("Leaving");
    socket.close();
  };
  if (stopped.aborted) {
    socket.close();
  } else {
    say({ Device: device });
    showStatus("Connected", "good");
    stopped.addEventListener("abort", leave);
  }
  await closed;
  stopped.removeEventListener("abort", leave);
  runner.device.destroy();
}

/** A phone whose screen turns off freezes the page. */
function keepAwake() {
  return navigator.wakeLock?.request().catch(() => null);
}

async function start() {
  const { signal } = (stay = new AbortController());
  element("toggle").textContent = "Stop";
  showStatus("Connecting…");
  for (let pause = 100; !signal.aborted; pause = Math.min(2 * pause, 3000)) {
    const socket = await connect();
    if (socket) {
      const awake = keepAwake();
      const failure = await serve(socket, signal).then(() => null, reason);
      void awake?.then((lock) => lock?.release());
      // A browser that has just lost its GPU process needs a moment, so a failure is tried again too.
      if (!signal.aborted) showStatus(failure ?? "Reconnecting…", failure ? "bad" : "");
      if (!failure) pause = 100;
    } else if (!signal.aborted) {
      showStatus("The agent cannot be reached. Trying again; if it was restarted, open its new link.", "bad");
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

function stop() {
  stay?.abort();
  stay = null;
  element("toggle").textContent = "Start";
  showStatus("Stopped");
}

setInterval(() => {
  counts.push(jobsRun);
  if (counts.length > RATE_SECONDS + 1) counts.shift();
  element("rate").textContent = `${((jobsRun - counts[0]) / (counts.length - 1)).toFixed(1)} jobs a second`;
  element("jobs").textContent = jobsRun.toLocaleString();
}, 1000);
element("toggle").onclick = () => (stay ? stop() : start());
void start();
