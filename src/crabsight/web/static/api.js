// Reading from the server. A view asks for what it shows, and is drawn again when that arrives or changes.
import { tr } from "./i18n.js";
import { state, update } from "./state.js";

const [RETRY_MS, LEAST_GAP_MS, PATIENCE_MS] = [1000, 200, 30_000];
const cache = new Map(); // by path: { data, error, version, ... }
let [wanted, version] = [new Set(), 0];

export class Unreachable extends Error {}

// A browser's own errors are in no language that can be relied on.
export const wordsFor = (error) =>
  error.constructor === Error || error instanceof Unreachable
    ? error.message
    : tr("crabsight has met a fault of its own ({kind}). Try again.", { kind: error.name });

export const query = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value != null)).toString();

// A refusal is thrown as an Error whose message is in the page's language.
export async function request(path, method = "GET", body = undefined, patience = 0) {
  const isJson = body?.constructor === Object || Array.isArray(body);
  const response = await fetch(`api/${path}`, {
    method,
    headers: { "Accept-Language": state.language, ...(isJson && { "Content-Type": "application/json" }) },
    body: isJson ? JSON.stringify(body) : body,
    signal: patience ? AbortSignal.timeout(patience) : undefined,
  }).catch(() => null);
  const content = await response?.blob().catch(() => null);
  const isShutOut = response?.status === 401; // a phone whose link has ended keeps its changes too
  if (state.offline !== (!content || isShutOut)) update({ offline: !state.offline });
  if (!content || isShutOut) throw new Unreachable(tr("crabsight does not answer. Check that it is still running."));
  const text = content.type.includes("json") ? await content.text() : null;
  if (response.ok) return { text, content, headers: response.headers };
  const message = (text && JSON.parse(text).detail) || tr("That no longer exists. Reload the page.");
  throw Object.assign(new Error(message), { status: response.status });
}

export const ask = async (...parts) => JSON.parse((await request(...parts)).text || null);

export function pictureOf({ content, headers }) {
  const [width, height] = ["Photo-Width", "Photo-Height"].map((name) => Number(headers.get(name)));
  return { url: URL.createObjectURL(content), width, height };
}

// { data, error }, neither of which is there at first. It is read again after each change, and `every` so many ms.
export function remote(path, every = Infinity, patience = PATIENCE_MS) {
  if (!cache.has(path)) cache.set(path, { version: -1, asked: -Infinity });
  wanted.add(path);
  return Object.assign(cache.get(path), { every, patience });
}

// Draws the page, and notes what it asks for on the way.
export function tracking(draw) {
  wanted = new Set();
  draw();
  for (const [path, entry] of cache) {
    if (wanted.has(path) || (entry.version === version && !entry.data?.url && entry.every === Infinity)) continue;
    if (entry.data?.url) URL.revokeObjectURL(entry.data.url);
    cache.delete(path);
  }
  refresh();
}

// The server has changed. Returns a number that `isShown` takes.
export const changed = () => ++version;

export const isShown = (change) =>
  [...wanted].map((path) => cache.get(path)).every((entry) => entry.version >= change || entry.data?.url);

function refresh() {
  for (const path of wanted) {
    const entry = cache.get(path);
    const age = performance.now() - entry.asked;
    const isStale = entry.version < version && !entry.data?.url && age > (state.offline ? RETRY_MS : LEAST_GAP_MS);
    if (!entry.isLoading && (isStale || age > entry.every)) load(path, entry);
  }
}

async function load(path, entry) {
  const [asOf, before] = [version, { ...entry }];
  Object.assign(entry, { isLoading: true, asked: performance.now() });
  try {
    const answer = await request(path, "GET", undefined, entry.patience);
    if (answer.text !== entry.text) entry.data = answer.text ? JSON.parse(answer.text) : pictureOf(answer);
    Object.assign(entry, { text: answer.text, error: null, version: asOf });
  } catch (error) {
    Object.assign(entry, { error }, !(error instanceof Unreachable) && { version: asOf, data: null, text: undefined });
  }
  entry.isLoading = false;
  if (["data", "error", "version"].some((name) => entry[name] !== before[name])) update();
}

setInterval(refresh, 100);
