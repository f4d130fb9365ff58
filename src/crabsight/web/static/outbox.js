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
let changes = (await done(store().getAll())).target.result;
let [clock, unstored] = [0, 0];
const busyJobs = new Set();

// Those that the server's answers may not show yet.
export const unshown = (test) =>
  (changes = changes.filter((change) => !(change.sent && isShown(change.sent)))).filter(test);

export const unsent = (test = () => true) => changes.filter((change) => !change.sent && test(change));

export const newKey = () => `${(clock = Math.max(clock + 1, Date.now()))}-${randomHex(4)}`;

// `job` is a path, such as surveys/ID. With `replaces`, earlier changes to this path need not be sent any more.
export function send(job, method, path, body, { replaces = false, ...more } = {}) {
  if (replaces) for (const old of unsent((change) => change.path === path && !change.isInFlight)) withdraw(old);
  const change = { key: newKey(), job, method, path, body, ...more };
  changes.push(change);
  unstored++;
  done(store().put(change)).then(
    () => unstored--,
    () => (change.isUnstored = true), // too large for the browser, so it lasts only as long as this tab
  );
  flush(job);
  update();
}

export function withdraw(change) {
  changes = changes.filter((own) => own !== change);
  forget(change);
  update();
}

function forget(change) {
  store().delete(change.key);
  if (change.isUnstored) unstored--;
}

async function flush(job) {
  if (busyJobs.has(job)) return;
  busyJobs.add(job);
  for (let change; (change = changes.find((own) => own.job === job && !own.sent));) {
    change.isInFlight = true;
    try {
      await (change.name ? upload(change) : request(change.path, change.method, change.body));
      change.sent = changed();
      forget(change);
    } catch (error) {
      if (error instanceof Unreachable) await new Promise((resume) => setTimeout(resume, RETRY_MS));
      else refused(change, error);
    }
    change.isInFlight = false;
    update();
  }
  busyJobs.delete(job);
}

function refused(change, error) {
  if (!(change.method === "DELETE" && error.status === 404)) complain(error.message);
  changed();
  withdraw(change);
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

addEventListener("beforeunload", (event) => unstored > 0 && event.preventDefault());
for (const change of changes) flush(change.job);
