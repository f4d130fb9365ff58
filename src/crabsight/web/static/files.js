// Choosing files, and showing which have arrived.
import { query, remote } from "./api.js";
import { tr } from "./i18n.js";
import { realise } from "./jobs.js";
import { newKey, send, unsent, unshown, withdraw } from "./outbox.js";
import { complain } from "./state.js";
import { h } from "./vdom.js";
import { button, hint, note, row } from "./widgets.js";

const SYSTEM_FILE = /(^|\/)(\.|__MACOSX\/|Thumbs\.db$|desktop\.ini$)/;
const MOST_LISTED = 200;

export function picker(text, take, attributes) {
  function onchange({ target }) {
    take([...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
    target.value = "";
  }
  return h("label", { class: "button" }, text, h("input", { type: "file", onchange, ...attributes }));
}

export const photoPickers = (take, accept = "image/*,video/*,.heic,.heif") => [
  picker(tr("Choose photos"), take, { accept, multiple: true }),
  picker(tr("Take a photo"), take, { accept: "image/*", capture: "environment" }),
];

// `take` gets [relative name, File] pairs.
export const dropZone = (text, take, ...buttons) =>
  h("div", { class: "drop", ondrop: (event) => takeDropped(event, take) }, h("p", {}, text), row(buttons));

export async function takeDropped({ dataTransfer }, take) {
  const items = [...dataTransfer.items].filter((item) => item.kind === "file");
  const dropped = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = await Promise.all(dropped.map(([entry, file]) => (entry ? filesUnder(entry) : [[file.name, file]])));
  if (files.length) take(files.flat());
}

async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length;) {
    for (const child of batch) found.push(...(await filesUnder(child)));
  }
  return found;
}

export const withoutSystemFiles = (files) => files.filter(([name]) => !SYSTEM_FILE.test(name));

export function onlyMedia(files) {
  const suffixes = remote("about").data?.suffixes ?? [""];
  const isMedia = ([name]) => suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));
  const others = withoutSystemFiles(files).filter((file) => !isMedia(file));
  const values = { count: others.length, name: others[0]?.[0] };
  if (others.length)
    complain(tr("{count} of the files, such as {name}, are no photos or videos, and are left out.", values));
  return withoutSystemFiles(files).filter(isMedia);
}

// Returns whether there were any. A file that is chosen again takes the place of its namesake that never arrived.
export function addFiles(job, files, folder = "") {
  if (!files.length) return false;
  const lost = lostFiles(job);
  realise(job);
  const keyed = files.map(([name, file]) => {
    const at = lost.findIndex(([, own]) => own === folder + name);
    return [at < 0 ? newKey() : lost.splice(at, 1)[0][0], folder + name, file];
  });
  send(job.path, "POST", `${job.path}/files`, Object.fromEntries(keyed.map(([key, name]) => [key, name])));
  for (const [uploadKey, name, file] of keyed) send(job.path, "PUT", `${job.path}/files`, file, { name, uploadKey });
  return true;
}

export const arriving = (job) => unsent((change) => change.job === job.path && change.name);

export function fileNames(job) {
  const names = storedFiles(job).names;
  const justSent = unshown((change) => change.job === job.path && change.name && change.sent);
  return [...new Set([...names, ...justSent.map((change) => change.name)])];
}

const storedFiles = (job) => (!job.isDraft && remote(`${job.path}/files`, 5000).data) || { names: [], missing: {} };

// [key, name] of those that the server waits for, and this browser no longer has.
export function lostFiles(job) {
  const coming = new Set(unshown((change) => change.job === job.path).map((change) => change.uploadKey));
  return Object.entries(storedFiles(job).missing).filter(([key]) => !coming.has(key));
}

export function lostNote(job) {
  const lost = lostFiles(job);
  const values = { count: lost.length, name: lost[0]?.[1].split("/").at(-1) };
  return (
    lost.length > 0 && [
      note(tr("Files that have not arrived: {count}, such as {name}. Choose them again.", values)),
      row(button(tr("Go on without them"), () => send(job.path, "DELETE", `${job.path}/files`))),
    ]
  );
}

export function fileList(job, folder = "", onRemoved = () => {}) {
  const stored = fileNames(job).filter((name) => name.startsWith(folder));
  const coming = arriving(job).filter((change) => change.name.startsWith(folder));
  if (!stored.length && !coming.length) return null;

  function remove(name, change) {
    if (!change && job.kind === "labellings" && !confirm(tr("Remove {name} with its labels?", { name }))) return;
    if (change) withdraw(change);
    send(job.path, "DELETE", `${job.path}/files?${query(change ? { key: change.uploadKey } : { name })}`);
    onRemoved();
  }

  const item = (name, change) =>
    h(
      "li",
      { key: change?.key ?? name, class: change && "unsaved" },
      h("span", {}, name.slice(folder.length)),
      change && h("i", {}, tr("not saved yet")),
      button("×", () => remove(name, change), { class: "plain", "aria-label": tr("Remove {name}", { name }) }),
    );
  const items = [...coming.map((change) => [change.name, change]), ...stored.map((name) => [name])];
  const [{ offset = 0, body = {} } = {}] = coming;
  const counts = { count: stored.length, coming: coming.length };
  return [
    coming.length > 0 && h("progress", { max: items.length, value: stored.length + (offset / body.size || 0) }),
    h(
      "details",
      { class: "files" },
      h(
        "summary",
        {},
        coming.length ? tr("Files saved: {count}, and {coming} to go", counts) : tr("Files saved: {count}", counts),
      ),
      h("ul", {}, ...items.slice(0, MOST_LISTED).map((pair) => item(...pair))),
      items.length > MOST_LISTED &&
        hint(tr("The first {shown} of {count}.", { shown: MOST_LISTED, count: items.length })),
    ),
  ];
}
