import { element, showDevice, showStatus } from "./dom.js";
import { Runner, Stop, fromBase64 } from "./runner.js";

// Runs the job in this page and shows what it should read beside what it did.

/** A race may not show on the first run. */
const RUNS = 10;
const MAX_ROWS = 64;
const STOPS = {
  Rejected: "FAIL: the browser refused the shader.",
  DeviceLost: "FAIL: the device was lost.",
  Unsupported: "Not run: this device lacks something that the test needs.",
  Malformed: "Not run: the test does not suit WebGPU.",
};

/** @type {{ title: string, job: import("./runner.js").Job, expected: string[] }} */
const data = JSON.parse(element("data").textContent ?? "");
const expectedReads = data.expected.map(fromBase64);

/** @param {Uint8Array | undefined} bytes @param {number} word */
function hex(bytes, word) {
  const digits = Array.from(bytes?.subarray(4 * word, 4 * word + 4) ?? [], (byte) =>
    byte.toString(16).padStart(2, "0"),
  );
  return digits.length > 0 ? `0x${digits.reverse().join("")}` : "–";
}

/** The first wrong words, and the first words of all. @param {Uint8Array[]} reads */
function compare(reads) {
  /** @type {{ wrong: number, total: number, wrongRows: string[][], rows: string[][] }} */
  const result = { wrong: 0, total: 0, wrongRows: [], rows: [] };
  for (const [read, expected] of expectedReads.entries()) {
    for (let word = 0; 4 * word < expected.length; word++) {
      const row = () => [String(read), String(word), hex(expected, word), hex(reads[read], word)];
      const differs = expected
        .subarray(4 * word, 4 * word + 4)
        .some((byte, at) => byte !== reads[read]?.[4 * word + at]);
      if (result.total++ < MAX_ROWS) result.rows.push(row());
      if (differs && result.wrong++ < MAX_ROWS) result.wrongRows.push(row());
    }
  }
  return result;
}

/** @param {ReturnType<typeof compare>} result */
function showResult({ wrong, total, wrongRows, rows }) {
  const onlyWrong = wrong > 0 && total > MAX_ROWS;
  const body = /** @type {HTMLTableSectionElement} */ (element("rows"));
  body.replaceChildren();
  for (const texts of onlyWrong ? wrongRows : rows) {
    const row = body.insertRow();
    for (const text of texts) row.insertCell().textContent = text;
    if (texts[2] !== texts[3]) {
      row.className = "bad";
      row.cells[3].prepend("≠ ");
    }
  }
  const listed = onlyWrong ? `${wrongRows.length} of the ${wrong} wrong words` : `${rows.length} of ${total} words`;
  element("more").textContent = total > MAX_ROWS ? `Showing ${listed}.` : "";
  element("results").hidden = total === 0;
  if (wrong > 0) showStatus(`FAIL: ${wrong} of ${total} words ${wrong === 1 ? "is" : "are"} wrong.`, "bad");
  else showStatus("PASS: every word is as expected.", "good");
}

async function test() {
  const again = /** @type {HTMLButtonElement} */ (element("again"));
  again.disabled = true;
  element("results").hidden = true;
  showStatus("Running…");
  try {
    const runner = await Runner.open();
    showDevice(await runner.describe());
    const results = [];
    for (let run = 0; run < RUNS; run++) results.push(compare((await runner.run(data.job)).reads));
    runner.device.destroy();
    const failures = results.filter(({ wrong }) => wrong > 0);
    element("runs").textContent = `${failures.length} of ${RUNS}`;
    showResult(failures[0] ?? results[0]);
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    showStatus(error instanceof Stop ? `${STOPS[error.kind]}\n${message}` : `Not run. ${message}`, "bad");
  }
  again.disabled = false;
}

document.title = element("title").textContent = data.title;
element("shader").textContent = data.job.pipelines.map(({ shader }) => shader.Wgsl).join("\n");
element("again").onclick = test;
void test();
