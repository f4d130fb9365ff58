// What teachings, surveys, labellings and trainings share. A job is a draft in this browser until it has files.
import { remote } from "./api.js";
import { dateAndTime, inLanguage, tr } from "./i18n.js";
import { send, unsent, unshown, withdraw } from "./outbox.js";
import { randomHex, state, update } from "./state.js";
import { h } from "./vdom.js";
import { button, card, mainButton, note, row, table } from "./widgets.js";

export const VIEW_OF = { teachings: "teach", surveys: "survey", labellings: "label", trainings: "train" };
export const isActive = (job) => ["queued", "running"].includes(job.state);
export const titleOf = (job) => job.name || dateAndTime(job.created);

const newId = () => `${new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}-${randomHex(4)}`;
const creations = (kind) =>
  unshown((change) => change.path === kind).map(({ body }) => ({ ...body, state: "new", created: Date.now() }));

// The job as it will be once the outbox is empty, or what `remote` says while there is none.
export function jobAt(kind, id, defaults) {
  if (!id)
    return {
      kind,
      isDraft: true,
      state: "new",
      options: { ...defaults, ...state.drafts[kind] },
      ...defaults,
      ...state.drafts[kind],
    };
  const path = `${kind}/${id}`;
  const entry = remote(path);
  entry.every = entry.data && isActive(entry.data) ? 400 : 3000;
  const stored = entry.data ?? creations(kind).find((job) => job.id === id);
  if (!stored) return { isAbsent: true, error: entry.error };
  const job = Object.assign({ ...stored, kind, path }, ...unshown((own) => own.path === path).map((own) => own.body));
  const isStarting = unshown((change) => change.path === `${path}/start`).length > 0;
  return isStarting && !isActive(job) ? { ...job, state: "queued" } : job;
}

export function change(job, options) {
  if (!job.isDraft) return send(job.path, "PATCH", job.path, options);
  update({ drafts: { ...state.drafts, [job.kind]: { ...state.drafts[job.kind], ...options } } });
}

export function create(kind, options) {
  const id = newId();
  send(`${kind}/${id}`, "POST", kind, { ...options, id });
  location.hash = `${VIEW_OF[kind]}/${id}`;
  return { ...options, id, kind, path: `${kind}/${id}` };
}

// Turns a draft into a job on the server.
export function realise(job) {
  if (!job.isDraft) return;
  Object.assign(job, create(job.kind, job.options), { isDraft: false });
  update({ drafts: { ...state.drafts, [job.kind]: undefined } });
}

export const start = (job) => send(job.path, "POST", `${job.path}/start`, undefined, { replaces: true });

export function heading(job, title, newTitle) {
  function remove() {
    if (!confirm(tr("Delete “{name}”, with its files and results?", { name: titleOf(job) }))) return;
    for (const waiting of unsent((own) => own.job === job.path)) withdraw(waiting);
    send(job.path, "DELETE", job.path);
    location.hash = VIEW_OF[job.kind];
  }
  const tools = !job.isDraft && [
    h("a", { class: "button", href: `#${VIEW_OF[job.kind]}` }, newTitle),
    !isActive(job) && button(tr("Delete"), remove, { class: "plain" }),
  ];
  return h(
    "div",
    { class: "heading" },
    h("h1", {}, job.name || title, !job.isDraft && h("small", {}, dateAndTime(job.created))),
    tools,
  );
}

// How a job is getting on, or why it has stopped.
export function progressOf(job, resume = tr("Try again")) {
  const stop = () =>
    confirm(tr("Stop “{name}”?", { name: titleOf(job) })) && send(job.path, "POST", `${job.path}/cancel`);
  if (isActive(job)) {
    const minutes = Math.ceil(job.progress?.seconds_left / 60);
    const words = job.state === "queued" ? tr("Waiting its turn…") : tr("Working…");
    return h(
      "div",
      { class: "working", key: "progress" },
      h("span", {}, words, minutes > 0 && ` ${tr("about {minutes} min left", { minutes })}`),
      h("progress", { key: Boolean(job.progress?.fraction), value: job.progress?.fraction || undefined }),
      button(tr("Stop"), stop, { class: "plain" }),
    );
  }
  const reason = {
    cancelled: tr("This was stopped. Its files are kept."),
    interrupted: tr("This was interrupted when crabsight stopped. Its files are kept."),
    failed: inLanguage(job.reasons) ?? tr("This could not be finished."),
  }[job.state];
  return reason && [note(reason), row(mainButton(resume, () => start(job)))];
}

export const stateOf = (job) =>
  ({
    new: tr("not started"),
    queued: tr("waiting"),
    running: tr("running"),
    done: tr("done"),
    failed: tr("failed"),
    cancelled: tr("stopped"),
    interrupted: tr("interrupted"),
  })[job.state];

export const gradeOf = (job) =>
  ({ good: tr("good"), fair: tr("usable"), poor: tr("not usable") })[job.figures && job.grade];

// `cells(job)` follow its name and date, under the rest of `header`.
export function history(kind, title, header, cells) {
  const stored = remote(kind, 3000).data ?? [];
  const deleted = new Set(unshown((own) => own.method === "DELETE").map((own) => own.path));
  const coming = creations(kind).filter((job) => !stored.some(({ id }) => id === job.id));
  const jobs = [...coming, ...stored].filter((job) => !deleted.has(`${kind}/${job.id}`));
  const name = (job) => h("a", { href: `#${VIEW_OF[kind]}/${job.id}` }, job.name || tr("(no name)"));
  const rows = jobs.map((job) => [name(job), dateAndTime(job.created), ...cells(job, jobs)]);
  return jobs.length > 0 && card(h("h2", {}, title), table([tr("Name"), tr("Date"), ...header], rows));
}
