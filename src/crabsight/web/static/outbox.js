// Every change waits here, stored in the browser, until the server has it. Each job's changes go in order.
// Views lay what is waiting over what the server has told them, and mark it as not saved.
import { changed, isShown, query, request, Unreachable } from "./api.js";
import { tr } from "./i18n.js";
import { complain, randomHex, update } from "./state.js";

const [PIECE_BYTES, RETRY_MS] = [4e6, 1000];
const done = (task) => new Promise((resolve, reject) => Object.assign(task, { onsuccess: resolve, onerror: reject }));

const opening = indexedDB.open("crabsight");
opening.onupgradeneeded = () => opening.result.createObjectStore("outbox", { keyPath: "key" });
await done(opening);
const store = () => opening.result.transaction("outbox", "readwrite").objectStore("outbox");

// Each is { key, job, method, path, body }, with a `name` if its body is a file, and once it is `sent`, a number.
let [changes, clock] = [[], 0];
const busyJobs = new Set();

// Those that the server's answers may not show yet.
export const unshown = (test) => changes.filter(test);

// Only once the page is drawn is it known which answers those are.
export function dropShown() {
  const kept = changes.filter((change) => !(change.sent && isShown(change.sent)));
  if (kept.length < changes.length) update();
  changes = kept;
}

export const unsent = (test = () => true) => changes.filter((change) => !change.sent && test(change));

export const newKey = () => `${(clock = Math.max(clock + 1, Date.now()))}-${randomHex(4)}`;

// `job` is a path, such as surveys/ID. With `replaces`, earlier changes to this path need not be sent any more.
export function send(job, method, path, body, { replaces = false, ...more } = {}) {
  if (replaces) for (const old of unsent((change) => change.path === path && !change.isInFlight)) withdraw(old);
  const change = { key: newKey(), job, method, path, body, ...more };
  changes.push(change);
  // One that is too large for the browser is never stored, and lasts only as long as this tab.
  store().put({ ...change, isStored: true }).transaction.oncomplete = () => (change.isStored = true);
  flush(job);
  update();
}

export function withdraw(change) {
  changes = changes.filter((own) => own !== change);
  store().delete(change.key);
  update();
}

async function flush(job) {
  if (busyJobs.has(job)) return;
  busyJobs.add(job);
  for (let change; (change = changes.find((own) => own.job === job && !own.sent));) {
    change.isInFlight = true;
    // Tabs take turns, where the browser has locks.
    const pause = await (navigator.locks?.request(job, () => attempt(change)) ?? attempt(change));
    change.isInFlight = false;
    update();
    if (pause) await new Promise((resume) => setTimeout(resume, pause));
  }
  busyJobs.delete(job);
}

// Returns how long to wait before trying again, if it should be.
async function attempt(change) {
  try {
    const isSentByAnother = change.isStored && !(await done(store().count(change.key))).target.result;
    if (!isSentByAnother) await (change.name ? upload(change) : request(change.path, change.method, change.body));
    change.sent = changed();
    store().delete(change.key);
  } catch (error) {
    if (error instanceof Unreachable) return RETRY_MS;
    const isGone = change.method === "DELETE" && error.status === 404;
    if (!isGone && error.message !== change.refusal) complain((change.refusal = error.message));
    if (error.status === 429 || error.status >= 500) return 5 * RETRY_MS; // such as a full disk
    changed();
    withdraw(change);
  }
}

async function upload(change) {
  const { path, body, name, uploadKey } = change;
  // A piece from the very end only asks how much has arrived, as after a reload.
  change.offset ??= body.size > PIECE_BYTES ? body.size : 0;
  do {
    const piece = await body
      .slice(change.offset, change.offset + PIECE_BYTES)
      .arrayBuffer()
      .catch(() => {
        throw new Error(tr("{name} has been moved or changed. Choose it again.", { name }));
      });
    const where = query({ name, key: uploadKey, start: change.offset, size: body.size });
    change.offset = Number((await request(`${path}?${where}`, "PUT", piece)).headers.get("Upload-Offset"));
    update();
  } while (change.offset < body.size && changes.includes(change));
}

// What this tab left before a reload, or another tab has left since.
async function takeUpStored() {
  const known = new Set(changes.map(({ key }) => key));
  const stored = (await done(store().getAll())).target.result;
  for (const { key } of changes) known.add(key);
  changes = [...changes, ...stored.filter(({ key }) => !known.has(key))].sort((first, second) =>
    first.key < second.key ? -1 : 1,
  );
  for (const change of unsent()) flush(change.job);
  update();
}

addEventListener("beforeunload", (event) => unsent((change) => !change.isStored).length && event.preventDefault());
addEventListener("focus", takeUpStored);
await takeUpStored();
